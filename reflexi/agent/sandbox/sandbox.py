"""Starts the worker inside the best sandbox that this system has, and talks to it."""

import contextlib
import json
import math
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path
from queue import Empty, SimpleQueue
from threading import Thread
from typing import Any

from reflexi.agent.clock import Clock, Stopped
from reflexi.agent.errors import UserError
from reflexi.agent.project.project import TEST_FILE, Project
from reflexi.agent.sandbox import exposure
from reflexi.agent.sandbox.exposure import Allowances

HERE = Path(__file__).parent
KINDS = {"linux": ["namespaces", "landlock"], "darwin": ["seatbelt"]}.get(sys.platform, [])

OFFLINE = {"UV_OFFLINE": "1", "CARGO_NET_OFFLINE": "true", "GOPROXY": "off", "NPM_CONFIG_UPDATE_NOTIFIER": "false"}

Message = dict[str, Any]


class Sandbox:
    """One private view of the project with a worker in it. It starts on first use, and again after a hard stop."""

    def __init__(self, project: Project, allowances: Allowances, clock: Clock, hash_seed: int = 0) -> None:
        self._hash_seed = hash_seed
        self.project, self.allowances, self.clock = project, allowances, clock
        self.view, self.home = project.root, str(Path.home())
        self.hello: Message = {}
        self._process: subprocess.Popen[bytes] | None = None
        self._written: dict[str, bytes | None] = {}
        self.in_session = False
        self._cleanup = contextlib.ExitStack()

    def _copy_project(self) -> Path:
        """Where nothing can be laid over the project, tests get a copy, with links to what git ignores."""
        scratch = Path(tempfile.mkdtemp(prefix="reflexi-")).resolve()
        self._cleanup.callback(shutil.rmtree, scratch, ignore_errors=True)
        root, self.view = self.project.root, scratch / "project" / self.project.root.name
        linked = {root / name for name in self.project.ignored_folders}

        def left_out(folder: str, names: list[str]) -> list[str]:
            self.clock.check()
            paths = (Path(folder, name) for name in names)
            return [p.name for p in paths if p in linked or p == scratch or not (p.is_file() or p.is_dir())]

        shutil.copytree(root, self.view, symlinks=True, ignore=left_out)
        for path in linked:
            if path.name not in ("__pycache__", ".pytest_cache", "target"):  # Test runs must write to these.
                (self.view / path.relative_to(root)).symlink_to(path)
        for name in "home", "tmp":
            (scratch / name).mkdir()
        return scratch

    def _launch(self, kind: str) -> None:
        project, env = self.project, exposure.environment(self.allowances)
        scratch, self.view = None, project.root
        for name, folder in ("CARGO_HOME", ".cargo"), ("RUSTUP_HOME", ".rustup"), ("GOPATH", "go"):
            env.setdefault(name, str(Path.home() / folder))
        env.setdefault("PYTHONHASHSEED", str(self._hash_seed))
        env["HOME"] = str(Path.home().resolve())
        if self.allowances.sandbox:  # Package managers would try to update what is installed first.
            env |= {"UV_NO_SYNC": "1", "UV_PROJECT_ENVIRONMENT": str(project.python.prefixes[0])}
            env |= {} if self.allowances.network else OFFLINE
        first = list(project.import_first)
        if kind != "namespaces":
            scratch = self._copy_project()
            # Editable installs point at the real project, so the copy has to come first.
            inside = [path for path in project.python.import_paths if path.is_relative_to(project.root)]
            first += [path for path in inside if "site-packages" not in path.parts]
            env |= {"TMPDIR": str(scratch / "tmp")} | ({} if kind == "none" else {"HOME": str(scratch / "home")})
        if viewed := [str(self.view / path.relative_to(project.root)) for path in first]:
            env["PYTHONPATH"] = os.pathsep.join(filter(None, [*viewed, env.get("PYTHONPATH")]))
        env["PATH"] = os.pathsep.join([str(project.python.executable.parent), *os.get_exec_path()])
        self.home, cwd = env["HOME"], self.view / project.folder.relative_to(project.root)
        argv = [str(project.python.executable), str(HERE / "worker" / "boot.py")]
        lifeline, holder = os.pipe()
        if hasattr(os, "fork"):
            spec = {
                "kind": kind,
                "argv": argv,
                "cwd": str(cwd),
                "project": str(project.root),
                "home": env["HOME"],
                "scratch": scratch and str(scratch),
                "readable": exposure.readable(project, self.allowances) + ([str(project.root)] if scratch else []),
                "network": self.allowances.network,
                "sockets": exposure.sockets(self.allowances),
                "shm": self.allowances.shm,
                "memory": self.allowances.memory,
                "lifeline": lifeline,
            }
            argv = [sys.executable, "-I", "-S", str(HERE / "jail.py"), json.dumps(spec)]
        pipe, inherited = subprocess.PIPE, [lifeline] if hasattr(os, "fork") else []
        process = self._process = subprocess.Popen(
            argv, stdin=pipe, stdout=pipe, stderr=pipe, cwd=cwd, env=env, pass_fds=inherited, start_new_session=True
        )
        os.close(lifeline)
        self._cleanup.enter_context(process)
        self._cleanup.callback(os.close, holder)
        if not inherited:
            self._cleanup.callback(process.kill)
        lines = self._lines = SimpleQueue[bytes]()

        def listen() -> None:
            with contextlib.suppress(ValueError):  # The pipe was closed on this side.
                while process.stdout and (line := process.stdout.readline(2**26)):
                    lines.put(line)
            lines.put(b"")

        Thread(target=listen, daemon=True).start()

    def _kinds(self) -> list[str]:
        if not (self.allowances.sandbox and KINDS):
            return [] if self.allowances.sandbox else ["none"]
        # A user namespace knows one user and one group, and cannot lay writes over anyone else's files.
        return [kind for kind in KINDS if kind != "namespaces" or self.project.all_own]

    def start(self) -> None:
        if self._process:
            return
        reasons = []
        for kind in self._kinds():
            self._launch(kind)
            settings = {"view": str(self.view), "tests": TEST_FILE.pattern, "stale": self.project.touched}
            self.send(withheld=exposure.withheld(self.allowances), **settings)
            if (line := self._next_line(math.inf)) is not None:
                self.hello = json.loads(line) | {"kind": kind}
                return
            assert self._process and self._process.stderr
            reasons.append(self._process.stderr.read().decode(errors="replace").strip().rpartition("\n")[2])
            self.close()
        raise UserError(
            f"Tests cannot be run in a sandbox here ({'; '.join(reasons) or 'this system has none'}): "
            "pass --no-sandbox to run code that nobody has read without one."
        )

    def send(self, **message: Any) -> None:
        self.start()
        assert self._process and self._process.stdin
        with contextlib.suppress(BrokenPipeError):  # The next `receive` reports it.
            self._process.stdin.write(json.dumps(message).encode() + b"\n")
            self._process.stdin.flush()

    def _next_line(self, patience: float) -> bytes | None:
        deadline = time.monotonic() + patience
        try:
            while time.monotonic() < deadline:
                self.clock.check()
                with contextlib.suppress(Empty):
                    line = self._lines.get(timeout=0.05)
                    return line if line.endswith(b"\n") else None
        except Stopped:
            self.close()
            raise
        return None

    def receive(self, patience: float) -> Message | None:
        """The worker's next message. If it has died or keeps silent, it is ended and the answer is None."""
        if (line := self._next_line(patience)) is None:
            self.close()
            return None
        message: Message = json.loads(line)
        if "broken" in message:
            self.close()
            raise UserError(f"The test worker failed: {message['broken']}")
        return message

    def ask(self, **message: Any) -> Message:
        """For requests that run none of the project's code, and so always get an answer."""
        self.send(**message)
        if (reply := self.receive(math.inf)) is None:
            raise UserError("The test worker stopped unexpectedly: run the command again.")
        return reply

    def _differences(self, files: Mapping[str, bytes]) -> dict[str, bytes | None]:
        """What to write for the view to hold `files`, and the project's own content everywhere else."""

        def on_disk(name: str) -> bytes | None:
            return path.read_bytes() if (path := self.project.root / name).is_file() else None

        wanted = {name: on_disk(name) for name in self._written.keys() - files.keys()}
        wanted |= {**self.project.overlay, **files}

        def shown(name: str, data: bytes | None) -> bool:
            if name in self._written:
                return self._written[name] == data
            return not (self.project.root / name).is_file() if data is None else on_disk(name) == data

        return {name: data for name, data in wanted.items() if not shown(name, data)}

    def shows(self, files: Mapping[str, bytes]) -> bool:
        return not self._differences(files)

    def show(self, files: Mapping[str, bytes]) -> None:
        self.start()
        # Written even where the disk agrees, so that an edit during the run cannot change what is tested.
        wanted = {name: data for name, data in files.items() if name not in self._written} | self._differences(files)
        if wanted:
            texts = {name: None if data is None else data.decode("latin-1") for name, data in wanted.items()}
            self.ask(op="write", files=texts)
        self._written = {**self.project.overlay, **files}

    @property
    def running(self) -> bool:
        return self._process is not None

    def close(self) -> None:
        self._process, self._written, self.in_session = None, {}, False
        with contextlib.suppress(BrokenPipeError):
            self._cleanup.close()
