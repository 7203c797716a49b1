"""A run's events as JSON Lines: prompts, replies, patches, results and decisions.

It holds run-time values, so it is written only when asked for.
"""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

from reflexi.agent.code.patch import Patch

VERSION = 1


class Trace:
    def __init__(self, file: TextIO | None = None) -> None:
        self._file = file
        self._sources: set[str] = set()

    def __bool__(self) -> bool:
        return self._file is not None

    def _plain(self, value: object) -> object:
        """A patch is its edits to the user's files, each of which is written once, before its first use."""
        if not isinstance(value, Patch):
            return str(value)
        for source in (source for source in value.files if source.path not in self._sources):
            self._sources.add(source.path)
            self("source", path=source.path, text=source.text)
        edits = [[source.path, edit.start, edit.stop, edit.lines] for source, edit in value.edits]
        return {"edits": edits, "origin": value.origin, "cost": round(value.cost, 3), "credit": value.credit}

    def __call__(self, event: str, **fields: Any) -> None:
        if self._file:
            line = json.dumps({"event": event, **fields}, default=self._plain)
            print(line, file=self._file, flush=True)


@contextmanager
def tracing(path: Path | None, **request: Any) -> Iterator[Trace]:
    if not path:
        yield Trace()
        return
    with open(path, "w", encoding="utf-8", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        trace = Trace(file)
        trace("request", version=VERSION, **request)
        yield trace
