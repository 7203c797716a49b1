"""Watches one test run: which lines it reaches, how many assertions it gets past, and what it calls."""

from __future__ import annotations

import linecache
import os
import re
import shutil
import sys
import threading
from types import FrameType
from typing import Any

from .channel import Message
from .child.sitecustomize import LINE_EVENTS
from .children import Children
from .lacks import CHANGES, QUESTIONS, Lacks
from .recording import Recorder
from .unawaited import track
from .values import literal

CALLS = 24
ASKING = {code.co_name for code in QUESTIONS if code}
AUDITED = {"open", "os.listdir", "os.scandir", "os.system", "subprocess.Popen"}
AUDITED |= {"socket.__new__", "socket.bind", "socket.connect", "socket.getaddrinfo", *CHANGES}
ORDINARY = (StopIteration, LookupError, AttributeError, TypeError, RecursionError, MemoryError)
DESCRIBERS = {"reprlib", "pprint", "unittest.util", "_pytest._io.saferepr", "_pytest._io.pprint"}
ASSERTION = re.compile(r"assert|raises|expect", re.I)


class Watcher:
    def __init__(self, settings: Message) -> None:
        self._view = os.path.join(settings["view"], "")
        self._test_file = re.compile(settings["tests"])
        self._places: dict[str, tuple[str, bool] | None] = {}
        self._assertions: dict[tuple[str, int], bool] = {}
        self.lacks = Lacks(self.place, settings["withheld"], lambda: bool(self._now or self._previous))
        self._children = Children(self._view)
        self.recorder: Recorder | None = None
        self._reset(False)
        sys.addaudithook(self._on_audit)
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=lambda: self._children.follow() if self.lacks.active else None)

    def _on_audit(self, event: str, args: tuple[Any, ...]) -> None:
        if event not in AUDITED or not self.lacks.active:
            return
        self.lacks.on_audit(event, args, sys._getframe(1))
        if event in ("subprocess.Popen", "os.system"):  # A child may be given an environment that is not followed.
            command = args[1 if event == "subprocess.Popen" else 0]
            program = shutil.which(str(command[0])) if isinstance(command, (list, tuple)) else None
            self._opaque |= bool(re.search(r"python|\.py\b", str(command))) or (program or "").startswith(sys.prefix)

    def place(self, filename: str) -> tuple[str, bool] | None:
        """A project file's path from the root, and whether it holds tests."""
        if filename not in self._places:
            path = os.path.realpath(filename)
            name = path[len(self._view) :].replace(os.sep, "/")
            ours = path.startswith(self._view) and "-packages/" not in name and not filename.startswith("<")
            self._places[filename] = (name, bool(self._test_file.search(name))) if ours else None
        return self._places[filename]

    def _reset(self, detail: bool) -> None:
        self.detail, self.progress = detail, 0
        self._events, self._opaque = 0, False
        self._now: set[tuple[str, int]] = set()
        self._previous: set[tuple[str, int]] = set()
        self._earlier: set[tuple[str, int]] = set()
        self._test_line = ("", 0)
        self._calls: list[Message] = []
        self._open_call: FrameType | None = None
        self.entered: set[tuple[str, int]] = set()
        """The file and first line of each function that ran."""

    def start(self, detail: bool, traced: bool) -> None:
        self._reset(detail)
        self.lacks.restart()
        if detail:
            os.environ.update(self._children.environment())
            self._children.lines()
        self.lacks.active = detail
        track(detail)
        tracer = self._on_call if traced else None
        threading.settrace(tracer)
        sys.settrace(tracer)

    def stop(self) -> None:
        sys.settrace(None)
        self.lacks.active = False

    def _on_call(self, frame: FrameType, event: str, arg: Any) -> Any:
        code = frame.f_code
        if self._places.get(code.co_filename, True) is None:  # Most calls are the test runner's own.
            if code.co_name in ASKING and code in QUESTIONS:
                self.lacks.on_question(frame)
            return None
        place = self.place(code.co_filename)
        if place is None:
            return self._on_call(frame, event, arg)
        if place[1]:
            return self._on_test_line if code.co_name == "<module>" or code.co_name[0] != "<" else None
        if not self.detail or (code.co_name == "__repr__" and self._explaining(frame)):
            return None
        if self.recorder:
            self.recorder.on_call(frame, place[0], self.progress)
        if code.co_name[0] != "<":
            self.entered.add((place[0], code.co_firstlineno))
        if self._events > LINE_EVENTS:
            self._now.add((code.co_filename, frame.f_lineno))
            return None
        caller = frame.f_back and self.place(frame.f_back.f_code.co_filename)
        if caller and caller[1] and frame.f_globals.get(code.co_name):
            arguments = [literal(frame.f_locals.get(name)) for name in code.co_varnames[: code.co_argcount]]
            generates_or_spreads = code.co_flags & 0x2AC or code.co_kwonlyargcount
            if None not in arguments and not generates_or_spreads:
                self._calls[CALLS:] = [{"path": place[0], "name": code.co_name, "arguments": arguments}]
                self._open_call = frame
        return self._on_source_line

    def _explaining(self, frame: FrameType) -> bool:
        """Whether the test runner is describing a failure. Only failing tests run that, so it would look guilty."""
        return bool(frame.f_back and frame.f_back.f_globals.get("__name__") in DESCRIBERS)

    def _on_source_line(self, frame: FrameType, event: str, arg: Any) -> Any:
        if event == "line":
            self._now.add((frame.f_code.co_filename, frame.f_lineno))
            self._events += 1
            if self._events > LINE_EVENTS:
                frame.f_trace_lines = False
        elif event == "exception":
            self._on_exception(frame, arg[1])
        elif event == "return" and frame is self._open_call:
            self._calls[-1].update(result=literal(arg), progress=self.progress)
        return self._on_source_line

    def _on_exception(self, frame: FrameType, error: object) -> None:
        if self.lacks.active and isinstance(error, Exception) and not isinstance(error, ORDINARY):
            self.lacks.on_exception(error, frame)

    def _on_test_line(self, frame: FrameType, event: str, arg: Any) -> Any:
        if event == "exception":
            self._on_exception(frame, arg[1])
        line = frame.f_code.co_filename, frame.f_lineno
        if event == "line" and line != self._test_line:
            if self._now and self._assertions.get(self._test_line):
                self._earlier |= self._previous
                self._previous, self._now = self._now, set()
            if line not in self._assertions:
                self._assertions[line] = bool(ASSERTION.search(linecache.getline(*line)))
            self.progress += self._assertions[line]
            self._test_line = line
        return self._on_test_line

    def _by_file(self, lines: set[tuple[str, int]]) -> dict[str, list[int]]:
        found: dict[str, list[int]] = {}
        for filename, number in list(lines):
            place = self.place(filename)
            if place and number:
                found.setdefault(place[0], []).append(number)
        return found

    def report(self) -> Message:
        """`last` is what ran for the latest assertion, and `earlier` what ran for those that had passed."""
        if not self.detail:
            return {"progress": self.progress}
        followed = self._children.lines()
        last, earlier = (self._now, self._earlier | self._previous) if self._now else (self._previous, self._earlier)
        report = {"progress": self.progress, "calls": self._calls, "opaque": self._opaque or bool(followed)}
        report.update(self.lacks.report(), followed=bool(followed), events=self._events)
        return {**report, "last": self._by_file(last | followed), "earlier": self._by_file(earlier)}
