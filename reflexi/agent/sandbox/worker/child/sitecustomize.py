"""Makes a child process log the project's lines that it runs. It logs each at once, since it may be killed."""

from __future__ import annotations

import os
import sys

LINE_EVENTS = 150_000  # After this many, code has shown its lines, and only tracing's cost would grow.
LOG, VIEW = "_REFLEXI_LOG", "_REFLEXI_VIEW"
TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import FrameType
    from typing import Any


def follow(view: str, log: str) -> None:
    seen: set[tuple[str, int]] = set()
    ours: dict[str, bool] = {}
    events = 0

    def record(filename: str, line: int) -> None:
        seen.add((filename, line))
        descriptor = os.open(log, os.O_WRONLY | os.O_APPEND)
        os.write(descriptor, os.fsencode(f"{line} {os.path.abspath(filename)}\n"))
        os.close(descriptor)

    def on_line(frame: FrameType, event: str, arg: Any) -> Any:
        nonlocal events
        events += 1
        frame.f_trace_lines = events < LINE_EVENTS
        if event == "line" and (frame.f_code.co_filename, frame.f_lineno) not in seen:
            record(frame.f_code.co_filename, frame.f_lineno)
        return on_line

    def on_call(frame: FrameType, event: str, arg: Any) -> Any:
        name = frame.f_code.co_filename
        if name not in ours:
            ours[name] = name[:1] != "<" and "-packages" not in name and os.path.realpath(name).startswith(view)
        importing = frame.f_code.co_name == "<module>" and frame.f_globals.get("__name__") != "__main__"
        return on_line if ours[name] and not importing else None

    def restart() -> None:
        nonlocal events
        seen.clear()
        events = 0

    record("", 0)
    if hasattr(os, "register_at_fork"):  # A fork server's children each belong to another test.
        os.register_at_fork(after_in_child=restart)
    __import__("threading").settrace(on_call)
    sys.settrace(on_call)


if __name__ == "sitecustomize":
    sys.path[:] = [path for path in sys.path if path != os.path.dirname(__file__)]
    own = sys.modules.pop(__name__)
    try:
        __import__(__name__)  # The interpreter's own, which this one hides.
    except ImportError:
        sys.modules[__name__] = own
    if os.access(os.environ.get(LOG, ""), os.W_OK):
        follow(os.environ[VIEW], os.environ[LOG])
