"""A change to some files, as bytes before and after, and as a diff that `git apply` takes."""

import os
import re
from collections.abc import Iterator, Mapping
from difflib import SequenceMatcher, diff_bytes, unified_diff
from typing import NamedTuple

from reflexi.agent.code.source import Edit, Source


class FileChange(NamedTuple):
    before: bytes
    after: bytes


Patch = Mapping[str, FileChange]


def split_lines(data: bytes) -> list[bytes]:
    """As git splits them: at line feeds alone."""
    return re.findall(rb"[^\n]*\n|[^\n]+", data)


def _header_name(side: str, path: str) -> bytes:
    name = os.fsencode(f"{side}/{path}")
    if re.search(rb'[\x00-\x1f"\\\x7f]', name):
        return b'"' + re.sub(rb'[\x00-\x1f"\\\x7f]', lambda match: b"\\%03o" % match[0][0], name) + b'"'
    return name + b"\t" * (b" " in name)


def _file_diff(path: str, change: FileChange) -> Iterator[bytes]:
    before, after = map(split_lines, change)
    for line in diff_bytes(unified_diff, before, after, _header_name("a", path), _header_name("b", path)):
        yield line if line.endswith(b"\n") else line + b"\n\\ No newline at end of file\n"


def diff(patch: Patch) -> bytes:
    return b"".join(line for path in sorted(patch) for line in _file_diff(path, patch[path]))


def edits_between(before: Source, after: Source) -> list[Edit]:
    steps = SequenceMatcher(None, before.lines, after.lines).get_opcodes()
    return [Edit(a, b, after.lines[c:d]) for kind, a, b, c, d in steps if kind != "equal"]


def sources_of(patch: Patch) -> dict[str, Source]:
    return {path: Source.decode(path, change.after) for path, change in patch.items()}


def rebased(change: FileChange, current: Source) -> Source | None:
    """The same edits made to `current`. None unless it still has the lines that they touch, and one on each side."""
    before, after = (Source.decode(current.path, data) for data in change)
    blocks, edits = SequenceMatcher(None, before.lines, current.lines).get_matching_blocks(), []
    for edit in edits_between(before, after):
        start, stop = max(0, edit.start - 1), min(len(before.lines), edit.stop + 1)
        shifts = [b - a for a, b, size in blocks if a <= start and stop <= a + size]
        if not shifts:
            return None
        edits.append(Edit(edit.start + shifts[0], edit.stop + shifts[0], edit.lines))
    return current.edited(*edits)
