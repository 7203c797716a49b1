"""Saved runs, and the only code that writes to a user's files: apply and undo.

A run is a JSON file that never changes. While it is applied, an undo record beside it holds the time of that. Undoing
only deletes the record, so it needs no free disk.
"""

from __future__ import annotations

import base64
import hashlib
import json
import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from time import time_ns
from typing import Any, Literal

from filelock import FileLock

from reflexi.agent.code.patch import Changes, FileChange
from reflexi.agent.errors import UserError
from reflexi.agent.events import Counts, Outcome, Status
from reflexi.agent.project.home import data_folder, replace, stage

VERSION = 2
KEPT = 50


def _digest(files: Mapping[str, list[str]]) -> str:
    return hashlib.sha256(json.dumps(files, sort_keys=True).encode()).hexdigest()


def _encoded(patch: Changes) -> dict[str, list[str]]:
    return {path: [base64.b64encode(side).decode() for side in change] for path, change in patch.items()}


def _decoded(files: Mapping[str, list[str]]) -> Changes:
    return {path: FileChange(*(base64.b64decode(s, validate=True) for s in sides)) for path, sides in files.items()}


@dataclass
class Run:
    """A proposal. It holds whole files, so that the bytes written are the bytes that were tested."""

    status: Status
    edits: str
    files: dict[str, list[str]]
    """Each file before and after, in base64."""
    applied: int = 0
    """When, in nanoseconds, from its undo record."""
    staged: bool = False
    """Whether it was made for the staged files, from which the work tree may differ."""
    counts: list[list[int]] = field(default_factory=list)
    """Tests passed and failed, before and after."""
    doubts: list[str] = field(default_factory=list)
    tests: dict[str, list[str]] = field(default_factory=dict)
    """Like `files`, for the edits to tests that are offered apart."""
    name: str = field(default_factory=lambda: f"{time_ns()}.json")

    @property
    def patch(self) -> Changes:
        return _decoded(self.files)

    @property
    def time(self) -> float:
        return int(self.name.removesuffix(".json")) / 1e9

    @property
    def outcome(self) -> Outcome:
        before, after, *_ = [*(Counts(*side) for side in self.counts), None, None]
        return Outcome(
            self.status,
            self.patch,
            self.edits,
            doubts=self.doubts,
            test_patch=_decoded(self.tests),
            before=before,
            after=after,
        )


class Store:
    def __init__(self, root: Path) -> None:
        self._root = root
        self._folder = data_folder("runs") / hashlib.sha256(os.fsencode(root)).hexdigest()[:24]
        self._folder.mkdir(mode=0o700, exist_ok=True)
        self._lock = FileLock(self._folder / "lock", mode=0o600)

    def _beside(self, run: Run, kind: Literal["applied", "outdated"]) -> Path:
        return (self._folder / run.name).with_suffix(f".{kind}")

    def _write(self, run: Run) -> None:
        fields = {key: value for key, value in asdict(run).items() if key != "applied"}
        replace(
            self._folder / run.name,
            json.dumps({"version": VERSION, "digest": _digest(run.files | run.tests), **fields}).encode(),
        )

    def save(self, outcome: Outcome, *, staged: bool = False) -> Run:
        files, tests = _encoded(outcome.patch), _encoded(outcome.test_patch)
        counts = [list(side) for side in (outcome.before, outcome.after) if side]
        run = Run(
            outcome.status, outcome.edits, files, staged=staged, counts=counts, doubts=outcome.doubts, tests=tests
        )
        with self._lock:
            self._write(run)
            undoable = {path.stem for path in sorted(self._folder.glob("*.applied"), key=os.path.getmtime)[-KEPT:]}
            for old in (old for old in sorted(self._folder.glob("*.json"))[:-KEPT] if old.stem not in undoable):
                for path in self._folder.glob(f"{old.stem}.*"):
                    path.unlink()
        return run

    def with_tests(self, run: Run) -> Run:
        """The same proposal, with its edits to tests in the patch."""
        if not run.tests:
            raise UserError("This proposal has no edits to tests.")
        outcome = run.outcome
        outcome.patch, outcome.test_patch = {**outcome.patch, **outcome.test_patch}, {}
        return self.save(outcome, staged=run.staged)

    def outdate(self) -> None:
        """A run has ended with no patch, so the one before it is no longer the latest word."""
        for path in sorted(self._folder.glob("*.json"))[-1:]:
            path.with_suffix(".outdated").touch(0o600)

    def _from_version_1(self, path: Path, fields: dict[str, Any]) -> Run:
        """It had no digest, and was rewritten with a flag when applied."""
        run = Run(**fields)
        run.applied *= path.stat().st_mtime_ns
        if any(before.endswith(b"\n") > after.endswith(b"\n") for before, after in run.patch.values()):
            raise ValueError("a patch keeps a file's last line end")
        return run

    def _read(self, path: Path) -> Run:
        try:
            fields = json.loads(path.read_bytes())
            if (version := fields.pop("version")) > VERSION:
                raise UserError(f"{path} was saved by a newer reflexi: upgrade to use it.")
            if version > 1 and fields.pop("digest") != _digest(fields["files"] | fields.get("tests", {})):
                raise ValueError("its content has changed")
            run = Run(**fields) if version > 1 else self._from_version_1(path, fields)
            if (record := self._beside(run, "applied")).exists():
                run.applied = int(record.read_text())
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise UserError(f"The saved run {path} is damaged: delete it.") from error
        return run

    def runs(self) -> list[Run]:
        """Newest first."""
        return [self._read(path) for path in sorted(self._folder.glob("*.json"), reverse=True)]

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
        if self._beside(runs[0], "outdated").exists():
            raise UserError("The latest run proposed nothing. An earlier patch can be reopened with /runs in the app.")
        return runs[0]

    def holds(self, run: Run, *sides: Literal["before", "after"]) -> bool:
        """Whether each file is as one of the sides has it."""
        paths = {self._root / name: [getattr(change, side) for side in sides] for name, change in run.patch.items()}
        return all(path.is_file() and path.read_bytes() in data for path, data in paths.items())

    def apply(self, run: Run | None = None) -> Run:
        with self._lock:
            run = run or self.latest()
            if not run.files:
                raise UserError("This proposal edits only tests: reflexi apply --tests takes it.")
            if self.holds(run, "after"):
                raise UserError("That patch is already applied.")
            # Recorded first: whenever a file may be new, its undo record exists.
            record = self._beside(run, "applied")
            was = record.read_bytes() if record.exists() else None
            replace(record, b"%d" % (now := time_ns()))
            try:
                self._move(run.patch, "the patch was made")
            except UserError:
                replace(record, was) if was else record.unlink()
                raise
        run.applied = now
        return run

    def undo(self) -> Run:
        with self._lock:
            if not (applied := [run for run in self.runs() if run.applied]):
                raise UserError("There is nothing to undo in this work tree.")
            run = max(applied, key=lambda run: run.applied)
            self._move({path: FileChange(*change[::-1]) for path, change in run.patch.items()}, "the patch was applied")
            self._beside(run, "applied").unlink(missing_ok=True)
            with suppress(OSError):  # The files are back, even if the disk has no room to say so.
                if self._read(self._folder / run.name).applied:  # By version 1's flag.
                    self._write(run)
        run.applied = 0
        return run
