"""Puts a candidate's code into the functions that are already imported, wherever references to them are held."""

from __future__ import annotations

import gc
import warnings
from types import CodeType, FunctionType

from .channel import Message
from .watch import Watcher


def _innermost(code: CodeType, names: list[str]) -> CodeType:
    for name in names:
        code = [const for const in code.co_consts if isinstance(const, CodeType) and const.co_name == name][-1]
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
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            module = compile(swap["source"], functions[0].__code__.co_filename, "exec", dont_inherit=True)
        code = _innermost(module, swap["names"])
        if any(function.__code__.co_freevars != code.co_freevars for function in functions):
            return []
        return [(function, code) for function in functions]
