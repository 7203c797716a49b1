"""What a check says about some code. A failure is a value."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, NamedTuple

from reflexi.agent.policy import POLICY
from reflexi.agent.testing.behaviour import Behaviour
from reflexi.agent.testing.findings import Finding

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
class Lack:
    """Something that code asked of its surroundings, and did not get."""

    kind: Literal["variable", "file", "program", "module", "service", "memory", "access", "output"]
    """`output` is a file that could not be made or removed, for want of its folder or itself."""
    name: str
    path: str = ""
    line: int = 0
    """With `path`, where the project asked."""
    direct: bool = False
    """Whether the project's own code asked, and not a library."""
    raised: bool = False
    """Whether the exception that ended the test was about it."""
    at_import: bool = False
    temporary: bool = False
    near: str = ""
    """What does exist under nearly that name."""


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
    endless: bool = False
    """For a timeout, whether it is known to be more than slow."""
    unawaited: tuple[tuple[str, int, str], ...] = ()
    """Where each coroutine that was never awaited was made, and its function's name."""
    findings: tuple[Finding, ...] = ()


@dataclass(frozen=True)
class Result:
    id: str
    outcome: Literal["passed", "failed", "skipped"]
    failure: Failure | None = None
    seconds: float = 0.0
    progress: int = 0
    """How far it got, such as the number of assertions that it reached."""
    events: int = 0
    """How many of the project's lines it ran, if it was traced."""
    last: Lines = field(default_factory=dict)
    """What ran for its last assertion."""
    earlier: Lines = field(default_factory=dict)
    calls: tuple[Call, ...] = ()
    lacks: tuple[Lack, ...] = ()
    read: Sequence[str] = ()
    """The project's files that it opened, and as $NAME the variables that it read."""
    opaque: bool = False
    """Whether it ran code in another process, which no swap would reach."""
    followed: bool = False
    """Whether its lines include that process's."""
    behaviour: Behaviour = field(default_factory=dict)
    """For the last test of a run that was observed, what the observed functions did in all of them."""

    @classmethod
    def from_message(cls, message: Mapping[str, Any]) -> Result:
        fields = dict(message)
        if failure := fields.get("failure"):
            frames = tuple(Frame(f["path"], f["line"] - 1, f["values"]) for f in failure.get("frames", ()))
            unawaited = tuple(map(tuple, failure.get("unawaited", ())))
            fields["failure"] = Failure(**failure | {"frames": frames, "unawaited": unawaited})
        for key in "last", "earlier":
            fields[key] = {path: frozenset(n - 1 for n in lines) for path, lines in fields.get(key, {}).items()}
        fields["calls"] = tuple(Call(**c | {"arguments": tuple(c["arguments"])}) for c in fields.get("calls", ()))
        fields["lacks"] = tuple(Lack(**lack) for lack in fields.get("lacks", ()))
        return cls(**fields)

    @property
    def passed(self) -> bool:
        return self.outcome == "passed"

    @property
    def kind(self) -> str | None:
        return self.failure.kind if self.failure else None

    @property
    def unfinished(self) -> bool:
        """Whether its time ran out with no sign of a hang. That says nothing about the code."""
        return bool(self.failure and self.kind == "timeout" and not self.failure.endless)

    @property
    def effort(self) -> float:
        """What running it again costs, in steps too coarse for a busy machine to change."""
        seconds = 0 if self.kind == "timeout" else int(self.seconds)
        return POLICY.test_effort + self.events // POLICY.events_an_effort + seconds * POLICY.effort_a_second

    @property
    def unwatched(self) -> bool:
        return self.opaque and not self.followed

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


class Planned(NamedTuple):
    id: str
    limit: float
    floor: float = 0
    """The run stops if this test fails with less progress."""
