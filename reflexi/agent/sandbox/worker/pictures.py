"""Spells out any value by its structure, so that two runs can be compared without asking its own `==` or `repr`."""

from __future__ import annotations

import collections
import enum
import io
import re
import types
from typing import Any, Collection

ROOM, DEPTH = 400, 5
TIMESTAMP = 1e9  # Rounded, one would look the same in two runs, and then differ in a later one.
ATOMS = (type(None), bool, int, str, bytes, complex)
NAMED = (type, types.FunctionType, types.BuiltinFunctionType, types.MethodType, types.ModuleType, types.GeneratorType)
OWN_WORDS = ("pathlib", "fractions", "datetime", "decimal", "re", "uuid")  # Their `repr` says all.
SEQUENCES = {list: "[{}]", tuple: "({})", set: "{{{}}}", frozenset: "{{{}}}", collections.deque: "[{}]"}


def attributes(value: Any) -> dict[str, Any]:
    """Read past any `__getattr__`, which may have effects."""
    found = {}
    slots = (name for kind in type(value).__mro__ for name, slot in vars(kind).items() if _is_slot(kind, slot))
    for name in ("__dict__", *slots):
        try:
            found[name] = object.__getattribute__(value, name)
        except (AttributeError, TypeError):
            continue
    return {**found.pop("__dict__", {}), **found}


def _is_slot(kind: type, slot: Any) -> bool:
    return type(slot) is types.MemberDescriptorType and "__slots__" in vars(kind)


class _Painter:
    def __init__(self, shared: Collection[int]) -> None:
        self._room, self._shared = ROOM, shared
        self._open: set[int] = set()

    def paint(self, value: Any) -> str:
        kind = type(value)
        self._room -= 1
        if kind in ATOMS:
            return "<huge>" if kind is int and value.bit_length() > 4000 else repr(value)
        if kind is float:
            return repr(value if abs(value) > TIMESTAMP else float(f"{value:.10g}"))  # A sum's order moves the rest.
        if issubclass(kind, (*NAMED, enum.Enum)):
            return str(getattr(value, "__name__", None) or getattr(value, "_name_", kind.__name__))
        if self._room < 0 or len(self._open) >= DEPTH or id(value) in self._open:
            return "..."
        self._open.add(id(value))
        text = self._inside(value, kind)
        self._open.discard(id(value))
        return text

    def _inside(self, value: Any, kind: type) -> str:
        base: Any = next((base for base in kind.__mro__ if base in (*SEQUENCES, *ATOMS, float, dict)), None)
        parts = []
        if base is dict:
            pairs = list(dict.items(value))[:ROOM]
            items = [f"{self.paint(key)}: {self.paint(item)}" for key, item in pairs]
            parts = ["{" + ", ".join(sorted(items) if kind is dict else items) + "}"]
        elif base in SEQUENCES:
            items = [self.paint(item) for _, item in zip(range(ROOM), base.__iter__(value))]
            inner = ", ".join(sorted(items) if base in (set, frozenset) else items)
            inner += f" of {base.__len__(value)}" * (len(items) == ROOM)
            parts = [SEQUENCES[base].format(inner + "," * (base is tuple and len(items) == 1))]
        elif base:
            parts = [base.__repr__(value)]
        elif issubclass(kind, BaseException):
            parts = [self.paint(value.args)]
        elif issubclass(kind, (io.StringIO, io.BytesIO)) and not value.closed:
            parts = [repr(value.getvalue())]
        elif kind.__module__.split(".")[0] in OWN_WORDS or not (attributes(value) or "__init__" in vars(kind)):
            return re.sub(r" at 0x[0-9a-f]+", "", repr(value))  # Most likely a native type, with nothing else to go by.
        if kind is base:
            return parts[0]
        if id(value) in self._shared and not parts:
            return kind.__name__
        parts += [f"{name}={self.paint(item)}" for name, item in attributes(value).items()]
        return f"{kind.__name__}({', '.join(parts)})"


def picture(value: Any, shared: Collection[int] = ()) -> str:
    """The objects in `shared` are only named. They are as the tests left them, which differs between versions."""
    try:
        return _Painter(shared).paint(value)
    except Exception:  # A native type's repr may fail.
        return f"<{type(value).__name__}>"
