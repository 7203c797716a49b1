"""Tells an endless loop from a test that is merely slow. Time alone never does.

A loop is endless if everything that its exits depend on comes back to an earlier state, or if it has spun for seconds
while only ever moving away from every exit.
"""

from __future__ import annotations

import sys
import threading
from collections import Counter, deque
from time import process_time
from types import BuiltinFunctionType, FrameType, FunctionType, MethodType, ModuleType
from typing import Any, Callable

from .loops import Loop, running_in
from .watch import Watcher

BURST = 400  # Lines watched at each tick. Watching them all would make a slow test slower.
REPEATS = 3
RECEDING_SECONDS = 3.0
STATE_SIZE = 2000
PURE_MODULES = {"builtins", "math", "re", "string", "operator", "heapq", "_heapq", "bisect", "_bisect"}
SCALARS = (type(None), bool, int, float, complex, str, bytes, range)


class Opaque(Exception):
    """A value that may change without the loop's doing, such as a clock, a file or an iterator."""


class Snapshot:
    def __init__(self, watcher: Watcher) -> None:
        self._watcher, self._room = watcher, STATE_SIZE
        self._seen: dict[int, int] = {}

    def _ours(self, kind: type) -> bool:
        return bool(self._watcher.place(getattr(sys.modules.get(kind.__module__), "__file__", None) or "<none>"))

    def _parts(self, value: Any) -> Any:
        if isinstance(value, dict):
            return [*value, *value.values()]
        if isinstance(value, (list, tuple, set, frozenset, deque, bytearray)):
            return value
        if isinstance(value, MethodType):
            methods = map(vars(type(value.__self__)).get, value.__func__.__code__.co_names)
            return [value.__self__, value.__func__, *methods]
        if isinstance(value, FunctionType) and self._watcher.place(value.__code__.co_filename):
            cells = [cell.cell_contents for cell in value.__closure__ or ()]
            return [*cells, *map(value.__globals__.get, value.__code__.co_names)]
        if isinstance(value, BuiltinFunctionType) and value.__name__ not in ("input", "open"):
            return [value.__self__]
        if isinstance(value, (ModuleType, type)):
            pure = (value.__name__ if isinstance(value, ModuleType) else value.__module__) in PURE_MODULES
            if pure or (isinstance(value, type) and self._ours(value)):
                return []
        elif self._ours(type(value)):
            return [vars(value)]
        raise Opaque

    def of(self, value: Any) -> object:
        self._room -= 1
        if self._room < 0:
            raise Opaque
        if isinstance(value, SCALARS):
            return value
        if isinstance(value, (dict, list, FunctionType)):  # These may lead back to themselves.
            if id(value) in self._seen:
                return ("again", self._seen[id(value)])
            self._seen[id(value)] = len(self._seen)
        return tuple(map(self.of, self._parts(value)))


class Rounds:
    """What one running loop has been seen to do."""

    def __init__(self, watcher: Watcher, loop: Loop) -> None:
        self._watcher, self.loop = watcher, loop
        self.states: Counter[object] = Counter()
        self._gaps: list[float] = []
        self._receding_since: float | None = None
        self._measurable = bool(loop.gaps)

    def _repeats(self, frame: FrameType) -> bool:
        try:
            values = [eval(code, frame.f_globals, frame.f_locals) for code in self.loop.state]
            state = Snapshot(self._watcher).of(values)
        except Exception:
            return False
        self.states[state] += 1
        return self.states[state] >= REPEATS

    def _recedes(self, frame: FrameType) -> bool:
        try:
            gaps = [abs(eval(code, frame.f_globals, frame.f_locals)) for code in self.loop.gaps if self._measurable]
            self._measurable = bool(gaps) and all(now >= before for now, before in zip(gaps, self._gaps))
            if self._gaps and gaps > self._gaps and self._receding_since is None:
                self._receding_since = process_time()
        except Exception:
            self._measurable = False
        if not self._measurable:
            return False
        self._gaps = gaps
        return self._receding_since is not None and process_time() - self._receding_since > RECEDING_SECONDS

    def endless(self, frame: FrameType) -> bool:
        """Called once a round."""
        return self._repeats(frame) or self._recedes(frame)


class Stall:
    def __init__(self, watcher: Watcher, endless: Callable[[FrameType], None]) -> None:
        self._watcher, self._endless = watcher, endless
        self._rounds: dict[FrameType, dict[range, Rounds]] = {}
        self._watched: dict[FrameType, tuple[Any, int]] = {}
        """Each frame's own tracer, and the lines that are left of its burst."""

    def look(self, innermost: FrameType) -> None:
        """Watch the next few rounds of every loop that the project's code is in."""
        frame = innermost if threading.active_count() == 1 else None  # A loop may be waiting for another thread.
        while frame:
            loops = running_in(frame) if self._watcher.place(frame.f_code.co_filename) else []
            if loops:
                known = self._rounds.setdefault(frame, {})
                known.update({loop.lines: Rounds(self._watcher, loop) for loop in loops if loop.lines not in known})
                own, left = self._watched.get(frame, (frame.f_trace, BURST))
                self._watched[frame] = own, left
                frame.f_trace, frame.f_trace_lines = self._on_line, True
                sys.settrace(sys.gettrace() or _unwatched)
            frame = frame.f_back

    def _on_line(self, frame: FrameType, event: str, arg: Any) -> Any:
        own, left = self._watched[frame]
        if own:
            own(frame, event, arg)
        self._watched[frame], frame.f_trace_lines = (own, left - 1), True
        for rounds in self._rounds[frame].values() if event == "line" else ():
            if frame.f_lineno == rounds.loop.first and rounds.endless(frame):
                self._endless(frame)
            if frame.f_lineno not in rounds.loop.lines or left <= 0:  # It may be entered afresh unseen.
                rounds.states.clear()
        if left > 0 or event != "line":
            return self._on_line
        del self._watched[frame]
        frame.f_trace = own
        if sys.gettrace() is _unwatched and not self._watched:
            sys.settrace(None)
        return own


def _unwatched(*_: Any) -> None:
    """Frames' own tracers are called only while there is a global one."""
