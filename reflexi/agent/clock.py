"""A run's time limit and its cancel switch."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from threading import Event


class Stopped(Exception):
    """Unwinds the work in hand when time is up or the user cancels."""


@dataclass
class Clock:
    limit: float
    start: float = field(default_factory=time.monotonic)
    cancelled: Event = field(default_factory=Event)
    reserve: float = 0.0
    """Seconds held back for the steps that come after the present one."""

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self.start

    @property
    def left(self) -> float:
        return self.limit - self.reserve - self.elapsed

    def check(self) -> None:
        if self.cancelled.is_set() or self.left <= 0:
            raise Stopped

    def restart(self) -> None:
        self.start, self.reserve = time.monotonic(), 0.0
        self.cancelled.clear()

    @contextmanager
    def granting(self, seconds: float) -> Iterator[None]:
        """For one step of a run. If that is stopped, the run goes on."""
        limit, self.limit = self.limit, min(self.limit, self.elapsed + seconds)
        try:
            with suppress(Stopped):
                yield
        finally:
            self.limit, self.reserve = limit, 0.0

    @contextmanager
    def paused(self) -> Iterator[None]:
        before = time.monotonic()
        yield
        self.start += time.monotonic() - before
