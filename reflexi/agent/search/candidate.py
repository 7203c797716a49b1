"""A guess that is worth a test, as edits of its file."""

from __future__ import annotations

from dataclasses import dataclass, replace

from reflexi.agent.code.focus import Focus
from reflexi.agent.code.source import Edit
from reflexi.agent.search.guess import Guess, Origin
from reflexi.agent.search.vetting import Vetter
from reflexi.agent.testing.runner import Change


@dataclass(frozen=True)
class Candidate:
    focus: Focus
    edits: tuple[Edit, ...]
    origin: Origin
    cost: float = 0.0

    @classmethod
    def vetted(cls, focus: Focus, vetter: Vetter, guess: Guess) -> Candidate | None:
        """The guess as edits of the file, if it is new and worth a test."""
        edits = focus.edits(guess.lines)
        good = edits and vetter.is_new(edits) and vetter.acceptable(edits)
        return cls(focus, edits, guess.origin, guess.cost) if good else None

    @property
    def change(self) -> Change:
        return Change.of(self.focus.source, self.focus.unit, self.edits)

    @property
    def lines(self) -> list[str]:
        return self.focus.shown_after(self.edits).split("\n")[:-1]

    @property
    def in_view(self) -> bool:
        """False for an added import or a stub's body, which lie outside what the model is shown."""
        return self.origin not in ("import", "draft")

    def instead(self, lines: list[str]) -> Candidate | None:
        return replace(self, edits=edits) if self.in_view and (edits := self.focus.edits(lines)) else None

    @property
    def summary(self) -> str:
        added = " ".join(line.strip() for edit in self.edits for line in edit.lines)
        return f"{self.edits[0].start + 1}: {added or 'delete ' + self.focus.source.lines[self.edits[0].start].strip()}"
