"""Run-time values: short, safe pictures of them, and a reader's idea of when two are equal."""

from __future__ import annotations

import math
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


def alike(got: Any, expected: Any) -> bool:
    """A list may stand for a tuple, and a float of two or more places may have been rounded."""
    if isinstance(expected, (list, tuple)) and isinstance(got, (list, tuple)):
        return len(got) == len(expected) and all(map(alike, got, expected))
    if isinstance(expected, dict) and isinstance(got, dict):
        return got.keys() == expected.keys() and all(alike(got[key], expected[key]) for key in got)
    if isinstance(expected, float) and isinstance(got, (int, float)):
        places = len(repr(expected).partition(".")[2])
        return math.isclose(got, expected, abs_tol=1e-9) or (places > 1 and abs(got - expected) < 10**-places)
    return bool(got == expected)


class about:  # In lower case, since the model reads it in a test: `assert f(1) == about(0.33)`.
    def __init__(self, expected: Any) -> None:
        self._expected = expected

    def __eq__(self, got: object) -> bool:
        return alike(got, self._expected)
