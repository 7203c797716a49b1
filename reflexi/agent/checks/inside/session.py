"""An imported test suite that stays warm, and runs tests in a fork for each request."""

from __future__ import annotations

import contextlib
import gc
import os
import select
import signal
import sys
import tempfile
import threading
from time import perf_counter  # By name, since tests may freeze the module's clock.
from typing import Any, Callable, NoReturn, Optional, Tuple

from . import stall
from .channel import Channel, Message, silence
from .failures import describe, describe_hang
from .probe import probe
from .swap import Swapper, check_syntax
from .watch import Watcher

GRACE = 0.5  # For code that a signal cannot interrupt.
MUST_PASS = 1e9

Outcome = Tuple[str, Optional[BaseException], Message]
"""passed, failed or skipped; the exception; and further details of the failure."""
RunTest = Callable[[str, Optional[str]], Outcome]
"""Takes a test's id, and the next one's, which decides the fixtures to keep."""


def alarm(seconds: float, handler: Any = signal.SIG_DFL) -> None:
    if hasattr(signal, "setitimer"):
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, handler)
        signal.setitimer(signal.ITIMER_REAL, seconds)


class Session:
    def __init__(self, channel: Channel, watcher: Watcher, request: Message) -> None:
        self._channel, self.watcher = channel, watcher
        self._errors: list[Message] = []
        self._complaints = tempfile.TemporaryFile()  # noqa: SIM115  It lives as long as the process.
        self._swapper: Swapper | None = None
        self._ran: set[str] = set()
        os.dup2(self._complaints.fileno(), 2)
        alarm(request["limit"], self._hung_on_import)
        if request["detail"]:  # Tracing would slow the import by half.
            watcher.start(True, True)

    def _hung_on_import(self, _: int, frame: Any) -> None:
        self.watcher.stop()
        self._errors.append({"id": "", "outcome": "failed", "failure": describe_hang(self.watcher, frame)})
        self.give_up()

    def failed_to_import(self, name: str, error: BaseException) -> None:
        """`name` is what the ids of the tests that were lost would start with."""
        self._errors.append({"id": name, "outcome": "failed", "failure": describe(self.watcher, error)})

    def _announce(self, tests: list[str], **more: Any) -> None:
        errors = [{**error, "denied": sorted(self.watcher.denied)} for error in self._errors]
        self._channel.send(tests=tests, errors=errors, imported=self.watcher.report(), **more)

    def give_up(self) -> NoReturn:
        sys.stderr.flush()
        self._complaints.seek(0)
        complaint = self._complaints.read(2000).decode(errors="replace").strip()
        self._announce([], ended=True, complaint=complaint or "the runner stopped while importing them.")
        os._exit(0)

    def serve(self, tests: list[str], run_test: RunTest) -> NoReturn:
        self.watcher.stop()
        alarm(0)
        silence(2)
        self._run_test = run_test
        # A fork would lose other threads, and keep any locks that they held.
        forkable = hasattr(os, "fork") and threading.active_count() == 1
        if self.watcher.detail:
            self._swapper = Swapper(self.watcher)
        files = (getattr(module, "__dict__", {}).get("__file__") for module in list(sys.modules.values()))
        installed = [file for file in files if isinstance(file, str) and "-packages" in file]
        self._announce(tests, forkable=forkable, installed=installed if self.watcher.detail else [])
        gc.freeze()
        while True:
            request = self._channel.receive()
            if request["op"] == "close":
                os._exit(0)
            if request["op"] == "syntax":
                self._channel.send(**check_syntax(request))
                continue
            if not forkable or request.get("once"):
                self._run(request)
                os._exit(0)
            try:
                swaps = self._swapper.prepare(request["swap"]) if self._swapper and request["swap"] else []
            except (SyntaxError, ValueError, IndexError):
                self._channel.send(done="invalid")
                continue
            self._channel.send(done=self._fork(request, swaps) if swaps or not request["swap"] else "unswappable")

    def _fork(self, request: Message, swaps: list[Any]) -> str:
        """Relays the child's results, so that killing it never leaves half a message on the channel."""
        reading, writing = os.pipe()
        child = os.fork()
        if not child:
            try:
                os.setpgid(0, 0)
                os.dup2(writing, self._channel.replies.fileno(), inheritable=False)
                for function, code in swaps:
                    function.__code__ = code
                self._run(request)
            finally:
                os._exit(0)
        os.close(writing)
        limits, pending, ending = [test["limit"] for test in request["tests"]], b"", ""
        while not ending:
            ready = select.select([reading, self._channel.fileno()], [], [], (limits or [1])[0] + GRACE)[0]
            block = os.read(reading, 2**16) if reading in ready else b""
            ending = "" if block else "crash" if ready else "timeout"
            *lines, pending = (pending + block).split(b"\n")
            for line in lines:
                if line.startswith(b'{"done"'):
                    ending = "finished"
                else:
                    self._channel.replies.write(line + b"\n")
                    self._channel.replies.flush()
                    del limits[:1]
        for target in -child, child:
            with contextlib.suppress(OSError):
                os.kill(target, signal.SIGKILL)
        os.close(reading)
        os.waitpid(child, 0)
        return ending

    def _run(self, request: Message) -> None:
        if request.get("probe"):
            self._channel.send(id="probe", answers=probe(self.watcher, request["probe"]))
        tests, denied, end = request["tests"], set(self.watcher.denied), perf_counter() + request["budget"]
        for test, following in zip(tests, [*(test["id"] for test in tests[1:]), None]):
            self.watcher.denied = set(denied)
            passed = self._run_one(test, following, request)
            if (not passed and self.watcher.progress < test["floor"]) or perf_counter() > end:
                break
        self._channel.send(done="finished")

    def _run_one(self, test: Message, following: str | None, request: Message) -> bool:
        watcher, start = self.watcher, perf_counter()

        def report(outcome: str, failure: Message | None) -> None:
            timing = {"seconds": perf_counter() - start, "denied": sorted(watcher.denied)}
            self._channel.send(id=test["id"], outcome=outcome, failure=failure, **timing, **watcher.report())

        def hung(_: int, frame: Any) -> None:
            # An exception could be swallowed by the very loop that hangs.
            watcher.stop()
            stall.stop()
            report("failed", describe_hang(watcher, frame))
            self._channel.send(done="finished")
            os._exit(0)

        alarm(test["limit"], hung)
        for name in (name for name in test["after"] if name not in self._ran):
            with contextlib.suppress(BaseException):
                self._run_test(name, test["id"])
        self._ran.update([*test["after"], test["id"]])
        if not request["swap"]:  # The file would not show the code that runs.
            stall.watch(watcher, hung)
        # Tracing slows a test severalfold, and only one that may fail and go on has use for its progress.
        traced = request["detail"] or not (request.get("once") or test["floor"] >= MUST_PASS)
        watcher.start(request["detail"], traced)
        try:
            outcome, error, more = self._run_test(test["id"], following)
        except BaseException as escaped:
            outcome, error, more = "failed", escaped, {}
        watcher.stop()
        stall.stop()
        alarm(0)
        report(outcome, None if error is None else {**describe(watcher, error), **more})
        return outcome == "passed"
