"""What a commit is about to record, and which failures it brings that its parents did not have."""

import re
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import closing
from dataclasses import dataclass, replace

from reflexi.agent.clock import Clock
from reflexi.agent.code.patch import Changes, edits_between
from reflexi.agent.code.source import Originals, Source
from reflexi.agent.following.intent import Intent
from reflexi.agent.project import git
from reflexi.agent.project.imports import module_name
from reflexi.agent.project.project import TEST_FILE, Project
from reflexi.agent.project.scope import Scope
from reflexi.agent.project.settings import Settings
from reflexi.agent.testing import static
from reflexi.agent.testing.discovery import commands, related_tests
from reflexi.agent.testing.report import hang_limit
from reflexi.agent.testing.results import Planned, Result
from reflexi.agent.testing.runner import TestRunner


def never_added(project: Project) -> list[str]:
    """Files that no commit would hold, though git does not ignore them. Installed packages are the set-up's."""
    names = [name for name, tag in project.listing.items() if tag == "?" and not name.endswith("/")]
    installed = tuple(name.removesuffix("pyvenv.cfg") for name in names if name.endswith("/pyvenv.cfg"))
    return [name for name in names if not (name.startswith(installed) or "node_modules/" in name)]


def _version(project: Project, revision: str, names: list[str]) -> Project:
    """The project with the files `names` as `revision` has them. Links and submodules stay as they are."""
    plain = (name for name in names if not ((project.root / name).is_symlink() or (project.root / name).is_dir()))
    overlay = dict.fromkeys(never_added(project)) | {name: git.content(project.root, revision, name) for name in plain}
    return replace(project, overlay=overlay, staged=True)


def _failures(
    runner: TestRunner,
    inspected: list[str],
    tests: list[str],
    command: bool,
    wanted: Callable[[str], bool] = lambda _: True,
) -> dict[str, Result]:
    """A quick run with no tracing, since nearly every commit passes."""
    harness, originals, limit = runner.new_harness(), runner.scope.originals, hang_limit(runner.clock)
    with closing(harness.sandbox):
        results = [
            r
            for source in filter(None, map(originals.readable, inspected))
            for r in static.faults(harness.sandbox, source)
        ]
        if tests or command:
            collected = harness.open({}, 2 * limit, False, tests)
            plan = [Planned(name, 2 * limit) for name in collected.tests if wanted(name)]
            results += collected.errors + (harness.run(plan, once=True, budget=runner.clock.left / 3) or [])
    return {result.id: result for result in results if result.failure}


@dataclass
class Commit:
    project: Project
    changed: list[str]
    """The staged source files, tests and deletions included."""
    settings: Settings
    clock: Clock

    def __post_init__(self) -> None:
        self._tracked = {name for name, tag in self.project.listing.items() if tag != "?"}
        unstaged = [name for name, tag in self.project.listing.items() if tag == "C"]
        deleted = [name for name in self.changed if name not in self._tracked]
        self._staged = _version(self.project, "", unstaged + deleted)
        self._present = [name for name in self.changed if name in self._tracked]
        wide = Scope(self.project, Originals(self.project.root), tuple(self.changed))
        prefix = self.project.name(self.project.folder) + "/"
        tests = [
            *(name.removeprefix(prefix) for name in self._present if TEST_FILE.search(name)),
            *related_tests(wide, widely=True),
        ]
        self._commands = self.settings.test or any(commands(replace(wide, files=tuple(self._present))))
        self._tests = [n for n in dict.fromkeys(tests) if n.endswith(".py") and {n, prefix + n} & self._tracked]

    def _scope(self, project: Project, known: Collection[str] = (), failing: Collection[str] = ()) -> Scope:
        originals = Originals(project.root, project.overlay)
        files = tuple(name for name in self._present if not TEST_FILE.search(name) and originals.readable(name))
        return Scope(
            project, originals, files, only=tuple(self._tests), known=frozenset(known), failing=frozenset(failing)
        )

    def _runner(self, project: Project) -> TestRunner:
        return TestRunner.under(self.settings, self._scope(project), self.clock)

    def _renames(self, parent: str) -> Mapping[str, str]:
        words = git.names(self.project.root, "diff-index", "--cached", "-M", "--diff-filter=R", "--name-status", parent)
        return dict(zip(words[1::3], words[2::3], strict=True))

    def _failed_at(self, parent: str, failures: Mapping[str, Result]) -> set[str]:
        """What failed at `parent` too, under today's names. Only the tests among `failures` run."""
        renames, ran = self._renames(parent), [name for name, result in failures.items() if not result.static]

        def today(name: str) -> set[str]:
            return {name, *(name.replace(old, new) for old, new in renames.items())}

        differing = git.names(self.project.root, "diff-index", "--name-only", "--no-renames", parent)
        runner = self._runner(_version(self.project, parent, differing))
        tests = [*self._tests, *(old for old in renames if TEST_FILE.search(old))] if ran else []
        checks = [*self._present, *renames], tests, bool(self._commands and ran)
        # A file that no longer imports stands for all of its tests.
        old = _failures(runner, *checks, lambda name: any(n.startswith(tuple(ran)) for n in today(name)))
        return set().union(*map(today, old))

    def new_failures(self) -> tuple[dict[str, Result], Scope] | None:
        """What fails only with this commit, and a scope for that alone. None unless it breaks a check or a use."""
        failures = _failures(self._runner(self._staged), self._present, self._tests, bool(self._commands))
        known = set[str]()
        for parent in "HEAD", "MERGE_HEAD":
            if failures.keys() - known and git.line(self.project.root, "rev-parse", "-q", "--verify", parent):
                known |= self._failed_at(parent, failures)
        new = {name: result for name, result in failures.items() if name not in known}
        scope = self._scope(self._staged, known, new)
        return (new, scope) if new or any(Intent(scope, self.clock).followed[:2]) else None

    def forgotten(self, texts: Iterable[str]) -> list[str]:
        """The files that were never added, and that the texts of failures name."""
        said = "\n".join(texts)
        names = {
            path: module_name(path) if path.endswith(".py") else path.rpartition("/")[2]
            for path in never_added(self.project)
        }
        return [path for path, name in names.items() if re.search(rf"['./]{re.escape(name)}'", said)]

    def restores_head(self, patch: Changes) -> bool:
        for path, (before, after) in patch.items():
            if (old := git.content(self.project.root, "HEAD", path)) is None:
                return False
            staged = Source.decode(path, before)
            undoing, made = (set(edits_between(staged, Source.decode(path, data))) for data in (old, after))
            if not made <= undoing:
                return False
        return True
