"""Short, safe pictures of run-time values."""

from __future__ import annotations

import re
import reprlib
import types
from typing import Any

_short = reprlib.Repr()
_short.maxstring = _short.maxother = 120
_short.maxlist = _short.maxtuple = _short.maxset = _short.maxdict = 14
_short.maxlevel = 4


def shown(value: Any) -> str:
    try:
        return re.sub(r" at 0x[0-9a-f]+", "", _short.repr(value))[:160]
    except Exception:  # The project's own __repr__ may be what is broken.
        return f"<{type(value).__name__}>"


def literal(value: Any) -> str | None:
    """Source for a small value of built-in types. It runs none of the project's code, so it is safe mid-test."""
    pending, room = [value], 120
    while pending:
        item, room = pending.pop(), room - 1
        kind = type(item)
        if kind in (list, tuple, set, dict) and len(item) <= room:
            pending += [*item, *item.values()] if kind is dict else item
        elif kind in (str, bytes):
            room -= len(item) // 4
        elif not (item is None or kind in (bool, float) or (kind is int and item.bit_length() < 256)):
            return None
        if room < 0:
            return None
    return repr(value)


def local_values(frame: types.FrameType) -> dict[str, str]:
    dull = (types.ModuleType, types.FunctionType, types.BuiltinFunctionType, type)
    items = [(name, value) for name, value in frame.f_locals.items() if name.isidentifier() and name[:2] != "__"]
    return {name: shown(value) for name, value in items[:40] if not issubclass(type(value), dull)}
