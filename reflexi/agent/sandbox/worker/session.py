"""An imported test suite that stays warm, and runs tests in a fork for each request."""

from __future__ import annotations

import contextlib
import gc
import math
import os
import select
import signal
import sys
import tempfile
from time import perf_counter  # By name, since tests may freeze the module's clock.
from types import FrameType
from typing import Any, Callable, NoReturn, Optional, Tuple

from .channel import Channel, Message, silence
from .failures import describe, describe_hang
from .forking import fork, forkable
from .lacks import supply
from .observing import observe
from .recording import Recorder
from .stall import Stall
from .swap import Swapper, check_syntax
from .watch import Watcher

GRACE = 0.5  # For code that a signal cannot interrupt.
AFTERWARDS = 2.5  # For what follows the last test.
MUST_PASS = 1e9
TICK = 0.1
TRACING_SLOWS = 3
OPEN, READ, CLOSE = os.open, os.read, os.close  # Tests may patch these.

Outcome = Tuple[str, Optional[BaseException], Message]
"""passed, failed or skipped; the exception; and further details of the failure."""
RunTest = Callable[[str, Optional[str]], Outcome]
"""Takes a test's id, and the next one's, which decides the fixtures to keep."""


def tick(process: int) -> None:
    """Have a child look at its clock. Tests use SIGALRM and threads for themselves, and SIGURG is harmless."""
    with contextlib.suppress(OSError):
        os.kill(process, signal.SIGURG)


def working_time(process: int | str = "self") -> float:
    """A clock that stands still while a process waits for a core, so that a busy machine times no test out."""
    with contextlib.suppress(OSError, ValueError, IndexError):
        descriptor = OPEN(f"/proc/{process}/schedstat", os.O_RDONLY)
        waited = READ(descriptor, 99).split()[1]
        CLOSE(descriptor)
        return perf_counter() - int(waited) / 1e9
    return perf_counter()


