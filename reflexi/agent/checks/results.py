"""What a check says about some code. A failure is a value."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, NamedTuple

Lines = Mapping[str, frozenset[int]]
"""Line numbers, from 0, by path."""


class Frame(NamedTuple):
    path: str
    line: int
    values: Mapping[str, str] = {}


class Call(NamedTuple):
    """A call from a test into the code, with plain arguments given as source."""

    path: str
    name: str
    arguments: tuple[str, ...]
    result: str | None = None
    progress: int = -1

    def __str__(self) -> str:
        return f"{self.name}({', '.join(self.arguments)})"


@dataclass(frozen=True)
class Failure:
    kind: Literal["assertion", "exception", "timeout", "crash", "command", "syntax", "undefined"]
    message: str = ""
    frames: tuple[Frame, ...] = ()
    """The project's frames, outermost first."""
    statement: str = ""
    operator: str = ""
    actual: str = ""
    expected: str = ""
    denial: Mapping[str, Any] | None = None


@dataclass(frozen=True)
class Result:
    id: str
    outcome: Literal["passed", "failed", "skipped"]
    failure: Failure | None = None
    seconds: float = 0.0
    progress: int = 0
    """How far it got, such as the number of assertions that it reached."""
    last: Lines = field(default_factory=dict)
    """What ran for its last assertion."""
    earlier: Lines = field(default_factory=dict)
    calls: tuple[Call, ...] = ()
    denied: tuple[str, ...] = ()
    opaque: bool = False
    """Whether it ran code in another process, where nothing could be watched."""

    @classmethod
    def from_message(cls, message: Mapping[str, Any]) -> "Result":
        fields = dict(message)
        if failure := fields.get("failure"):
            frames = tuple(Frame(f["path"], f["line"] - 1, f["values"]) for f in failure.get("frames", ()))
            fields["failure"] = Failure(**failure | {"frames": frames})
        for key in "last", "earlier":
            fields[key] = {path: frozenset(n - 1 for n in lines) for path, lines in fields.get(key, {}).items()}
        fields["calls"] = tuple(Call(**c | {"arguments": tuple(c["arguments"])}) for c in fields.get("calls", ()))
        return cls(**fields)

    @property
    def passed(self) -> bool:
        return self.outcome == "passed"

    @property
    def kind(self) -> str | None:
        return self.failure.kind if self.failure else None

    @property
    def static(self) -> bool:
        return self.kind in ("syntax", "undefined")

    @property
    def frames(self) -> tuple[Frame, ...]:
        return self.failure.frames if self.failure else ()

    @property
    def ending(self) -> tuple[object, ...]:
        """What two runs have in common if they end alike, whatever their values."""
        return self.outcome, [frame[:2] for frame in self.frames[-1:]]

    @cached_property
    def lines(self) -> Lines:
        none: frozenset[int] = frozenset()
        return {path: self.last.get(path, none) | self.earlier.get(path, none) for path in {*self.last, *self.earlier}}

    def reaches(self, path: str, span: range) -> bool:
        framed = any(frame.path == path and frame.line in span for frame in self.frames)
        return self.opaque or framed or any(line in span for line in self.lines.get(path, ()))


class Counts(NamedTuple):
    passed: int
    failed: int

    @classmethod
    def of(cls, results: Iterable[Result]) -> "Counts":
        outcomes = [result.outcome for result in results]
        return cls(outcomes.count("passed"), outcomes.count("failed"))

    def __str__(self) -> str:
        return f"{self.passed} passed, {self.failed} failed"


class Planned(NamedTuple):
    id: str
    limit: float
    floor: float = 0
    """The run stops if this test fails with less progress."""
