"""Saved runs, and the only code that writes to a user's files: apply and undo."""

import base64
import hashlib
import json
import os
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from time import time_ns
from typing import Literal

from filelock import FileLock

from reflexi.agent.checks.results import Counts
from reflexi.agent.code.patch import FileChange, Patch
from reflexi.agent.errors import UserError
from reflexi.agent.events import Outcome, Status
from reflexi.agent.storage.home import data_folder, replace, stage

VERSION = 1
KEPT = 50


@dataclass
class Run:
    """A proposal. It holds whole files, so that the bytes written are the bytes that were tested."""

    status: Status
    edits: str
    files: dict[str, list[str]]
    """Each file before and after, in base64."""
    applied: bool = False
    staged: bool = False
    """Whether it was made for the staged files, from which the work tree may differ."""
    counts: list[list[int]] = field(default_factory=list)
    """Tests passed and failed, before and after."""
    name: str = field(default_factory=lambda: f"{time_ns()}.json")
    version: int = VERSION

    @property
    def patch(self) -> Patch:
        return {path: FileChange(*map(base64.b64decode, sides)) for path, sides in self.files.items()}

    @property
    def time(self) -> float:
        return int(self.name.removesuffix(".json")) / 1e9

    @property
    def outcome(self) -> Outcome:
        before, after, *_ = [*(Counts(*side) for side in self.counts), None, None]
        return Outcome(self.status, self.patch, self.edits, before=before, after=after)


class Store:
    def __init__(self, root: Path) -> None:
        self._root = root
        self._folder = data_folder("runs") / hashlib.sha256(os.fsencode(root)).hexdigest()[:24]
        self._folder.mkdir(mode=0o700, exist_ok=True)
        self._lock = FileLock(self._folder / "lock", mode=0o600)

    def _write(self, run: Run) -> None:
        replace(self._folder / run.name, json.dumps(asdict(run)).encode())

    def save(self, outcome: Outcome, *, staged: bool = False) -> Run:
        files = {path: [base64.b64encode(side).decode() for side in change] for path, change in outcome.patch.items()}
        counts = [list(side) for side in (outcome.before, outcome.after) if side]
        run = Run(outcome.status, outcome.edits, files, staged=staged, counts=counts)
        with self._lock:
            self._write(run)
            for old in sorted(self._folder.glob("*.json"))[:-KEPT]:
                old.unlink()
        return run

    def runs(self) -> list[Run]:
        """Newest first."""
        found = []
        for path in sorted(self._folder.glob("*.json"), reverse=True):
            try:
                fields = json.loads(path.read_bytes())
                if fields["version"] > VERSION:
                    raise UserError(f"{path} was saved by a newer reflexi: upgrade to use it.")
                found.append(Run(**fields))
            except (ValueError, KeyError, TypeError) as error:
                raise UserError(f"The saved run {path} is damaged: delete it.") from error
        return found

    def _move(self, wanted: Mapping[str, FileChange], since: str) -> None:
        """Take each file from `before` to `after`. One already there is left, so a killed move can finish."""
        staged: dict[Path, Path] = {}
        try:
            for name, (before, after) in wanted.items():
                path = self._root / name
                now = path.read_bytes() if path.is_file() and not path.is_symlink() else None
                if now not in (before, after):
                    raise UserError(f"{name} has changed since {since}, so nothing was written.")
                if not os.access(path, os.W_OK):
                    raise UserError(f"{name} is read-only, so nothing was written.")
                if now != after:
                    staged[path] = stage(path, after)
            for path, temporary in staged.items():
                temporary.replace(path)
        except OSError as error:
            raise UserError(f"Could not write {', '.join(wanted)}: {error.strerror}.") from error
        finally:
            for temporary in staged.values():
                temporary.unlink(missing_ok=True)

    def latest(self) -> Run:
        if not (runs := self.runs()):
            raise UserError("There is no proposal for this work tree: run reflexi fix first.")
        return runs[0]

    def holds(self, run: Run, side: Literal["before", "after"]) -> bool:
        paths = {self._root / name: getattr(change, side) for name, change in run.patch.items()}
        return all(path.is_file() and path.read_bytes() == data for path, data in paths.items())

    def apply(self, run: Run | None = None) -> Run:
        with self._lock:
            run = run or self.latest()
            if self.holds(run, "after"):
                raise UserError("That patch is already applied.")
            # Recorded first: whenever a file may be new, its undo record exists.
            was, run.applied = run.applied, True
            self._write(run)
            try:
                self._move(run.patch, "the patch was made")
            except UserError:
                run.applied = was
                self._write(run)
                raise
        return run

    def undo(self) -> Run:
        with self._lock:
            if not (run := next((run for run in self.runs() if run.applied), None)):
                raise UserError("There is nothing to undo in this work tree.")
            self._move({path: FileChange(*change[::-1]) for path, change in run.patch.items()}, "the patch was applied")
            run.applied = False
            self._write(run)
        return run
