"""The model's first reading of some code: what it expected at each token. Forks and likelihoods both start there."""

from __future__ import annotations

from functools import cache
from itertools import takewhile
from typing import TYPE_CHECKING, NamedTuple

from reflexi.agent.clock import Clock
from reflexi.agent.code.focus import Focus
from reflexi.agent.code.lines import shared_ends
from reflexi.agent.code.patch import Patch, Place
from reflexi.agent.code.source import Edit, Source
from reflexi.agent.code.syntax import Unit
from reflexi.agent.models.chat import Chat, Scorer
from reflexi.agent.models.trajectory import FENCE, Trajectory
from reflexi.agent.policy import POLICY
from reflexi.agent.testing import evidence

if TYPE_CHECKING:
    from reflexi.agent.models.engine import Engine, Forced


class Likelihood(NamedTuple):
    """Of an edit, in nats, with neither the old nor the new code in view before it."""

    gain: float
    """How much likelier the model finds the result than the old code."""
    surprise: float
    """At the least likely token of the new code."""


class Reading:
    def __init__(self, engine: Engine, focus: Focus, task: str) -> None:
        self.engine, self.focus = engine, focus
        self.trajectory = Trajectory.begin(engine, focus.source.language.name, task, focus.text)
        self.code, self.opening = self.trajectory.code, self.trajectory.opening
        self.steps: list[Forced] = engine.read(self.opening + self.code, len(self.code))
        self.likelihood = cache(self._weighed)

    def _weighed(self, edits: tuple[Edit, ...]) -> Likelihood:
        old, new = self.code, self.engine.tokenize(self.focus.shown_after(edits) + FENCE)
        head, tail = shared_ends(old, new)
        cut = max(min(tail, 1), tail - POLICY.tokens_past_edit)
        now = self.engine.weigh(self.opening + new[: len(new) - cut], len(new) - cut - head)
        was = sum(step.logprob for step in self.steps[head : len(old) - cut])
        marker = self.focus.source.language.comment.encode()  # No edit is to blame for the words of a comment.
        code = takewhile(lambda pair: marker not in self.engine.spell([pair[0]]), zip(new[head:], now, strict=False))
        return Likelihood(sum(now) - was, -min((logprob for _, logprob in code), default=0))


class Reader:
    """One run's views of the code, each read at most once."""

    def __init__(self, model: Chat, clock: Clock, wish: str | None) -> None:
        self._model, self._clock, self._wish = model, clock, wish
        self._views: dict[tuple[Source, Unit], list[Focus]] = {}
        self._readings: dict[Focus, Reading] = {}
        self._begun: set[Focus] = set()

    def around(self, source: Source, unit: Unit, line: int) -> Focus | None:
        views, focus = self._views.setdefault((source, unit), []), Focus.around(source, unit, line, self._model.count)
        if focus and all(focus.rows != view.rows for view in views):
            views.append(focus)
        return next((view for view in views if focus and view.rows == focus.rows), None)

    def showing(self, place: Place) -> Focus | None:
        """A view that holds the place's edits."""
        known = (view for view in self._views.get((place.source, place.unit), []) if view.holds(place.edits))
        view = next(known, None) or self.around(place.source, place.unit, place.edits[len(place.edits) // 2].start)
        return view if view and view.holds(place.edits) else None

    def _read(self, focus: Focus, engine: Engine) -> Reading:
        if focus not in self._readings:
            self._readings[focus] = Reading(engine, focus, evidence.task_text(focus, self._wish, tested=True))
        return self._readings[focus]

    def begin(self, focus: Focus) -> None:
        """Start to read in the background."""
        if isinstance(self._model, Scorer) and focus not in self._begun:
            self._begun.add(focus)
            self._model.meanwhile(lambda engine: self._read(focus, engine))

    def read(self, focus: Focus) -> Reading:
        assert isinstance(self._model, Scorer)
        return self._read(focus, self._model.engine(self._clock))

    def likelihood(self, patch: Patch) -> Likelihood | None:
        """None where the model cannot say."""
        views = [(self.showing(place), place.edits) for place in patch.places]
        if not (isinstance(self._model, Scorer) and views and all(view for view, _ in views)):
            return None
        gains, surprises = zip(*(self.read(view).likelihood(edits) for view, edits in views if view), strict=True)
        return Likelihood(sum(gains), max(surprises))
