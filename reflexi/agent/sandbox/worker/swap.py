"""Compiles a candidate, and puts its code into the imported functions, wherever references to them are held."""

from __future__ import annotations

import gc
import warnings
from types import CodeType, FunctionType

from .channel import Message
from .watch import Watcher


def _compiled(source: str | bytes, filename: str) -> CodeType:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return compile(source, filename, "exec", dont_inherit=True)


def check_syntax(request: Message) -> Message:
    try:
        _compiled(request["data"].encode("latin-1"), "<source>")
    except (SyntaxError, ValueError) as error:
        return {"line": getattr(error, "lineno", None) or 1, "message": getattr(error, "msg", str(error))}
    return {}


def _innermost(code: CodeType, names: list[str]) -> CodeType:
    for name in names:
        for scope in f"<generic parameters of {name}>", name:  # Type parameters have a scope of their own.
            inner = [const for const in code.co_consts if isinstance(const, CodeType) and const.co_name == scope]
            code = inner[-1] if inner else code
    return code


class Swapper:
    def __init__(self, watcher: Watcher) -> None:
        self._functions: dict[tuple[str, int, str], list[FunctionType]] = {}
        for thing in gc.get_objects():
            if type(thing) is FunctionType:
                code = thing.__code__
                place = watcher.place(code.co_filename)
                # What ran during import has left results behind that new code would not change.
                if place and (place[0], code.co_firstlineno) not in watcher.entered:
                    self._functions.setdefault((place[0], code.co_firstlineno, code.co_name), []).append(thing)

    def prepare(self, swap: Message) -> list[tuple[FunctionType, CodeType]]:
        """The assignments that make the swap, or none if it would not be faithful. Raises SyntaxError."""
        functions = self._functions.get((swap["path"], swap["line"], swap["names"][-1]))
        if not functions:
            return []
        code = _innermost(_compiled(swap["source"], functions[0].__code__.co_filename), swap["names"])
        if code.co_name != swap["names"][-1] or any(f.__code__.co_freevars != code.co_freevars for f in functions):
            return []
        return [(function, code) for function in functions]
