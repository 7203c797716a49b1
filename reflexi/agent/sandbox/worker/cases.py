"""Runs a program given as text on some cases: expressions to evaluate in it, or input to feed it."""

from __future__ import annotations

import contextlib
import importlib
import json
import os
import select
import signal
import sys
import tempfile
import traceback
import types
from functools import partial
from time import monotonic
from typing import Any, Callable

from .channel import Channel, Message
from .forking import fork, forkable
from .values import literal

OUTPUT_BYTES = 2**23
HANGS = 2  # After this many, the remaining cases are taken to hang too.


def _forked(work: Callable[[], Message], limit: float) -> Message:
    """A program that exits early sends nothing, and so never passes."""
    if not hasattr(os, "fork"):
        return work()
    reading, writing = os.pipe()
    child = fork()
    if not child:
        try:
            with open(writing, "w") as pipe:
                pipe.write(json.dumps(work()) + "\n")
        finally:
            os._exit(0)
    os.close(writing)
    reply, block, end = b"", b" ", monotonic() + limit
    while block and not reply.endswith(b"\n") and select.select([reading], [], [], max(0, end - monotonic()))[0]:
        block = os.read(reading, 2**20)
        reply += block
    os.kill(child, signal.SIGKILL)
    os.waitpid(child, 0)
    os.close(reading)
    return json.loads(reply) if reply.endswith(b"\n") else {"error": "timeout" if block else "crash"}


def _guarded(work: Callable[[], Message], filename: str) -> Message:
    try:
        return work()
    except BaseException as error:
        frame, line = list(traceback.walk_tb(error.__traceback__))[-1]
        message = traceback.format_exception_only(type(error), error)[-1].strip()[:200]
        return {"error": message, "line": line - 1 if frame.f_code.co_filename == filename else -1}


def _load(request: Message, filename: str, name: str) -> dict[str, Any]:
    module = types.ModuleType(name)
    module.__file__ = filename
    module.__package__ = name if filename.endswith("__init__.py") else name.rpartition(".")[0]
    if module.__package__:
        vars(module)["__path__"] = importlib.import_module(module.__package__).__path__
    sys.modules[name] = module
    exec(compile(request["source"], filename, "exec", dont_inherit=True), vars(module))
    return vars(module)


def _evaluate(names: dict[str, Any], case: Message) -> Message:
    exec(case["setup"], names)
    return {"value": literal(eval(case["code"], names))}


def _feed(request: Message, filename: str, case: Message) -> Message:
    with tempfile.TemporaryFile() as given, tempfile.TemporaryFile() as printed:
        given.write(case["stdin"].encode())
        given.seek(0)
        os.dup2(given.fileno(), 0)
        os.dup2(printed.fileno(), 1)
        sys.stdin, sys.stdout = open(0, closefd=False), open(1, "w", closefd=False)  # noqa: SIM115
        with contextlib.suppress(SystemExit):
            _load(request, filename, "__main__")
        sys.stdout.flush()
        printed.seek(0)
        return {"value": printed.read(OUTPUT_BYTES).decode(errors="replace")}


def _answers(request: Message, filename: str) -> Message:
    cases = request["cases"]
    answers: list[Message] = []
    names = _load(request, filename, request["module"]) if any(case["stdin"] is None for case in cases) else {}
    isolated = forkable()
    for case in cases:
        work = partial(_evaluate, names, case) if case["stdin"] is None else partial(_feed, request, filename, case)
        work = partial(_guarded, work, filename)
        if answers.count({"error": "timeout"}) >= HANGS:
            answers.append({"error": "timeout"})
        else:
            answers.append(_forked(work, request["limit"]) if isolated else work())
    return {"answers": answers}


def run_cases(channel: Channel, view: str, request: Message) -> Message:
    """`answers`, or the `error` that stopped the program from loading."""
    filename = os.path.join(view, request["path"])

    def work() -> Message:
        sys.path[:0] = [os.path.join(view, request["base"]), os.getcwd()]
        if hasattr(os, "fork"):
            import resource

            channel.disconnect()
            resource.setrlimit(resource.RLIMIT_FSIZE, (4 * OUTPUT_BYTES, 4 * OUTPUT_BYTES))
        return _guarded(partial(_answers, request, filename), filename)

    return _forked(work, request["total"])
