"""The worker's top level: writes files, compiles them, runs commands and cases, and opens test sessions."""

from __future__ import annotations

import contextlib
import glob
import importlib.util
import os
import signal
import subprocess
import sys
import threading
import time
import traceback
from collections import deque
from pathlib import Path
from typing import Any

from .cases import run_cases
from .channel import Channel, Message
from .children import Children
from .session import TICK, Session, tick
from .swap import check_syntax
from .watch import Watcher

OUTPUT_BLOCK, OUTPUT_BLOCKS = 8192, 128


def forget_bytecode(path: str) -> None:
    """Python trusts bytecode whose source has the same size and the same second."""
    folder, name = os.path.split(path)
    for cached in glob.glob(os.path.join(glob.escape(folder), "__pycache__", glob.escape(name[:-3]) + ".*.pyc")):
        with contextlib.suppress(OSError):
            os.unlink(cached)


def write(view: str, request: Message) -> Message:
    for name, data in request["files"].items():
        path = os.path.join(view, name)
        old = os.stat(path) if os.path.exists(path) else None
        os.makedirs(os.path.dirname(path), exist_ok=True)
        # Unlinked first: in a copied view it could be a link to the user's own file.
        with contextlib.suppress(FileNotFoundError):
            os.unlink(path)
        if data is not None:
            with open(path, "wb") as file:
                file.write(data.encode("latin-1"))
            os.chmod(path, old.st_mode if old else 0o644)
            # mypy, too, trusts its cache for a file of the same size and the same second.
            if old and (old.st_size, int(old.st_mtime)) == (len(data), int(os.stat(path).st_mtime)):
                os.utime(path, (old.st_atime, old.st_mtime + 1))
        forget_bytecode(path)
    return {}


def run_command(settings: Message, request: Message) -> Message:
    """Of a long output, it keeps the start and the end."""
    start, children = time.monotonic(), Children(os.path.join(settings["view"], ""))
    env = {**os.environ, **(children.environment() if request["detail"] else {}), **request["variables"]}
    streams: Any = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    process = subprocess.Popen(request["command"], shell=True, env=env, start_new_session=True, **streams)
    head: list[bytes] = []
    tail: deque[bytes] = deque(maxlen=OUTPUT_BLOCKS)

    def drain() -> None:
        while process.stdout:
            block = process.stdout.read(OUTPUT_BLOCK)
            if not block:
                return
            (tail if head else head).append(block)

    def end() -> None:
        with contextlib.suppress(OSError):
            os.killpg(process.pid, signal.SIGKILL) if hasattr(os, "killpg") else process.kill()

    reader, timer = threading.Thread(target=drain, daemon=True), threading.Timer(request["limit"], end)
    reader.start()
    timer.start()
    code, seconds = process.wait(), time.monotonic() - start
    timer.cancel()
    end()
    reader.join(0.5)
    output = b"".join([*head, *tail]).decode(errors="replace")
    ran = [(os.path.relpath(os.path.realpath(name), settings["view"]), line) for name, line in children.lines() if line]
    return {"code": code, "output": output, "seconds": seconds, "timeout": seconds >= request["limit"], "ran": ran}


def runner_named(name: str) -> Any:
    return importlib.import_module(f"{__package__}.{name}_suite")


def open_session(channel: Channel, settings: Message, request: Message) -> None:
    """Each session is a fork of this process, so the test runner is imported once and the project afresh."""
    runner = runner_named(request["runner"])
    child = os.fork() if hasattr(os, "fork") else 0
    if child:
        signal.signal(signal.SIGALRM, lambda *_: tick(child))
        signal.setitimer(signal.ITIMER_REAL, TICK, TICK)
        status = os.waitpid(child, 0)[1]
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        channel.send(closed=status)
        return
    try:
        sys.path.insert(0, os.getcwd())
        session = Session(channel, Watcher(settings), request)
        runner.collect(session, request)
        session.give_up()
    except Exception:
        channel.send(broken=traceback.format_exc())
    finally:
        os._exit(0)


def main() -> None:
    channel = Channel()
    settings = channel.receive()
    for name in settings["stale"]:
        if name.endswith(".py"):
            forget_bytecode(os.path.join(settings["view"], name))
    channel.send(pytest=importlib.util.find_spec("pytest") is not None)
    while True:
        request = channel.receive()
        try:
            if request["op"] == "open":
                open_session(channel, settings, request)
            elif request["op"] == "prepare":
                runner_named(request["runner"])
            elif request["op"] == "write":
                channel.send(**write(settings["view"], request))
            elif request["op"] == "read":
                paths = {name: Path(settings["view"], name) for name in request["files"]}
                channel.send(**{name: path.read_bytes().decode("latin-1") for name, path in paths.items()})
            elif request["op"] == "syntax":
                channel.send(**check_syntax(request))
            elif request["op"] == "cases":
                channel.send(**run_cases(channel, settings["view"], request))
            elif request["op"] == "command":
                channel.send(**run_command(settings, request))
        except Exception as error:
            channel.send(broken=repr(error))
