"""Collects the lines that run in a test's child processes."""

from __future__ import annotations

import os
import tempfile

from .child import sitecustomize


class Children:
    def __init__(self, view: str) -> None:
        self._view = view
        self._log = tempfile.NamedTemporaryFile(prefix=".reflexi-")  # noqa: SIM115  It lives as long as the process.

    def environment(self) -> dict[str, str]:
        """What makes a new Python log its lines."""
        folder, others = os.path.dirname(sitecustomize.__file__), os.environ.get("PYTHONPATH", "").split(os.pathsep)
        path = os.pathsep.join([folder, *(other for other in others if other not in ("", folder))])
        return {"PYTHONPATH": path, sitecustomize.LOG: self._log.name, sitecustomize.VIEW: self._view}

    def follow(self) -> None:
        """Called in a fork."""
        sitecustomize.follow(self._view, self._log.name)

    def lines(self) -> set[tuple[str, int]]:
        """What was logged since the last call. Line 0 says that a child has started."""
        self._log.seek(0)
        entries = [os.fsdecode(entry).partition(" ") for entry in self._log.read().splitlines()]
        self._log.truncate(0)
        return {(filename, int(line)) for line, _, filename in entries if line.isdecimal()}
