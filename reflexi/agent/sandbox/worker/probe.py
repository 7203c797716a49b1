"""Calls a function on generated inputs, to see where passing candidates disagree."""

from __future__ import annotations

import ast
import signal
import sys
from typing import Any

from .channel import Message
from .values import literal
from .watch import Watcher

SECONDS_A_CALL = 0.02


class Slow(BaseException):
    pass


def _interrupt(*_: Any) -> None:
    raise Slow


def probe(watcher: Watcher, request: Message) -> list[str]:
    """One answer an input: its result as source, `!` for an exception, `~` if it is slow, `?` if it is opaque."""
    scopes = [getattr(module, "__dict__", {}) for module in list(sys.modules.values())]
    homes = [s for s in scopes if watcher.place(s.get("__file__") or "<none>") == (request["path"], False)]
    if not homes or not hasattr(signal, "setitimer"):
        return []
    signal.signal(signal.SIGVTALRM, _interrupt)
    answers = []
    for arguments in request["inputs"]:
        try:
            try:
                signal.setitimer(signal.ITIMER_VIRTUAL, SECONDS_A_CALL)
                answer = literal(homes[0][request["name"]](*map(ast.literal_eval, arguments))) or "?"
            finally:
                signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        except Slow:
            answer = "~"
        except Exception:
            answer = "!"
        answers.append(answer)
    return answers
