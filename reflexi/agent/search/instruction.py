"""Carries out an instruction where no test fails. Every harmless fork would pass, so this uses rewrites."""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Iterator
from random import Random
from typing import TYPE_CHECKING

from reflexi.agent.code.focus import Focus
from reflexi.agent.code.lines import words
from reflexi.agent.code.source import Source
from reflexi.agent.code.syntax import Unit
from reflexi.agent.models.trajectory import FENCE, Trajectory, clip
from reflexi.agent.models.writing import sentence
from reflexi.agent.search.candidate import Candidate
from reflexi.agent.search.guess import Guess
from reflexi.agent.search.rewrites import rewrite
from reflexi.agent.search.vetting import Vetter
from reflexi.agent.testing import evidence
from reflexi.agent.testing.report import TestReport

if TYPE_CHECKING:
    from reflexi.agent.models.engine import Engine

FILES = 200
DEPARTURES = 12


def _stems(text: str) -> set[str]:
    return {word.lower()[:5] for word in re.findall(r"[A-Za-z][a-z]{2,}", text)}


def place_for(engine: Engine, report: TestReport, wish: str) -> Focus | None:
    """The function that the instruction names, else the one that shares its rarest words."""
    sources = filter(None, map(report.source, dict.fromkeys([*report.changed, *report.scope.sources[:FILES]])))
    units = [(source, unit) for source in sources for unit in source.units if not unit.is_test]
    stems = [_stems("\n".join(source.lines[unit.start : unit.stop])) for source, unit in units]
    spread, wanted, named = Counter(stem for found in stems for stem in found), _stems(wish), words([wish])

    def edited_already(source: Source, unit: Unit) -> bool:
        old = report.scope.originals[source.path]
        text = source.lines[unit.start : unit.stop]
        return source is not old and all(old.lines[u.start : u.stop] != text for u in old.units)

    def score(index: int) -> float:
        source, unit = units[index]
        shared = sum(math.log(1 + len(units) / spread[stem]) for stem in stems[index] & wanted)
        title = 20 * bool(named & set(unit.names[-1:])) + 3 * len(_stems(unit.title) & wanted)
        return shared + title + 10 * edited_already(source, unit) + bool(unit.names)

    for index in sorted(range(len(units)), key=score, reverse=True):
        source, unit = units[index]
        line = max(range(unit.start, unit.stop), key=lambda row: len(_stems(source.lines[row]) & wanted))
        if focus := Focus.around(source, unit, line, lambda text: len(engine.tokenize(text))):
            return focus
    return None


class Instruction:
    def __init__(self, engine: Engine, report: TestReport, focus: Focus, wish: str) -> None:
        self.engine, self.focus, self._wish = engine, focus, clip(engine, wish, 120)
        task = evidence.task_text(focus, None)
        self._trajectory = Trajectory.begin(engine, focus.source.language.name, task, focus.text)
        self._vetter = Vetter(report, focus, wish)
        self._reflected: list[int] = []

    def reflect(self, rng: Random) -> Iterator[str]:
        facts = f"The code must be changed as follows: {self._wish}"
        self._reflected = self._trajectory.reflecting(facts, "To do that, I will")
        yield from sentence(self.engine, self._reflected, 0, rng)

    def correct(self, rng: Random) -> Iterator[Candidate | None]:
        """A greedy rewrite from each of the likeliest first changes."""
        engine, code, focus = self.engine, self._trajectory.code, self.focus
        prompt = self._trajectory.correcting(self._reflected)
        reading, copied, starts = engine.read(prompt + code, len(code)), 0.0, []
        for at, forced in enumerate(reading):
            starts += [(-copied - logprob, at, token) for token, logprob in forced.choices[:3] if token != code[at]]
            copied += forced.logprob / 2
        drop_docstring = bool(focus.unit.doc) or "docstring" not in self._wish.lower()
        for cost, at, token in sorted(starts)[:DEPARTURES]:
            for lines in rewrite(engine, prompt, [*code[:at], token], code, 0, rng, drop_docstring):
                yield Candidate.vetted(focus, self._vetter, Guess(cost, tuple(lines), "rewrite")) if lines else None

    def fit(self, candidate: Candidate) -> float:
        """How likely the model finds the instruction as a description of the change."""
        engine, focus = self.engine, self.focus
        versions = (
            f"Before:\n{FENCE}\n{focus.text}{FENCE}\nAfter:\n{FENCE}\n{focus.shown_after(candidate.edits)}{FENCE}"
        )
        prompt = engine.chat("Describe each change to code in one sentence.", versions) + engine.tokenize("Change:")
        wish = engine.tokenize(" " + self._wish)
        return sum(step.logprob for step in engine.read(prompt + wish, len(wish)))
