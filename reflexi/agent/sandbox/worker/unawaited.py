"""Notes where the coroutines that nobody awaited were made. Python's warning about them gives only where they died."""

from __future__ import annotations

import gc
import inspect
import sys
import warnings
from types import CoroutineType
from typing import Any

_dropped: list[Any] = []
_warn = getattr(warnings, "_warn_unawaited_coroutine", None)


def _origin(coroutine: Any) -> list[tuple[str, int, str]]:
    return [(filename, line, coroutine.cr_code.co_name) for filename, line, _ in coroutine.cr_origin or ()]


def _on_dropped(coroutine: Any) -> None:
    _dropped.extend(_origin(coroutine))
    if _warn:
        _warn(coroutine)


def track(on: bool) -> None:
    _dropped.clear()
    sys.set_coroutine_origin_tracking_depth(int(on))
    vars(warnings)["_warn_unawaited_coroutine"] = _on_dropped


def unawaited() -> list[tuple[str, int, str]]:
    """Each one's file, line and function. A traceback may still hold some, so that no warning has come yet."""
    held = (o for o in gc.get_objects() if type(o) is CoroutineType and inspect.getcoroutinestate(o) == "CORO_CREATED")
    return [*_dropped, *(origin for coroutine in held for origin in _origin(coroutine))]
