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
from .values import literal

LINE_EVENTS = 150_000  # After this many, a test has shown its lines, and only tracing's cost would grow.
CALLS = 24
ASSERTION = re.compile(r"assert|raises|expect", re.I)


class Watcher:
    def __init__(self, settings: Message) -> None:
        self._view = os.path.join(settings["view"], "")
        self._test_file = re.compile(settings["tests"])
        self._places: dict[str, tuple[str, bool] | None] = {}
        self._assertions: dict[tuple[str, int], bool] = {}
        self.denied: set[str] = set()
        """Withheld environment variables that the project's code asked for."""
        self._watch_environment(set(settings["withheld"]))
        self._reset(False)
        sys.addaudithook(self._on_audit)

    def _on_audit(self, event: str, args: tuple[Any, ...]) -> None:
        if event in ("subprocess.Popen", "os.system") and self.detail:
            command = args[1 if event == "subprocess.Popen" else 0]
            program = shutil.which(str(command[0])) if isinstance(command, (list, tuple)) else None
            self._opaque |= bool(re.search(r"python|\.py\b", str(command))) or (program or "").startswith(sys.prefix)

    def _watch_environment(self, withheld: set[str]) -> None:
        environ = type(os.environ)
        lookup = environ.__getitem__

        def watched(mapping: Any, name: str) -> Any:
            if name in withheld:
                frame = sys._getframe(1)
                while frame.f_back and frame.f_globals.get("__name__") in ("os", "collections.abc"):
                    frame = frame.f_back
                if self.place(frame.f_code.co_filename):
                    self.denied.add(name)
            return lookup(mapping, name)

        environ.__getitem__ = watched  # type: ignore[method-assign]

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
        tracer = self._on_call if traced else None
        threading.settrace(tracer)
        sys.settrace(tracer)

    def stop(self) -> None:
        sys.settrace(None)

    def _on_call(self, frame: FrameType, event: str, arg: Any) -> Any:
        code = frame.f_code
        if self._places.get(code.co_filename, True) is None:  # Most calls are the test runner's own.
            return None
        place = self.place(code.co_filename)
        if place is None:
            return None
        if place[1]:
            return self._on_test_line if code.co_name == "<module>" or code.co_name[0] != "<" else None
        if not self.detail:
            return None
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

    def _on_source_line(self, frame: FrameType, event: str, arg: Any) -> Any:
        if event == "line":
            self._now.add((frame.f_code.co_filename, frame.f_lineno))
            self._events += 1
            if self._events > LINE_EVENTS:
                frame.f_trace_lines = False
        elif event == "return" and frame is self._open_call:
            self._calls[-1].update(result=literal(arg), progress=self.progress)
        return self._on_source_line

    def _on_test_line(self, frame: FrameType, event: str, arg: Any) -> Any:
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
        last, earlier = (self._now, self._earlier | self._previous) if self._now else (self._previous, self._earlier)
        report = {"progress": self.progress, "calls": self._calls, "opaque": self._opaque}
        return {**report, "last": self._by_file(last), "earlier": self._by_file(earlier)}
