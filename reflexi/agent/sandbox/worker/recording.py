"""Keeps copies of the calls that tests make to some functions, so that they can be made again."""

from __future__ import annotations

import contextlib
import inspect
import io
import pickle
import sys
import types
from typing import Any, Callable

from .channel import Message
from .pictures import ATOMS, NAMED

COPIED = 1500  # Objects in one copy. The rest are shared.
A_STEP, STEPS, IN_ALL = 4, 8, 300  # Calls kept for each assertion, assertions for each test, and copies made.
CONTAINERS = (list, tuple, dict, set, frozenset)


class Copy(pickle.Pickler):
    """A value as it is now. What cannot be copied, or is known by its identity, is shared."""

    def __init__(self, value: Any, singletons: set[int]) -> None:
        self._data, self._singletons, self._room = io.BytesIO(), singletons, COPIED
        self.shared: dict[int, Any] = {}
        super().__init__(self._data, 4)
        self.dump(value)

    def persistent_id(self, value: Any) -> int | None:
        kind = type(value)
        if kind in ATOMS or kind is float:
            return None
        self._room -= 1
        if kind in CONTAINERS and self._room > -COPIED:
            return None
        if self._room > 0 and not (id(value) in self._singletons or kind is object or issubclass(kind, NAMED)):
            with contextlib.suppress(Exception):
                if not isinstance(value.__reduce_ex__(4), str):
                    return None
        self.shared[id(value)] = value
        return id(value)

    @property
    def size(self) -> int:
        return COPIED - self._room

    def fresh(self) -> Any:
        shared = self.shared

        class Reader(pickle.Unpickler):
            def persistent_load(self, key: int) -> Any:
                return shared[key]

        return Reader(io.BytesIO(self._data.getvalue())).load()


class Recorded:
    def __init__(self, frame: types.FrameType, singletons: set[int]) -> None:
        self.code, self.names = frame.f_code, frame.f_globals
        self._spec = spec = inspect.getargs(self.code)
        self.parameters = [name for name in [*spec.args, spec.varargs, spec.varkw] if name]
        values = frame.f_locals
        wanted = [name for name in [*self.parameters, *self.code.co_freevars] if name in values]
        self.values = Copy({name: values[name] for name in wanted}, singletons)
        self.failing = False
        """Whether it was made for the assertion that failed."""

    def make(self, values: dict[str, Any]) -> Any:
        code, spec = self.code, self._spec
        cells = tuple(types.CellType(values[name]) if name in values else types.CellType() for name in code.co_freevars)
        positional = [*(values[name] for name in spec.args[: code.co_argcount]), *values.get(spec.varargs or "", ())]
        keywords = {
            **{name: values[name] for name in spec.args[code.co_argcount :]},
            **values.get(spec.varkw or "", {}),
        }
        return types.FunctionType(code, self.names, None, None, cells)(*positional, **keywords)


class Recorder:
    def __init__(self, targets: list[Message], place: Callable[[str], Any]) -> None:
        self._targets = {(target["path"], target["names"][-1]): ".".join(target["names"]) for target in targets}
        scopes = (getattr(module, "__dict__", {}) for module in list(sys.modules.values()))
        ours = [scope for scope in scopes if isinstance(scope.get("__file__"), str) and place(scope["__file__"])]
        self._singletons = {id(value) for scope in ours for value in scope.values()}
        self._frames: set[types.FrameType] = set()
        self._steps: dict[int, list[Recorded]] = {}
        self._room = IN_ALL
        self.tests: list[list[Recorded]] = []

    def on_call(self, frame: types.FrameType, path: str, progress: int) -> None:
        code = frame.f_code
        title = self._targets.get((path, code.co_name))
        if (
            not title
            or not self._room
            or not getattr(code, "co_qualname", title).replace(".<locals>", "").endswith(title)
        ):
            return
        calls = self._steps.setdefault(progress, [])
        if frame in self._frames:  # A generator or a coroutine is going on.
            return
        if code.co_flags & (inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR):
            self._frames.add(frame)
        if not (frame.f_back and frame.f_back.f_code is code) and len(calls) < 4 * A_STEP:
            self._room -= 1
            with contextlib.suppress(Exception):
                calls.append(Recorded(frame, self._singletons))

    def test_ended(self, passed: bool) -> None:
        """Keeps the first calls and the last, where a failure is."""
        steps = [
            [*calls[: A_STEP // 2], *calls[A_STEP // 2 :][-A_STEP // 2 :]] for calls in self._steps.values() if calls
        ]
        for call in steps[-1] if steps and not passed else ():
            call.failing = True
        self.tests.append([call for calls in [*steps[-1:], *steps[:-1][:STEPS]] for call in calls])
        self._steps = {}
