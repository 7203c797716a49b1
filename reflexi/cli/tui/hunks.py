"""Splits a patch into hunks, and builds the files that only some of them would make."""

import io
from collections.abc import Collection

from unidiff.patch import Hunk, PatchSet

from reflexi.agent.code.patch import Changes, FileChange, diff, split_lines
from reflexi.agent.code.source import Source


def hunks(patch: Changes) -> list[tuple[str, Hunk]]:
    found = []
    for path, change in sorted(patch.items()):
        text = diff({"file": change}).decode(Source.decode(path, change.before).encoding.removesuffix("-sig"))
        found += [(path, hunk) for file in PatchSet(io.StringIO(text, newline="\n")) for hunk in file]
    return found


def without(patch: Changes, dropped: Collection[int]) -> Changes:
    """`dropped` are indexes into `hunks(patch)`."""
    lines = {path: split_lines(change.after) for path, change in patch.items()}
    for index, (path, hunk) in reversed(list(enumerate(hunks(patch)))):
        if index in dropped:
            old = split_lines(patch[path].before)[hunk.source_start - 1 :][: hunk.source_length]
            lines[path][hunk.target_start - 1 : hunk.target_start - 1 + hunk.target_length] = old
    changes = {path: FileChange(patch[path].before, b"".join(after)) for path, after in lines.items()}
    return {path: change for path, change in changes.items() if change.before != change.after}
