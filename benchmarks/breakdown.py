"""Runs a command and says where its time went: python benchmarks/breakdown.py fix FILE

The last line on standard error is a JSON object of seconds and tokens. The model loads and reads beside the first
tests, so only the wait for that is counted.
"""

import json
import os
import sys
import threading
import time
from collections import defaultdict
from collections.abc import Callable
from functools import wraps
from typing import Any

BACKGROUND = "model"

spent: defaultdict[str, float] = defaultdict(float)
stack, since = ["start-up"], [time.monotonic()]


def lap() -> None:
    now = time.monotonic()
    spent[stack[-1]] += now - since[0]
    since[0], stack[0] = now, "Python"


def count(owner: Any, name: str, label: Callable[..., str]) -> None:
    """Put the time inside a method, less that inside other counted ones, under a label."""
    method = getattr(owner, name)

    @wraps(method)
    def counted(*args: Any, **options: Any) -> Any:
        if threading.current_thread().name.startswith(BACKGROUND):
            return method(*args, **options)
        lap()
        stack.append(label(*args))
        try:
            return method(*args, **options)
        finally:
            lap()
            stack.pop()

    setattr(owner, name, counted)


def reading_or_decoding(_: object, items: list[tuple[int, int, int, bool]]) -> str:
    """A prompt is also read on the way to a first token, in batches that are longer than any draft."""
    kind = "reading" if stack[-1] == "Python in read" or (len(items) > 32 and not items[0][2]) else "decoding"
    spent[f"tokens of {kind}"] += len(items)
    return kind


def loading(*_: object) -> str:
    """The engine's module is heavy, and the product imports it on the loader's thread."""
    from reflexi.agent.models.engine import Engine

    if not hasattr(Engine.read, "__wrapped__"):
        count(Engine, "read", lambda *_: "Python in read")
        count(Engine, "_decode", reading_or_decoding)
    return "loading"


def start_counting() -> None:
    from reflexi.agent.models.local import Local
    from reflexi.agent.sandbox.sandbox import Sandbox

    count(Local, "engine", loading)
    count(Local, "count", lambda *_: "loading")
    for name in "_launch", "_next_line", "close":
        count(Sandbox, name, lambda *_: "tests")


def taken() -> str:
    """What was spent since the last call."""
    lap()
    spent["Python"] += spent.pop("Python in read", 0)
    text = json.dumps({label: round(value, 2) for label, value in spent.items()})
    spent.clear()
    return text


def main() -> None:
    from reflexi.cli.app import app

    start_counting()
    app(prog_name="reflexi", standalone_mode=False)
    sys.stdout.flush()
    print(taken(), file=sys.stderr, flush=True)
    os._exit(0)  # As the command itself does.


if __name__ == "__main__":
    main()
