"""The first look at a version of the code: what fails, whether it fails every time, and whose fault it is."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from difflib import get_close_matches

from reflexi.agent.clock import Clock
from reflexi.agent.code.lines import statement_end, words
from reflexi.agent.code.names import defined_names
from reflexi.agent.code.source import Source
from reflexi.agent.events import Counts
from reflexi.agent.project.imports import module_name
from reflexi.agent.project.project import TEST_FILE
from reflexi.agent.project.scope import Scope
from reflexi.agent.testing.findings import Finding
from reflexi.agent.testing.results import Lines, Result
from reflexi.agent.testing.suite import Collected

UNRELATED, UNNAMED, OLD = "does not involve this code", "is not among the tests named", "failed before this commit"
FLAKY = "flaky"
UNDEFINED = re.compile(
    r"""(?:NameError: name|local variable|Undefined name|error:(?: Name)?(?= "\w+" is not defined)) ['"`](\w+)"""
)
NO_MEMBER = re.compile(r"'([\w.]+)' (?:object )?has no attribute '(\w+)'|cannot import name '(\w+)' from '([\w.]+)'")


@dataclass(eq=False)
class TestReport:
    scope: Scope
    changed: Mapping[str, Source]
    """How this version differs from the user's files."""
    first: "TestReport | None" = None
    """For a version that a search has made, the report that the search began with."""
    results: dict[str, Result] = field(default_factory=dict)
    collected: Collected = field(default_factory=lambda: Collected([]))
    only: list[str] = field(default_factory=list)
    """The test files that were imported, where the whole suite took too long."""
    failing: list[Result] = field(default_factory=list)
    """Repeatable failures that involve the code in scope."""
    others: dict[str, str] = field(default_factory=dict)
    """Every other failure, with the reason that it is set apart."""
    unfinished: dict[str, Result] = field(default_factory=dict)
    """Tests that were given up on, with no sign that they hang."""
    misspelt: dict[str, str] = field(default_factory=dict)
    """Variables and files that failing code asks for in vain, each with the one that it seems to mean."""
    harmless: set[str] = field(default_factory=set)
    """What is missing from the set-up, but makes no difference to any failure."""
    command: str = ""
    also_passed: list[str] = field(default_factory=list)
    """The project's other test commands, which ran first."""
    brief: bool = False
    """Whether only its failures are wanted, and not what the passing tests reach."""
    seconds: float = 0.0
    importing: float = 0.0
    """The part of `seconds` before the first test."""

    def source(self, path: str) -> Source | None:
        return self.changed.get(path) or self.scope.originals.readable(path)

    def files(self, *more: Source) -> dict[str, bytes]:
        # Named files are always included, so that what is tested is what was read.
        named = {path: self.scope.originals[path] for path in self.scope.files}
        return {path: source.data for path, source in {**named, **self.changed, **{s.path: s for s in more}}.items()}

    @property
    def counts(self) -> Counts:
        return Counts.of([result.outcome for result in self.results.values()])

    @property
    def messages(self) -> str:
        return "\n".join(result.failure.message for result in self.failing if result.failure)

    @property
    def unawaited(self) -> list[tuple[str, int, str]]:
        return list(
            dict.fromkeys(call for result in self.failing if result.failure for call in result.failure.unawaited)
        )

    @property
    def findings(self) -> list[Finding]:
        return [finding for result in self.failing if result.failure for finding in result.failure.findings]

    @property
    def undefined(self) -> list[str]:
        """The names that failures say are not defined."""
        return list(dict.fromkeys(UNDEFINED.findall(self.messages)))

    @property
    def unset(self) -> list[tuple[str, str]]:
        """Each class and attribute, as written inside it, where a failure says that an instance lacks one."""
        found = re.findall(r"'(\w+)' object has no attribute '(?:_[A-Z]\w*?(?=__))?(\w+)'", self.messages)
        return list(dict.fromkeys(found))

    @property
    def imported(self) -> Lines:
        return self.collected.imported

    def statement(self, path: str, line: int) -> list[str]:
        """The statement that starts at a line, without any block that it opens."""
        lines = source.lines if (source := self.source(path)) else ()
        if line >= len(lines):
            return []
        return list(lines[line : line + 1 if lines[line].rstrip().endswith(":") else statement_end(lines, line)][:12])

    def _lines_used(self, result: Result) -> list[str]:
        lines = [line for frame in result.frames for line in self.statement(frame.path, frame.line)]
        for path, numbers in result.lines.items():
            if source := self.source(path):
                lines += [source.lines[number] for number in numbers if number < len(source.lines)]
        return [*lines, result.failure.statement if result.failure else ""]

    def names_used(self, result: Result) -> set[str]:
        """The words in the statements where a check failed, and on the lines that it ran."""
        return words(self._lines_used(result))

    def _misnamed(self, result: Result) -> Iterator[tuple[Source, str, str]]:
        """Where the code that wants the name may change, it is as likely to be the one that is wrong."""
        wanted_by_test = result.failure and not any(self.scope.editable(frame.path) for frame in result.frames[-1:])
        for match in NO_MEMBER.finditer(result.failure.message if result.failure and wanted_by_test else ""):
            owner, wanted = (match[1] or match[4]).rpartition(".")[2], match[2] or match[3]
            for source in filter(None, map(self.source, filter(self.scope.editable, self.imported))):
                if module_name(source.path) == owner or re.search(rf"\bclass {owner}\b", source.text):
                    yield source, "".join(get_close_matches(wanted, defined_names(source), 1, 0.75)), wanted

    @property
    def misnamed(self) -> list[tuple[Source, str, str]]:
        """Each file that lacks a name that failing code wants of it, the like name that it has, and the wanted one."""
        return list(dict.fromkeys(found for result in self.failing for found in self._misnamed(result) if found[1]))

    def _uses(self, result: Result, source: Source, names: set[str]) -> bool:
        """Whether any of `names` is this file's. Where other files define one too, it must be qualified or imported."""
        others = filter(None, map(self.source, self.imported.keys() - {source.path}))
        shared = {name for other in others for name in names & defined_names(other).keys()}
        module, users = module_name(source.path), {*result.lines, *(frame.path for frame in result.frames)}
        code = "\n".join(self._lines_used(result))
        qualifiers = set(re.findall(rf"(\w+)\.(?:{'|'.join(shared)})\b", code))
        if names - shared or module in qualifiers:
            return True
        texts = "\n".join(user.text for user in filter(None, map(self.source, users)))
        aliased = set(re.findall(rf"\b{module} as (\w+)", texts)) & qualifiers
        imported = words(re.findall(rf"from [\w.]*\b{module} import (\([^)]*\)|.*)", texts))
        return bool(aliased or shared & imported or f"{module} import *" in texts)

    def involves_scope(self, result: Result) -> bool:
        editable = self.scope.editable
        if result.static or result.unwatched or any(self._misnamed(result)):
            return True
        if any(map(editable, [*result.lines, *(frame.path for frame in result.frames)])):
            return True
        if not set(self.scope.data_files).isdisjoint(result.read):
            return True
        # A wrong constant runs no line of its file during the test.
        used = self.names_used(result)
        sources = filter(None, map(self.source, filter(editable, self.imported)))
        return any((names := used & defined_names(s).keys()) and self._uses(result, s, names) for s in sources)

    def may_concern(self, name: str) -> bool:
        """Whether a test could depend on the code in scope, going by what its file imports."""
        scope, result = self.scope, self.results.get(name) or self.unfinished.get(name)
        if not scope.selects(name) and name not in self.collected.commands:
            return False
        if not (scope.files or scope.folders) or scope.data_files or (result and self.involves_scope(result)):
            return True
        framed = [frame.path for frame in result.frames if TEST_FILE.search(frame.path)] if result else []
        file = self.collected.files.get(name) or next(iter(framed), None)
        named = file and any(module_name(path) in file.rpartition("/")[2] for path in scope.files)
        return not file or bool(named) or scope.imports.lead_to(file, scope.editable)

    @property
    def unchecked(self) -> list[str]:
        """Why the code cannot be called clean, even if no failure counts against it."""
        failed = [name for name in self.others if name in self.results and self.may_concern(name)]
        slow = [result for name, result in self.unfinished.items() if self.may_concern(name)]
        ran = self.results.keys() | self.unfinished.keys()
        left = [name for name in self.collected.tests if name not in ran and self.may_concern(name)]
        reasons = [f"{name or 'The suite'} failed, and may concern this code." for name in failed[:1]]
        for result in slow[:1]:
            place = "".join(f", at {frame.path}:{frame.line + 1}" for frame in result.frames[-1:])
            limit = "--test 'timeout SECONDS ...'" if result.id in self.collected.commands else "pytest-timeout"
            reasons.append(
                f"{result.id} was still running when its time was up{place}: raise --time-limit, "
                f"or if it should have ended, give it a limit of its own with {limit}."
            )
        if left or (self.only != list(self.scope.only) and not self.scope.tests):
            count = f"{len(left)} of the tests" if left else "Some tests"
            reasons.append(f"{count} did not run in time: raise --time-limit, or name fewer with --test.")
        return reasons


def hang_limit(clock: Clock) -> float:
    """How long to wait for a test whose time is not known, before turning to others."""
    return max(3.0, clock.limit / 6)
