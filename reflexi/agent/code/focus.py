"""The lines that the model is shown, and the way from its version of them back to edits of the file."""

from __future__ import annotations

import re
from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import cached_property

from reflexi.agent.code.lines import LEXEME, indent, openers, shared_ends, split_comment
from reflexi.agent.code.names import variables
from reflexi.agent.code.patch import Patch
from reflexi.agent.code.source import Edit, Source
from reflexi.agent.code.spacing import respace
from reflexi.agent.code.syntax import Unit

CODE_TOKENS, CONTEXT_TOKENS = 400, 70
Version = tuple[float, Sequence[str]]
"""A cost, roughly in nats, and a new version of the lines that are shown."""
UNKNOWN = "\ufffd"
CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f]")  # Some tokenizers drop these.


@dataclass(frozen=True, eq=False)
class Focus:
    source: Source
    unit: Unit
    rows: tuple[int, ...]
    """The file's lines that are shown. Docstrings and blank lines are not, so the model need not copy them."""
    window: range
    """The lines that may change. Other rows are context."""

    @classmethod
    def around(
        cls, source: Source, unit: Unit, line: int, count: Callable[[str], int], size: int = CODE_TOKENS
    ) -> Focus | None:
        """The whole unit if it fits, else a window on `line`. None if that line alone is too long."""
        lines = source.lines
        usable = [row for row in range(unit.start, unit.stop) if lines[row].strip() and row not in unit.doc_lines]
        if not usable:
            return None
        low = high = centre = min(range(len(usable)), key=lambda index: abs(usable[index] - line))
        room = (size if unit.names else size // 2) - count(lines[usable[low]])
        if room < 0:
            return None
        for index in sorted(range(len(usable)), key=lambda index: abs(index - centre))[1:]:
            if (room := room - count(lines[usable[index]]) - 1) < 0:
                break
            low, high = min(low, index), max(high, index)
        shown = usable[low : high + 1]
        context = [row for row in openers(lines, shown[0], 0) if row not in unit.doc_lines]
        while sum(count(lines[row]) for row in context) > CONTEXT_TOKENS:
            context.pop(0)
        return cls(source, unit, (*context, *shown), range(shown[0], shown[-1] + 1))

    @cached_property
    def lines(self) -> list[str]:
        return [CONTROL.sub(UNKNOWN, self.source.lines[row].rstrip()) for row in self.rows]

    @cached_property
    def text(self) -> str:
        return "".join(line + "\n" for line in self.lines)

    @cached_property
    def variables(self) -> dict[str, list[int]]:
        return variables(self.lines, *(bisect_left(self.rows, row) for row in (self.unit.start, self.unit.body)))

    @property
    def whole(self) -> bool:
        return bool(self.unit.names) and self.window == range(self.unit.start, self.unit.stop)

    def _code(self, line: str) -> str:
        return split_comment(line, self.source.language.comment)[0]

    @cached_property
    def _old(self) -> tuple[list[int], list[str]]:
        kept = [(row, code) for row, line in zip(self.rows, self.lines, strict=True) if (code := self._code(line))]
        return [row for row, _ in kept], [code for _, code in kept]

    def edits(self, lines: Sequence[str]) -> tuple[Edit, ...]:
        """Only code can change: comments, blank lines and the spacing of unchanged lines stay as the file has them."""
        rows, old = self._old
        new = [code for line in lines if (code := self._code(line))]
        head, tail = shared_ends(old, new)
        was, now = ([(indent(c), *LEXEME.findall(c)) for c in side[head : len(side) - tail]] for side in (old, new))
        edits: list[Edit] = []
        for kind, a, b, c, d in SequenceMatcher(None, was, now, autojunk=False).get_opcodes():
            added = new[head + c : head + d]
            if kind == "insert":
                edits.append(self._insertion(head + a, added))
            elif kind != "equal":
                edits += self._replacement(rows[head + a : head + b], added)
        return (
            tuple(edits)
            if self.holds(edits) and not any(UNKNOWN in line for edit in edits for line in edit.lines)
            else ()
        )

    def _insertion(self, index: int, added: list[str]) -> Edit:
        """Above the next line's comment, and above any gap too where the new code belongs with what came before."""
        rows, lines = self._old[0], self.source.lines
        row = rows[index] if index < len(rows) else rows[-1] + 1 if rows else self.window.stop
        deeper = index < len(rows) and len(indent(added[0])) > len(indent(lines[row]))
        while row > self.window.start and row - 1 not in self.unit.doc_lines and not self._code(lines[row - 1]):
            if not (deeper or lines[row - 1].strip()) or row == 1:  # The first line may be a shebang.
                break
            row -= 1
        return Edit(row, row, tuple(added))

    def _replacement(self, rows: list[int], added: list[str]) -> list[Edit]:
        lines, marker, added = self.source.lines, self.source.language.comment, list(added)
        if len(rows) == len(added):
            added = [respace(self._code(lines[row]), line) for row, line in zip(rows, added, strict=True)]
        plain, orphans = list(added), {}
        for row in rows:
            code, trail = split_comment(lines[row], marker)
            if trail.strip():
                free = [index for index in range(len(added)) if added[index] == plain[index]]
                if free:
                    added[max(free, key=lambda i: SequenceMatcher(None, code, plain[i]).ratio())] += trail
                else:
                    orphans[row] = indent(code) + trail.strip()
        edits: list[Edit] = []
        for index, row in enumerate(rows):
            share = added[index:] if row == rows[-1] else added[index : index + 1]
            new = (*([orphans[row]] if row in orphans else []), *share)
            if edits and edits[-1].stop == row and len(rows) != len(added):
                edits[-1] = Edit(edits[-1].start, row + 1, edits[-1].lines + new)
            else:
                edits.append(Edit(row, row + 1, new))
        return edits

    def patch(self, lines: Sequence[str], origin: str, cost: float = 0, credit: float = 0) -> Patch:
        return Patch.of(self.source, self.edits(lines), origin, cost, credit)

    def holds(self, edits: Sequence[Edit]) -> bool:
        return all(self.window.start <= edit.start and edit.stop <= self.window.stop for edit in edits)

    def shown_after(self, edits: Sequence[Edit]) -> str:
        """The text that the model would be shown once `edits` were made."""
        pieces = {(row, 1): [line] for row, line in zip(self.rows, self.lines, strict=True)}
        for edit in edits:
            for row in range(edit.start, edit.stop):
                pieces.pop((row, 1), None)
            pieces[edit.start, int(edit.stop > edit.start)] = [line.rstrip() for line in edit.lines]
        return "".join(line + "\n" for key in sorted(pieces) for line in pieces[key])