class Session:
    def __init__(self, channel: Channel, watcher: Watcher, request: Message) -> None:
        self._channel, self.watcher = channel, watcher
        self._errors: list[Message] = []
        self._complaints = tempfile.TemporaryFile()  # noqa: SIM115  It lives as long as the process.
        self._swapper: Swapper | None = None
        self._ran: set[str] = set()
        os.dup2(self._complaints.fileno(), 2)
        for kind, name in request["supply"]:
            supply(kind, name)
        self._time(request["limit"], self._hung_on_import, True)
        if request["detail"]:  # Tracing would slow the import by half.
            watcher.start(True, True)

    def _time(self, limit: float, hung: Callable[[Message], None] | None, from_file: bool = False) -> None:
        """Call `hung` once `limit` has passed, or the code is seen to be endless."""
        start, self._declared = working_time(), math.inf

        def end(frame: FrameType, endless: bool = True) -> None:
            self.watcher.stop()
            self._time(0, None)
            if hung:  # It never returns: an exception could be swallowed by the very loop that hangs.
                hung(describe_hang(self.watcher, frame, endless))

        stall = Stall(self.watcher, end)

        def on_tick(_: int, frame: Any) -> None:
            now = working_time()
            if now > min(start + limit, self._declared):
                end(frame, now > self._declared)
            elif from_file and now > start + TICK:
                stall.look(frame)

        if hasattr(signal, "SIGURG"):
            signal.signal(signal.SIGURG, on_tick if hung else signal.SIG_DFL)

    def declare(self, seconds: float) -> None:
        """The project's own limit for the test that is starting. To pass it is to fail."""
        self._declared = working_time() + seconds * (TRACING_SLOWS if sys.gettrace() else 1)

    def _hung_on_import(self, failure: Message) -> None:
        self._errors.append({"id": "", "outcome": "failed", "failure": failure})
        self.give_up()

    def failed_to_import(self, name: str, error: BaseException) -> None:
        """`name` is what the ids of the tests that were lost would start with."""
        failure = describe(self.watcher, error)
        self._errors.append({"id": name, "outcome": "failed", "failure": failure, **self.watcher.lacks.report()})
        self.watcher.lacks.forget_raised()

    def _announce(self, tests: dict[str, str], **more: Any) -> None:
        places = {name: self.watcher.place(filename) for name, filename in tests.items()}
        files = {name: place[0] if place else "" for name, place in places.items()}
        self._channel.send(tests=files, errors=self._errors, imported=self.watcher.report(), **more)

    def give_up(self) -> NoReturn:
        sys.stderr.flush()
        self._complaints.seek(0)
        complaint = self._complaints.read(2000).decode(errors="replace").strip()
        self._announce({}, ended=True, complaint=complaint or "the runner stopped while importing them.")
        os._exit(0)

    def serve(self, tests: dict[str, str], run_test: RunTest) -> NoReturn:
        """`tests` gives each one's file."""
        self.watcher.stop()
        self.watcher.lacks.imported()
        self._time(0, None)
        silence(2)
        self._run_test = run_test
        forks = forkable()
        if self.watcher.detail:
            self._swapper = Swapper(self.watcher)
        files = (getattr(module, "__dict__", {}).get("__file__") for module in list(sys.modules.values()))
        installed = [file for file in files if isinstance(file, str) and "-packages" in file]
        self._announce(tests, forkable=forks, installed=installed if self.watcher.detail else [])
        gc.freeze()
        while True:
            request = self._channel.receive()
            if request["op"] == "close":
                os._exit(0)
            if request["op"] == "stop":  # The run had already ended.
                continue
            if request["op"] == "syntax":
                self._channel.send(**check_syntax(request))
                continue
            if not forks or request.get("once"):
                self._run(request)
                os._exit(0)
            try:
                parts = [self._swapper.prepare(swap) if self._swapper else [] for swap in request["swap"] or ()]
            except (SyntaxError, ValueError):
                self._channel.send(done="invalid")
                continue
            self._channel.send(
                done=self._fork(request, [s for part in parts for s in part]) if all(parts) else "unswappable"
            )

    def _fork(self, request: Message, swaps: list[Any]) -> str:
        """Relays the child's results, so that killing it never leaves half a message on the channel."""
        reading, writing = os.pipe()
        child = fork()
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
        start = working_time(child)
        while not ending:
            left = start + (limits or [AFTERWARDS])[0] - working_time(child)
            ready = select.select([reading, self._channel.fileno()], [], [], min(TICK, max(left, TICK / 10)))[0]
            if not ready and left > -GRACE:
                tick(child)
                continue
            block = os.read(reading, 2**16) if reading in ready else b""
            ending = "" if block else "crash" if reading in ready else "finished" if ready else "timeout"
            *lines, pending = (pending + block).split(b"\n")
            for line in lines:
                if line.startswith(b'{"done"'):
                    ending = "finished"
                else:
                    self._channel.replies.write(line + b"\n")
                    self._channel.replies.flush()
                    del limits[:1]
                    start = working_time(child)
        for target in -child, child:
            with contextlib.suppress(OSError):
                os.kill(target, signal.SIGKILL)
        os.close(reading)
        os.waitpid(child, 0)
        return ending

    def _run(self, request: Message) -> None:
        watched = request.get("observe")
        recorder = self.watcher.recorder = Recorder(watched["targets"], self.watcher.place) if watched else None
        tests, end = request["tests"], perf_counter() + request["budget"]
        for test, following in zip(tests, [*(test["id"] for test in tests[1:]), None]):
            passed = self._run_one(test, following, request)
            if recorder:
                recorder.test_ended(passed)
            if (
                (not passed and self.watcher.progress < test["floor"])
                or perf_counter() > end
                or self._channel.waiting()
            ):
                break
        if recorder and watched:
            self._channel.send(observed=observe(recorder.tests, watched))
        self._channel.send(done="finished")

    def _run_one(self, test: Message, following: str | None, request: Message) -> bool:
        watcher, start = self.watcher, working_time()

        def report(outcome: str, failure: Message | None) -> None:
            seconds = working_time() - start
            self._channel.send(id=test["id"], outcome=outcome, failure=failure, seconds=seconds, **watcher.report())

        def hung(failure: Message) -> None:
            report("failed", failure)
            self._channel.send(done="finished")
            os._exit(0)

        self._time(test["limit"], hung, not request["swap"])
        for name in (name for name in test["after"] if name not in self._ran):
            with contextlib.suppress(BaseException):
                self._run_test(name, test["id"])
        self._ran.update([*test["after"], test["id"]])
        self._declared = math.inf
        # Tracing slows a test severalfold, and only one that may fail and go on has use for its progress.
        traced = request["detail"] or not (request.get("once") or test["floor"] >= MUST_PASS)
        watcher.start(request["detail"], traced)
        try:
            outcome, error, more = self._run_test(test["id"], following)
        except BaseException as escaped:
            outcome, error, more = "failed", escaped, {}
        watcher.stop()
        self._time(0, None)
        report(outcome, None if error is None else {**describe(watcher, error), **more})
        return outcome == "passed"
