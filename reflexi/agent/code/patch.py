"""A patch as edits, as bytes before and after, and as a diff that `git apply` takes."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from difflib import SequenceMatcher, diff_bytes, unified_diff
from functools import cached_property
from typing import NamedTuple

from reflexi.agent.code.lines import LEXEME, indent, shared_ends
from reflexi.agent.code.source import Edit, Source
from reflexi.agent.code.syntax import Unit, standalone


class FileChange(NamedTuple):
    before: bytes
    after: bytes


Changes = Mapping[str, FileChange]
"""A patch as it is shown, saved and applied."""


class Place(NamedTuple):
    """The edits that fall in one function, or between two."""

    source: Source
    unit: Unit
    edits: tuple[Edit, ...]

    @property
    def in_body(self) -> bool:
        """Whether only a function's body changes, so that it can be swapped into a running process."""
        level = len(indent(self.source.lines[self.unit.start])) if self.unit.names else -1
        inside = all(self.unit.body <= edit.start and edit.stop <= self.unit.stop for edit in self.edits)
        return level >= 0 and inside and all(len(indent(n)) > level or not n for e in self.edits for n in e.lines)

    @property
    def lines(self) -> list[str]:
        """The unit, once edited."""
        lines, start = list(self.source.lines[self.unit.start : self.unit.stop]), self.unit.start
        for edit in reversed(self.edits):
            lines[edit.start - start : edit.stop - start] = edit.lines
        return lines

    @property
    def alone(self) -> list[str]:
        """The edited unit, with what it needs around it to be parsed."""
        source, unit = self.source, self.unit
        return standalone(source.language, source.lines, unit, self.lines) if unit.names else self.lines


@dataclass(frozen=True)
class Patch:
    """Edits to any number of files. Two patches are equal if they make the same edits to the same text."""

    edits: tuple[tuple[Source, Edit], ...] = ()
    origin: str = field(default="", compare=False)
    cost: float = field(default=0, compare=False)
    """How unlikely its proposer found it, roughly in nats."""
    credit: float = field(default=0, compare=False)
    """What speaks for it besides its tests and how it reads, in nats."""

    @classmethod
    def of(cls, source: Source, edits: Iterable[Edit], origin: str = "", cost: float = 0, credit: float = 0) -> Patch:
        return cls(tuple((source, edit) for edit in edits), origin, cost, credit)

    @classmethod
    def between(cls, before: Mapping[str, Source], after: Iterable[Source], origin: str = "") -> Patch:
        return cls(tuple((before[new.path], e) for new in after for e in edits_between(before[new.path], new)), origin)

    def __bool__(self) -> bool:
        return bool(self.edits)

    def __or__(self, other: Patch) -> Patch:
        """Both, where they edit different lines of the same text."""
        edits = sorted({*self.edits, *other.edits}, key=lambda pair: (pair[0].path, pair[1].start, pair[1].stop))
        return Patch(tuple(edits), self.origin, self.cost + other.cost, min(self.credit, other.credit))

    def then(self, later: Patch) -> Patch:
        """Both, where `later` edits the result of this one."""
        before = {source.path: source for source, _ in (*later.edits, *self.edits)}
        after = {source.path: source for source in (*self.sources, *later.sources)}
        return replace(later, edits=Patch.between(before, after.values()).edits) if self else later

    @cached_property
    def files(self) -> dict[Source, list[Edit]]:
        found: dict[Source, list[Edit]] = {}
        for source, edit in self.edits:
            found.setdefault(source, []).append(edit)
        return found

    @cached_property
    def sources(self) -> tuple[Source, ...]:
        """Its files, once edited."""
        return tuple(source.edited(*edits) for source, edits in self.files.items())

    @cached_property
    def places(self) -> list[Place]:
        found: dict[tuple[Source, Unit], list[Edit]] = {}
        for source, edit in self.edits:
            # Indented lines that are added after a function belong to it.
            above = edit.start == edit.stop and edit.start and edit.lines[0][:1].isspace()
            unit = source.unit_at(edit.start - bool(above))
            if not unit or edit.stop > unit.stop:
                unit = Unit(0, len(source.lines))
            found.setdefault((source, unit), []).append(edit)
        return [Place(source, unit, tuple(edits)) for (source, unit), edits in found.items()]

    @property
    def changes(self) -> Changes:
        return {old.path: FileChange(old.data, new.data) for old, new in zip(self.files, self.sources, strict=True)}

    def _lexemes(self) -> Iterator[tuple[list[str], list[str], int]]:
        for source, edit in self.edits:
            was, now = (LEXEME.findall("\n".join(side)) for side in (source.lines[edit.start : edit.stop], edit.lines))
            yield was, now, len(edit.lines) - (edit.stop - edit.start)

    @cached_property
    def size(self) -> int:
        """Lexemes added or removed, and a little more for each whole line."""
        total = 0
        for was, now, lines in self._lexemes():
            kept = sum(block.size for block in SequenceMatcher(None, was, now, autojunk=False).get_matching_blocks())
            total += max(1, len(was) + len(now) - 2 * kept) + 2 * abs(lines)
        return total

    @property
    def lost(self) -> tuple[int, int]:
        """How many lexemes and lines shorter it makes the code. Shorter code is likelier, right or not."""
        steps = list(self._lexemes())
        return max(0, sum(len(was) - len(now) for was, now, _ in steps)), -sum(lines for _, _, lines in steps)

    @property
    def summary(self) -> str:
        source, first = self.edits[0]
        added = " ".join(line.strip() for _, edit in self.edits for line in edit.lines)
        return f"{first.start + 1}: {added or 'delete ' + ''.join(source.lines[first.start : first.stop][:1]).strip()}"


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


def diff(patch: Changes) -> bytes:
    return b"".join(line for path in sorted(patch) for line in _file_diff(path, patch[path]))


def edits_between(before: Source, after: Source) -> list[Edit]:
    head, tail = shared_ends(before.lines, after.lines)
    old, new = (side.lines[head : len(side.lines) - tail] for side in (before, after))
    steps = SequenceMatcher(None, old, new).get_opcodes()
    return [Edit(head + a, head + b, new[c:d]) for kind, a, b, c, d in steps if kind != "equal"]


def fingerprint(patch: Changes) -> bytes:
    """What a patch removes and adds. It stays the same when other lines of its files change."""
    lines = (line for line in split_lines(diff(patch)) if line[:1] in b"+-")
    return b"".join(b"".join(line.split()) + b"\n" for line in lines)


def sources_of(patch: Changes) -> dict[str, Source]:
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
