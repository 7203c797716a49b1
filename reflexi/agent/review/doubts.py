"""The model's own disagreement with a function: versions that it finds far likelier than what is written."""

from __future__ import annotations

import time
from collections.abc import Iterator
from typing import TYPE_CHECKING

from reflexi.agent.choosing.ranking import lost, naturalness, size
from reflexi.agent.code.focus import Focus
from reflexi.agent.models.trajectory import Trajectory
from reflexi.agent.search.candidate import Candidate
from reflexi.agent.search.forks import ForkSearch
from reflexi.agent.search.guess import Guess
from reflexi.agent.search.vetting import Vetter
from reflexi.agent.testing import evidence
from reflexi.agent.testing.report import TestReport

if TYPE_CHECKING:
    from reflexi.agent.models.engine import Engine

SURPRISE = 3.0  # In nats: how much likelier another token must be for a fork to open there.
DECODING_SECONDS, GUESSES = 1.2, 40


class Doubts:
    def __init__(self, engine: Engine, report: TestReport, focus: Focus) -> None:
        self._engine, self._focus, self._vetter = engine, focus, Vetter(report, focus)
        self.task = evidence.task_text(focus, None)
        self._trajectory = Trajectory.begin(engine, focus.source.language.name, self.task, focus.text)
        code = self._trajectory.code
        self._reading = engine.read(self._trajectory.opening + code, len(code))

    def vetted(self, guess: Guess) -> Candidate | None:
        return Candidate.vetted(self._focus, self._vetter, guess)

    def forks(self) -> Iterator[Candidate]:
        """From the places where the model was most surprised."""
        surprises = [
            step._replace(
                choices=[(t, odds - step.logprob) for t, odds in step.choices if odds - step.logprob > SURPRISE]
            )
            for step in self._reading
        ]
        search = ForkSearch(self._engine, self._focus, self._trajectory.code, lambda _: 1)
        search.plant(len(self._trajectory.opening), surprises, surprises)
        guesses, until = list[Guess](), time.monotonic() + DECODING_SECONDS
        while search.cheapest < 0 and time.monotonic() < until:
            guesses += search.advance()
        return filter(None, map(self.vetted, sorted(guesses)[:GUESSES]))

    def confidence(self, candidate: Candidate) -> float:
        """In nats. Shorter or more familiar code is likelier, right or not, so a change's size counts against it."""
        gain = naturalness(self._engine, self._trajectory, self._reading, candidate)
        return gain - size(candidate) - 2 * lost(candidate)
