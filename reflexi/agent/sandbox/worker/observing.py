"""Makes recorded calls again, and calls near them, and says what each does. Two versions' answers can be compared."""

from __future__ import annotations

import ast
import contextlib
import hashlib
import inspect
import itertools
import os
import random
import signal
import sys
import time
import tracemalloc
from typing import Any, AsyncIterator, Callable, Iterator

from .channel import Message
from .pictures import picture
from .recording import Recorded
from .values import alike, shown
from .variations import LARGE, vary

CALLS, VARIATIONS, OBJECTS = 20, 160, 12_000  # The last is what all variations may copy.
ITEMS = 60  # Of a lazy result.
WORK_A_CALL, WAIT_A_CALL, SLOW_CALLS, SECONDS = 0.04, 0.4, 4, 1.2
EFFECTS = ("os.", "shutil.", "subprocess.", "socket.connect", "socket.bind", "socket.send", "webbrowser.")
HARMLESS = ("os.listdir", "os.scandir", "os.walk", "os.putenv", "os.unsetenv")


class Slow(BaseException):
    pass


class Effect(BaseException):
    """Stops a made-up call before it acts on anything outside the process."""


def _interrupt(*_: Any) -> None:
    raise Slow


def _digest(text: str) -> str:
    return hashlib.blake2b(text.encode(errors="replace"), digest_size=6).hexdigest()


async def _awaited(result: Any) -> Any:
    if not isinstance(result, AsyncIterator):
        return await result
    items = []
    async for item in result:
        items.append(item)
        if len(items) == ITEMS:
            break
    return items


def _finished(result: Any) -> Any:
    if inspect.iscoroutine(result) or inspect.isasyncgen(result):
        import asyncio

        return asyncio.run(_awaited(result))
    return list(itertools.islice(result, ITEMS)) if isinstance(result, Iterator) else result


def _readable(value: Any) -> str:
    """Its own `repr`, unless that says nothing."""
    text = shown(value)
    return picture(value)[:120] if text.startswith("<") else text


def _said(kind: str, result: Any) -> str:
    if kind == "raises":
        return type(result).__name__
    return _readable(result) if kind == "returns" else str(result or "")


class Observer:
    def __init__(self, used: list[str]) -> None:
        self._used, self._acting, self._slow = set(used), False, 0
        self._end = time.process_time() + SECONDS
        self.seen: dict[str, Message] = {}
        sys.addaudithook(self._on_audit)
        signal.signal(signal.SIGVTALRM, _interrupt)
        signal.signal(signal.SIGALRM, _interrupt)

    def _on_audit(self, event: str, args: tuple[Any, ...]) -> None:
        writes = event == "open" and args[2] & (os.O_WRONLY | os.O_RDWR)
        if self._acting and (writes or (event.startswith(EFFECTS) and event not in HARMLESS)):
            raise Effect("write a file" if writes else f"call {event}")

    def _outcome(self, call: Callable[[], Any], *, weighed: bool = False) -> tuple[str, Any]:
        random.seed(0)
        try:
            try:
                tracemalloc.start() if weighed else None
                signal.setitimer(signal.ITIMER_VIRTUAL, WORK_A_CALL)
                signal.setitimer(signal.ITIMER_REAL, WAIT_A_CALL)
                self._acting = True
                result = _finished(call())
                return ("is slow", None) if tracemalloc.get_traced_memory()[1] > 8 * LARGE else ("returns", result)
            finally:
                self._acting = False
                signal.setitimer(signal.ITIMER_VIRTUAL, 0)
                signal.setitimer(signal.ITIMER_REAL, 0)
                tracemalloc.stop()
        except (Slow, RecursionError, MemoryError):
            self._slow += not weighed
            return "is slow", None
        except Effect as effect:
            return "acts", effect
        except BaseException as error:
            return "raises", error

    def _state(self, call: Recorded, values: dict[str, Any]) -> list[str]:
        """Of each argument, and of the module's collections that the code names."""
        names = [name for name in sorted(self._used) if type(call.names.get(name)) in (list, dict, set)]
        return [picture(value, call.values.shared) for value in [*values.values(), *map(call.names.get, names)]]

    def observe(self, call: Recorded, number: int, seed: str = "") -> str:
        """Its key, which is the same for the same input. Each `number` but 0 gives a variation."""
        values, large = call.values.fresh(), number == 1
        varied = number and vary(values, self._used, call.values.shared, random.Random(f"{seed}{number}"), large)
        before = self._state(call, values)
        key = _digest(f"{call.code.co_name}{before[: len(values)]}")
        if key in self.seen or self._slow >= SLOW_CALLS or time.process_time() > self._end:
            return key
        arguments = (_readable(values[name]) for name in call.parameters if name not in ("self", "cls"))
        text = f"{call.code.co_name}({', '.join(arguments)})"
        if varied and "." in varied[2]:
            text += f" with {varied[2]} = {shown(varied[0])}"
        kind, result = self._outcome(lambda: call.make(values), weighed=large)
        after = self._state(call, values)
        self.seen[key] = {
            "call": text[:300],
            "failing": call.failing,
            "varied": bool(number),
            "kind": kind,
            "text": _said(kind, result),
            "type": type(result).__name__,
            "value": _digest(picture(result, call.values.shared) if kind == "returns" else type(result).__name__),
            "change": _digest(str([new for old, new in zip(before, after) if old != new])) if before != after else "",
        }
        return key

    def example(self, names: dict[str, Any], example: Message) -> None:
        scope = dict(names)

        def run() -> Any:
            exec(example["setup"], scope)
            return eval(example["code"], scope)

        kind, result = self._outcome(run)
        holds = kind == "returns" and alike(result, ast.literal_eval(example["expected"]))
        text = _said(kind, result)
        answer = {"call": example["code"], "kind": kind, "text": text, "value": _digest(text), "holds": holds}
        self.seen[_digest(str(example))] = answer


def observe(tests: list[list[Recorded]], request: Message) -> dict[str, Message]:
    """By each input's key. The tests take turns, so that none uses up the budget."""
    if not hasattr(signal, "setitimer"):
        return {}
    import resource

    # Native code, such as SQLite's, writes unaudited, and later tests would meet what it left.
    resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))
    observer = Observer(request["used"])
    keys: dict[str, Recorded] = {}
    for call in (call for row in itertools.zip_longest(*tests) for call in row if call):
        with contextlib.suppress(Exception):  # A copy that cannot be read back.
            if len(keys) < CALLS:
                keys.setdefault(observer.observe(call, 0), call)
    for example in request["examples"] if keys else ():
        with contextlib.suppress(Exception):
            observer.example(next(iter(keys.values())).names, example)
    rounds = min(VARIATIONS // max(1, len(keys)), OBJECTS // max(1, sum(call.values.size for call in keys.values())))
    for number in range(1, 3 + min(rounds, 40)):
        for key, call in list(keys.items())[: 2 if number == 1 else CALLS]:
            with contextlib.suppress(Exception):
                observer.observe(call, number, key)
    return observer.seen
