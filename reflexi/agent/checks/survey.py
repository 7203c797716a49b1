"""The first look at a version of the code: what fails, whether it fails every time, and whose fault it is."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from reflexi.agent.checks import setup_faults
from reflexi.agent.checks.results import Counts, Lines, Result
from reflexi.agent.checks.sandbox import Sandbox
from reflexi.agent.checks.suite import Collected
from reflexi.agent.clock import Clock
from reflexi.agent.code.lines import statement_end, words
from reflexi.agent.code.names import defined_names
from reflexi.agent.code.source import Source
from reflexi.agent.repository.scope import Scope

UNRELATED, UNNAMED, OLD = "does not involve this code", "is not among the tests named", "failed before this commit"


@dataclass(eq=False)
class Survey:
    scope: Scope
    changed: Mapping[str, Source]
    """How this version differs from the user's files."""
    results: dict[str, Result] = field(default_factory=dict)
    collected: Collected = field(default_factory=lambda: Collected([]))
    only: list[str] = field(default_factory=list)
    """The test files that were imported, where the whole suite took too long."""
    failing: list[Result] = field(default_factory=list)
    """Repeatable failures that involve the code in scope."""
    others: dict[str, str] = field(default_factory=dict)
    """Every other failure, with the reason that it is set apart."""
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
        return Counts.of(self.results.values())

    @property
    def messages(self) -> str:
        return "\n".join(result.failure.message for result in self.failing if result.failure)

    @property
    def undefined(self) -> list[str]:
        """The names that failures say are not defined."""
        return list(dict.fromkeys(re.findall(r"(?:NameError: name|local variable) '(\w+)'", self.messages)))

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

    def names_used(self, result: Result) -> set[str]:
        """The words in the statements where a check failed, and on the lines that it ran."""
        lines = [line for frame in result.frames for line in self.statement(frame.path, frame.line)]
        for path, numbers in result.lines.items():
            if source := self.source(path):
                lines += [source.lines[number] for number in numbers if number < len(source.lines)]
        return words([*lines, result.failure.statement if result.failure else ""])

    def admit(self, late: Result, sandbox: Sandbox) -> None:
        """A failure that the first run did not reach, or did not have."""
        ours = late.failure and self.scope.selects(late.id) and self.involves_scope(late)
        if ours and late.id not in {*self.results, *self.scope.known} and not setup_fault(self.scope, sandbox, late):
            self.results[late.id] = late
            self.failing.append(late)
        else:
            self.others[late.id] = "fails without the patch too"

    def involves_scope(self, result: Result) -> bool:
        editable = self.scope.editable
        if result.static or result.opaque:
            return True
        if any(map(editable, [*result.lines, *(frame.path for frame in result.frames)])):
            return True
        # A wrong constant runs no line of its file during the test.
        used = self.names_used(result)
        sources = filter(None, map(self.source, filter(editable, self.imported)))
        return any(used & defined_names(source).keys() for source in sources)


def setup_fault(scope: Scope, sandbox: Sandbox, result: Result) -> str | None:
    fault = setup_faults.sandbox_cause(sandbox, result, scope.originals, scope.files)
    return fault or setup_faults.missing_module(sandbox, result) or setup_faults.missing_fixture(result)


def hang_limit(clock: Clock) -> float:
    return max(3.0, clock.limit / 6)
