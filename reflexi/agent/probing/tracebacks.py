"""Reads a Python traceback as logs keep it, and finds its frames in this tree."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from reflexi.agent.code.source import Source
from reflexi.agent.code.syntax import Unit
from reflexi.agent.project.scope import Scope
from reflexi.agent.testing.cases import module_of
from reflexi.agent.testing.command import ESCAPE
from reflexi.agent.testing.results import Result

FRAME = re.compile(r'File "([^"\n]+)", line (\d+), in (\S+)')
ERROR = re.compile(r"(?:[\w.<>]+\.)?([A-Z]\w*[a-z]\w*|error)(?:: (.*))?")
FOREIGN = re.compile(r"(?m)  at .*\.\w+:\d+(:\d+)?\)?$|' panicked at |^goroutine \d+ \[")


class Printed(NamedTuple):
    path: str
    line: int
    function: str
    code: str


class Spot(NamedTuple):
    source: Source
    unit: Unit
    row: int | None
    """None where the function no longer has the line."""

    def __str__(self) -> str:
        return f"{self.source.path}:{(self.unit.start if self.row is None else self.row) + 1} ({self.unit.title})"


class Crash(NamedTuple):
    frames: Sequence[Printed]
    kind: str
    message: str

    def __str__(self) -> str:
        return ": ".join(filter(None, [self.kind, self.message[:200]])) or "The crash"

    def spots(self, scope: Scope) -> list[Spot]:
        """Its frames in this project, the outermost first."""
        return [spot for frame in self.frames for spot in list(_spots(scope, frame))[:1]]

    def likeness(self, result: Result, spot: Spot) -> int:
        """0 for another failure, 1 for this one with other values in its message, and 2 for this very one."""
        error = ERROR.fullmatch(result.failure.message.partition("\n")[0] if result.failure else "")
        frames = result.frames[-1:]
        here = any(f.path == spot.source.path and spot.row == f.line for f in frames)
        if not (error and here and error[1] == (self.kind or error[1])):
            return 0
        own, told = (text.partition(". Did you mean")[0] for text in (error[2] or "", self.message))
        if self.kind in ("TypeError", "AttributeError"):  # These name types, and so tell one cause from another.
            return 2 * (own == told)
        return 1 + (own == told)


def _spots(scope: Scope, frame: Printed) -> Iterator[Spot]:
    """A file must have the frame's module path and its function. The line may have moved since."""
    path = "/" + frame.path.replace("\\", "/").replace("//", "/")
    named = (name for name in scope.project.files if name.rpartition("/")[2] == path.rpartition("/")[2])
    for name in sorted(named, key=lambda name: (not path.endswith(f"/{name}"), -len(name))):
        inner = name.removeprefix(f"{module_of(scope.project, name)[0]}/")
        if not (path.endswith(f"/{inner}") and (source := scope.originals.readable(name))):
            continue
        rows = (
            [row for row, line in enumerate(source.lines) if line.strip() == frame.code]
            if frame.code
            else [frame.line - 1]
        )
        for row in sorted(rows, key=lambda row: abs(row - frame.line)):
            unit = source.unit_at(row)
            if unit and (
                frame.function[0] == "<" or f"def {frame.function}" in "".join(source.lines[unit.start : unit.stop])
            ):
                yield Spot(source, unit, row)
        installed = "-packages/" in path or "/lib/python" in path.lower()
        if "/" in inner or not installed:
            yield from (Spot(source, unit, None) for unit in source.units if unit.names[-1:] == (frame.function,))


def _crashes(text: str) -> Iterator[Crash]:
    """Each line may begin with a log's prefix. That has as many words as stand before a frame's `File`."""
    frames, prefix = list[Printed](), re.compile("")
    for line in text.splitlines():
        if match := FRAME.search(line):
            prefix = re.compile(rf"(?:\s*\S+){{{len(line[: match.start()].split())}}}")
            frames.append(Printed(match[1], int(match[2]), match[3], ""))
            continue
        rest = prefix.sub("", line, count=1)
        if frames and not rest.startswith("   ") and (error := ERROR.fullmatch(rest.strip()) or ERROR.fullmatch(line)):
            yield Crash(frames, error[1], error[2] or "")
            frames = []
        elif frames and not frames[-1].code:
            frames[-1] = frames[-1]._replace(code=rest.strip())
    if frames:
        yield Crash(frames, "", "")


def crashes_in(text: str) -> list[Crash]:
    """The last comes first. A JSON log keeps a traceback on one line."""
    if 'File \\"' in text:
        text = re.sub(r'\\([n"\\])|"[,}].*', lambda match: {"n": "\n", None: ""}.get(match[1], match[1]), text)
    found = list(_crashes(ESCAPE.sub("", text)))
    return found[::-1] or [Crash([], "", "")] * bool(FOREIGN.search(text))


def without_traceback(text: str) -> str:
    """The user's own words before it."""
    start = re.search(rf"Traceback \(most recent|{FRAME.pattern}", text)
    return text[: text.rfind("\n", 0, start.start()) + 1].strip()[-300:] if start else text
