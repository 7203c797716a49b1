"""What the loop tells its consumers. It never prints or asks."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from reflexi.agent.code.focus import Focus
from reflexi.agent.code.patch import Changes, diff

Status = Literal["fixed", "suggested", "clean", "doubtful", "partial", "not_fixed", "unchecked", "error"]
EXIT_CODES: dict[Status, int] = {"fixed": 0, "suggested": 0, "clean": 0, "error": 2}
EXIT_CODES |= {"doubtful": 1, "partial": 1, "not_fixed": 1, "unchecked": 1}


class Counts(NamedTuple):
    passed: int
    failed: int

    @classmethod
    def of(cls, outcomes: list[str]) -> Counts:
        return cls(outcomes.count("passed"), outcomes.count("failed"))

    def __str__(self) -> str:
        return f"{self.passed} passed, {self.failed} failed"


@dataclass(frozen=True)
class Working:
    """A stage has begun."""

    stage: str


@dataclass(frozen=True)
class Checked:
    counts: Counts
    failing: dict[str, str]
    """What each failure in scope looks like, by its check's id."""
    others: dict[str, str]
    excused: dict[str, str]
    """Why some of the others say nothing about the code: they are flaky, or the set-up is at fault."""
    command: str


@dataclass(frozen=True)
class Found:
    """Evidence of a bug that none of the user's checks shows."""

    text: str


@dataclass(frozen=True)
class Suspected:
    path: str
    title: str
    shown: dict[int, str]
    """The lines that the model sees, by number from 1."""
    suspects: list[int]
    whole: bool

    @classmethod
    def of(cls, focus: Focus, ranked: list[int]) -> Suspected:
        shown = {row + 1: focus.source.lines[row] for row in focus.rows}
        suspects = [line + 1 for line in ranked if line in focus.window][:5]
        return cls(focus.source.path, focus.unit.title, shown, suspects, focus.whole or not focus.unit.names)


@dataclass(frozen=True)
class Reflected:
    """The model's guess at the cause so far. It steers the search, and is often false."""

    text: str
    done: bool


@dataclass(frozen=True)
class Tried:
    count: int
    summary: str
    verdict: str
    tokens: int


@dataclass
class Outcome:
    status: Status
    patch: Changes = field(default_factory=dict)
    edits: str = ""
    """What the patch changes, in words."""
    answer: str = ""
    """To a question, in place of a patch."""
    effect: str = ""
    """What that does to a failing input. It may hold run-time values, so it is never saved."""
    confidence: float | None = None
    """For a patch that passes, the estimated chance that it is right."""
    doubts: list[str] = field(default_factory=list)
    contrast: str = ""
    """An input, other than the failing one, on which old and new differ. It is never saved either."""
    regression_test: str = ""
    """For a suggestion, a test of the input on which old and new differ."""
    test_patch: Changes = field(default_factory=dict)
    """Edits to tests that go with it. They are written only when asked for."""
    before: Counts | None = None
    after: Counts | None = None
    alternatives: list[Changes] = field(default_factory=list)
    remaining: list[str] = field(default_factory=list)
    others: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    suspects: list[str] = field(default_factory=list)
    origin: str = ""
    naturalness: float = 0.0
    """How much likelier, in nats, the model finds the patched code than the old."""
    tried: int = 0
    tokens: int = 0
    seconds: float = 0.0
    model: str | None = None
    command: str | None = None
    """What ran the tests."""

    @property
    def offers(self) -> bool:
        return bool(self.patch or self.test_patch)

    @property
    def plain(self) -> dict[str, object]:
        """With its patch as a diff, and without its alternatives."""
        return vars(self) | {
            "patch": diff(self.patch).decode(errors="surrogateescape"),
            "test_patch": diff(self.test_patch).decode(errors="surrogateescape"),
            "alternatives": len(self.alternatives),
        }

    @property
    def reflection(self) -> str:
        return f"{self.edits} {self.effect}".strip()


Event = Working | Checked | Found | Suspected | Reflected | Tried | Outcome
