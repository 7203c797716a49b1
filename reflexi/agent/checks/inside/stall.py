"""Tells a loop that has stalled from a test that is merely slow, without waiting out the time limit."""

from __future__ import annotations

import ast
import linecache
import signal
from functools import lru_cache
from types import FrameType
from typing import Callable

from .values import literal
from .watch import Watcher

FIRST_TICK, TICK, TICKS = 0.2, 0.02, 50
LOOPS = (ast.While, ast.For, ast.AsyncFor, ast.comprehension)
PURE = {"abs", "len", "min", "max"}


@lru_cache(maxsize=None)
def _condition(filename: str, line: int) -> set[str]:
    """The names that the `while` around a line tests, if it holds no other loop and they alone decide it."""
    for loop in ast.walk(ast.parse("".join(linecache.getlines(filename)))):
        if isinstance(loop, ast.While) and loop.lineno <= line <= (loop.end_lineno or 0):
            test = list(ast.walk(loop.test))
            if sum(isinstance(n, LOOPS) for n in ast.walk(loop)) == 1 and ast.Attribute not in map(type, test):
                return {node.id for node in test if isinstance(node, ast.Name)} - PURE
    return set()


def _state(frame: FrameType) -> tuple[object, ...] | None:
    """A flag may rightly stay the same until the last round, so a loop on one says nothing."""
    try:
        names = sorted(_condition(frame.f_code.co_filename, frame.f_lineno or 0))
    except (SyntaxError, ValueError):
        return None
    values = [frame.f_locals.get(name) for name in names]
    if not values or any(value is None or isinstance(value, bool) or literal(value) is None for value in values):
        return None
    return (frame, *names, *map(literal, values))


def watch(watcher: Watcher, stalled: Callable[[int, FrameType], None]) -> None:
    """Call `stalled` once a loop has used over a second of the processor with its condition's values unchanged."""
    seen: list[tuple[object, ...] | None] = []

    def tick(number: int, frame: FrameType | None) -> None:
        place = frame and watcher.place(frame.f_code.co_filename)
        if frame and place and not place[1]:  # A test's own loop may be waiting for a thread.
            state = _state(frame)
            seen[:] = [*seen, state] if state and seen[-1:] == [state] else [state]
            if len(seen) >= TICKS:
                stalled(number, frame)

    if hasattr(signal, "setitimer"):
        signal.signal(signal.SIGVTALRM, tick)
        signal.setitimer(signal.ITIMER_VIRTUAL, FIRST_TICK, TICK)


def stop() -> None:
    if hasattr(signal, "setitimer"):
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
