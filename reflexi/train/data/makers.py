"""Makes repair tasks from any project that has tests. Each is checked: the reference passes, and the bug fails."""

import ast
import math
import shutil
from collections.abc import Iterator
from contextlib import closing
from difflib import SequenceMatcher
from pathlib import Path
from random import Random

from reflexi.agent.code.functions import definition
from reflexi.agent.code.lines import LEXEME, split_comment
from reflexi.agent.code.patch import Patch
from reflexi.agent.code.source import Edit, Originals, Source
from reflexi.agent.code.syntax import Unit
from reflexi.agent.errors import UserError
from reflexi.agent.project import git
from reflexi.agent.project.project import TEST_FILE
from reflexi.agent.project.store import Store
from reflexi.agent.testing.judge import Judge
from reflexi.agent.testing.runner import reaching
from reflexi.agent.testing.static import undefined_names
from reflexi.train.data.injection import bugs, one_of_each
from reflexi.train.data.real_bugs import export
from reflexi.train.data.tasks import Task
from reflexi.train.data.workspace import runner_for

LIMIT = 600  # Sets how long a suite, and one test in it, may take.
TRIES_A_FUNCTION = 3


class Reference:
    """A project as it should be, against which bugs are checked."""

    def __init__(self, folder: Path, python: str, test: str | None = None) -> None:
        self.folder, self.runner = folder.resolve(), runner_for(folder.resolve(), None, test, python, LIMIT)
        try:
            self.report = self.runner.report({})
        except BaseException:
            self.close()
            raise
        self.report.failing, self.runner.clock.reserve = [], -math.inf
        self.passing = [result for result in self.report.results.values() if result.passed]

    def close(self) -> None:
        self.runner.close()

    def functions(self) -> Iterator[tuple[Source, Unit]]:
        """Those that a passing test runs."""
        for path in sorted({path for result in self.passing for path in result.lines}):
            if source := self.report.source(path):
                ran = frozenset[int]().union(*(result.lines.get(path, ()) for result in self.passing))
                yield from ((source, u) for u in source.units if u.names and ran & set(range(u.body, u.stop)))

    def shows(self, change: Patch) -> bool:
        """Whether a test that passed now fails, twice over, and in its own run rather than at import."""
        plan = Judge(self.runner).plan(self.report, reaching(self.report, change, self.passing))
        failed = [result for result in self.runner.run(self.report, change, plan) if result.failure]
        again = self.runner.run(self.report, change, [step for step in plan if failed and step.id == failed[0].id])
        return bool(again and again[0].failure and again[0].kind != "crash")

    def task(self, name: str, source: Source, buggy: Source, function: str | None, group: str) -> Task:
        files, reference = {source.path: buggy.data.decode()}, source.data.decode()
        return Task(name, source.path, files, str(self.folder), function=function, reference=reference, group=group)


def _code(source: Source, unit: Unit) -> list[tuple[str, ...]]:
    rows = (row for row in range(unit.start, unit.stop) if row not in unit.doc_lines)
    return [code for row in rows if (code := tuple(LEXEME.findall(split_comment(source.lines[row], "#")[0])))]


def _fix_size(before: list[tuple[str, ...]], after: list[tuple[str, ...]]) -> int:
    """Lines of code that the fix changes. A replaced line counts once."""
    steps = SequenceMatcher(None, before, after, autojunk=False).get_opcodes()
    return sum(max(b - a, d - c) for kind, a, b, c, d in steps if kind != "equal")


def injected(folder: Path, python: str, count: int, seed: int) -> Iterator[Task]:
    """At most one bug a function."""
    rng = Random(seed)
    with closing(Reference(folder, python)) as reference:
        functions = [pair for pair in reference.functions() if pair[0].encoding == "utf-8"]
        for source, unit in rng.sample(functions, len(functions)):
            for kind, edit in one_of_each(list(bugs(source, unit)), TRIES_A_FUNCTION, rng):
                if reference.shows(change := Patch.of(source, [edit])):
                    name = f"{reference.folder.name}/{source.path}:{edit.start + 1}"
                    yield reference.task(name, source, change.sources[0], unit.title, kind)
                    if not (count := count - 1):
                        return
                    break


def _parameters(source: Source, unit: Unit) -> list[str]:
    function = definition(source, unit)
    return [node.arg for node in ast.walk(function.args) if isinstance(node, ast.arg)] if function else []


def is_fix(fixed: Source, buggy: Source, names: tuple[str, ...]) -> bool:
    """New parameters mean a feature, and a name that has since gone means a bug that nobody had."""
    old, new = ([_parameters(s, unit) for unit in s.units if unit.names == names] for s in (buggy, fixed))
    return old == new and len(undefined_names(buggy)) <= len(undefined_names(fixed))


def _put_back(reference: Reference, earlier: Originals, label: str) -> Iterator[Task]:
    """Each function as `earlier` had it, where the reference's tests then fail."""
    for source, unit in reference.functions():
        old = earlier.readable(source.path) or earlier.readable(source.path.removeprefix("src/"))
        twins = [[u for u in side.units if u.names == unit.names] for side in (old, source) if side]
        if not old or source.encoding != "utf-8" or len(twins[0]) != len(twins[1]):
            continue
        was = twins[0][twins[1].index(unit)]
        if size := _fix_size(_code(old, was), _code(source, unit)):
            change = Patch.of(source, [Edit(unit.start, unit.stop, old.lines[was.start : was.stop])])
            if is_fix(source, change.sources[0], unit.names) and reference.shows(change):
                yield reference.task(f"{label}/{unit.title}", source, change.sources[0], unit.title, f"{size} lines")


def from_releases(earlier: Path, later: Path, python: str) -> Iterator[Task]:
    with closing(Reference(later, python)) as reference:
        yield from _put_back(reference, Originals(earlier), reference.folder.name)


def from_history(repository: Path, python: str, count: int, exports: Path) -> Iterator[Task]:
    """From commits that change one Python source file and its tests. Their trees are kept under `exports`."""
    if (log := git.line(repository, "rev-list", "--min-parents=1", "--max-parents=1", "HEAD")) is None:
        raise UserError(f"{repository} is not a git repository with commits.")
    for commit in log.split():
        changed = [
            n
            for n in git.names(repository, "diff-tree", "-r", "--name-only", f"{commit}^", commit)
            if n.endswith(".py")
        ]
        sources = [name for name in changed if not TEST_FILE.search(name)]
        before = len(sources) == 1 < len(changed) and git.run(repository, "cat-file", "blob", f"{commit}^:{sources[0]}")
        if not before:
            continue
        folder = exports / f"{repository.resolve().name}-{commit[:10]}"
        export(repository, commit, folder)
        try:
            with closing(Reference(folder, python)) as reference:
                tasks = list(_put_back(reference, Originals(folder, {sources[0]: before}), folder.name))[:count]
        except UserError:  # An old commit's tests may need what today's interpreter lacks.
            tasks = []
        if not tasks:
            shutil.rmtree(folder)
        yield from tasks
        if not (count := count - len(tasks)):
            return


def from_accepted(root: Path, python: str) -> Iterator[Task]:
    """From the patches that the user applied in this work tree, as far as today's tests still show their bugs."""
    if not (runs := [run for run in Store(root.resolve()).runs() if run.applied]):
        return
    with closing(Reference(root, python)) as reference:
        for run in runs:
            earlier = Originals(root, {path: change.before for path, change in run.patch.items()})
            yield from _put_back(reference, earlier, f"{root.resolve().name}-{run.name.removesuffix('.json')}")
