"""Turns an exception, or the stack of a test that hangs, into plain data."""

from __future__ import annotations

import difflib
import re
import traceback
from types import FrameType
from typing import Iterable

from .channel import Message
from .lacks import chain
from .loops import unbounded
from .unawaited import unawaited
from .values import local_values
from .watch import Watcher

FRAMES = 12


def _frames(watcher: Watcher, stack: Iterable[tuple[FrameType, int]]) -> list[Message]:
    ours = [(watcher.place(frame.f_code.co_filename), frame, line) for frame, line in stack]
    # A runaway recursion repeats its frames; the first of each is closest to the test's input.
    unique = {(place[0], line): frame for place, frame, line in reversed(ours) if place}
    order = list(dict.fromkeys((place[0], line) for place, _, line in ours if place))
    order[FRAMES // 2 : -FRAMES // 2] = []
    return [{"path": path, "line": line or 1, "values": local_values(unique[path, line])} for path, line in order]


def _remote_frames(watcher: Watcher, error: BaseException) -> list[Message]:
    """A pool sends its worker's traceback back as text."""
    texts = [str(link) for link in chain(error) if type(link).__name__.endswith("RemoteTraceback")]
    places = [(watcher.place(name), line) for name, line in re.findall(r'File "(.+)", line (\d+)', "".join(texts))]
    return [{"path": place[0], "line": int(line), "values": {}} for place, line in places if place][-FRAMES:]


def describe_hang(watcher: Watcher, frame: FrameType, endless: bool) -> Message:
    return {"kind": "timeout", "endless": endless, "frames": _frames(watcher, list(traceback.walk_stack(frame))[::-1])}


def _message(error: BaseException) -> str:
    """Its type and its own words, then its notes. A syntax error starts with lines that quote the source."""
    lines = traceback.format_exception_only(type(error), error)
    return "".join(line for line in lines if not line.startswith(" ") or not isinstance(error, SyntaxError)).strip()


def _spelling(error: BaseException) -> str:
    """The attributes that a missing one may stand for. Python says which object lacked it from 3.10."""
    if not (isinstance(error, AttributeError) and getattr(error, "name", None)):
        return ""
    try:
        near = difflib.get_close_matches(error.name or "", dir(error.obj), 3, 0.5)
    except Exception:  # The project's own __dir__ may be what is broken.
        return ""
    return f". Did you mean {', '.join(near)}?" if near else ""


def describe(watcher: Watcher, error: BaseException) -> Message:
    example = (getattr(error, "failures", None) or [error])[0] if type(error).__module__.endswith("doctest") else None
    details: Message = {}
    if example is not None and hasattr(example, "example"):
        watcher.progress = example.test.examples.index(example.example)
        details = {"statement": example.example.source.strip(), "expected": example.example.want.strip()}
        if hasattr(example, "got"):
            return {"kind": "assertion", "actual": example.got.strip()[:160], **details}
        error = example.exc_info[1]
    stack = list(traceback.walk_tb(error.__traceback__))
    while type(error).__name__.endswith("ExceptionGroup"):  # The cause is inside.
        error = chain(error)[1]
        stack += traceback.walk_tb(error.__traceback__)
    kind = "assertion" if isinstance(error, AssertionError) or type(error).__name__ == "Failed" else "exception"
    if not watcher.detail:
        return {"kind": kind}
    frames = _frames(watcher, stack) + _remote_frames(watcher, error)
    place = isinstance(error, SyntaxError) and watcher.place(error.filename or "<none>")
    if place:
        frames.append({"path": place[0], "line": getattr(error, "lineno", None) or 1, "values": {}})
    ours = [(frame, line) for frame, line in stack if watcher.place(frame.f_code.co_filename)]
    if not (type(error) is MemoryError and any(unbounded(*step) for step in ours)):  # No memory would be enough.
        watcher.lacks.on_exception(error, None)
    origins = [(watcher.place(filename), line, name) for filename, line, name in unawaited()]
    details["unawaited"] = sorted({(place[0], line - 1, name) for place, line, name in origins if place})
    return {"kind": kind, "message": _message(error)[:400] + _spelling(error), "frames": frames, **details}
