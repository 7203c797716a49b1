"""Turns an exception, or the stack of a test that hangs, into plain data."""

from __future__ import annotations

import difflib
import errno
import traceback
from types import FrameType
from typing import Iterable

from .channel import Message
from .values import local_values
from .watch import Watcher

NETWORK_ERRORS = (errno.ENETUNREACH, errno.EHOSTUNREACH, errno.ECONNREFUSED, errno.EADDRNOTAVAIL)
FRAMES = 12


def _frames(watcher: Watcher, stack: Iterable[tuple[FrameType, int]]) -> list[Message]:
    ours = [(watcher.place(frame.f_code.co_filename), frame, line) for frame, line in stack]
    # A runaway recursion repeats its frames; the first of each is closest to the test's input.
    unique = {(place[0], line): frame for place, frame, line in reversed(ours) if place}
    order = list(dict.fromkeys((place[0], line) for place, _, line in ours if place))
    order[FRAMES // 2 : -FRAMES // 2] = []
    return [{"path": path, "line": line or 1, "values": local_values(unique[path, line])} for path, line in order]


def describe_hang(watcher: Watcher, frame: FrameType) -> Message:
    stack = reversed(list(traceback.walk_stack(frame))) if watcher.detail else []
    return {"kind": "timeout", "frames": _frames(watcher, stack)}


def _chain(error: BaseException | None) -> list[BaseException]:
    found: list[BaseException] = []
    while error is not None and len(found) < 8:
        found.append(error)
        error = error.__cause__ or error.__context__
    return found


def _denial(error: BaseException) -> Message | None:
    """What the test could not reach, for the agent to judge whether the sandbox was the cause."""
    for cause in _chain(error):
        if isinstance(cause, OSError):
            if cause.errno in NETWORK_ERRORS or type(cause).__name__ == "gaierror":
                return {"network": True}
            if cause.errno in (errno.EROFS, errno.EACCES, errno.EPERM, errno.ENOENT, errno.ENOSPC, errno.EXDEV):
                stack = [frame.f_globals.get("__name__") for frame, _ in traceback.walk_tb(cause.__traceback__)]
                path = None if cause.filename is None else str(cause.filename)
                return {"network": "socket" in stack, "path": path, "errno": cause.errno}
    return None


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
    kind = "assertion" if isinstance(error, AssertionError) or type(error).__name__ == "Failed" else "exception"
    if not watcher.detail:
        return {"kind": kind}
    frames = _frames(watcher, traceback.walk_tb(error.__traceback__))
    place = isinstance(error, SyntaxError) and watcher.place(error.filename or "<none>")
    if place:
        frames.append({"path": place[0], "line": getattr(error, "lineno", None) or 1, "values": {}})
    message = traceback.format_exception_only(type(error), error)[-1].strip()[:400] + _spelling(error)
    return {"kind": kind, "message": message, "frames": frames, "denial": _denial(error), **details}
