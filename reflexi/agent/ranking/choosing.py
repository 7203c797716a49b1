"""The best that a search has found so far, ready to hand over whenever it is stopped."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from random import Random

from reflexi.agent.clock import Stopped
from reflexi.agent.code.names import ASSIGNMENT
from reflexi.agent.code.patch import Patch
from reflexi.agent.code.source import Source
from reflexi.agent.code.syntax import Unit
from reflexi.agent.models import critique
from reflexi.agent.models.chat import Chat, Scorer
from reflexi.agent.models.reading import Reader
from reflexi.agent.policy import Policy
from reflexi.agent.ranking import doubt
from reflexi.agent.ranking.attempts import Attempt, Attempts
from reflexi.agent.ranking.shrinking import in_view, tidied
from reflexi.agent.testing import evidence

Likelihood = Callable[[Attempt], float | None]


class Ranking:
    def __init__(self, attempts: Attempts, reader: Reader, model: Chat, policy: Policy, rng: Random) -> None:
        self._attempts, self._reader, self._model, self._policy, self._rng = attempts, reader, model, policy, rng
        self._judge, self._score = attempts.judge, partial(doubt.score, policy)
        self._finalists: dict[object, list[Attempt]] = {}
        self.likelihood: Likelihood = self._naturalness
        self.rivalled: set[tuple[Source, Unit]] = set()
        """Where the model has had a turn."""
        self.passing: list[Attempt] = []
        """The best first. Those after it each behave differently, as far as that could be seen."""
        self.partial: list[Attempt] = []

    def enter(self, attempt: Attempt, failed_at_first: int) -> None:
        if attempt.passes and not self.passing:
            self.passing = [attempt]
        elif attempt.verdict.helps and 0 < attempt.remaining < failed_at_first:
            self.partial.append(attempt)

    @property
    def winner(self) -> Attempt | None:
        return next(iter(self.passing), None)

    @property
    def likely(self) -> bool:
        """Whether a patch passes, and the model does not find it far less likely than the bug."""
        return bool(self.winner and (self.winner.naturalness or 0) > self._policy.unlikely)

    def is_rivalled(self, patch: Patch) -> bool:
        return all(place[:2] in self.rivalled for place in patch.places)

    @property
    def second_looks(self) -> float:
        winner = self.winner
        return doubt.second_looks(self._policy, winner, rivalled=self.is_rivalled(winner.patch)) if winner else 0

    def _naturalness(self, attempt: Attempt) -> float | None:
        """A line that assigns a name that a failure missed gets the credit of one that was there before."""
        patch, policy = attempt.patch, self._policy
        if patch.credit >= policy.evident_credit:
            return patch.credit
        assigned = {match[1] for _, edit in patch.edits for match in map(ASSIGNMENT.match, edit.lines) if match}
        credit = patch.credit if assigned.isdisjoint(attempt.report.undefined) else policy.history_credit
        return None if (gain := self._reader.naturalness(patch)) is None else gain + credit

    def _weigh(self, attempt: Attempt) -> float | None:
        if attempt.naturalness is None:
            attempt.naturalness = self.likelihood(attempt)
            self._model.trace("weighed", patch=attempt.whole, naturalness=attempt.naturalness)
        return attempt.naturalness

    def plausible(self, attempt: Attempt) -> bool:
        """For a patch that leaves failures, which the tests therefore cannot vouch for."""
        least = self._policy.plausible_if_silencing if doubt.silences(attempt) else self._policy.plausible
        return (naturalness := self._weigh(attempt)) is not None and naturalness > least

    def _ask_critic(self, rivals: Sequence[Attempt]) -> None:
        views = [in_view(self._reader, self._policy, rival.patch) for rival in rivals]
        if isinstance(self._model, Scorer) and all(views):
            with self._model.critic(self._judge.clock) as critic:
                first, second = (
                    critique.leaning(
                        critic,
                        evidence.task_text(view, None),
                        view.source.language.name,
                        "\n".join([*lines, ""]),
                        self._judge.clock,
                    )
                    for view, lines in filter(None, views)
                )
            rivals[0].approval, rivals[1].approval = (first - second) / 2, (second - first) / 2

    def _chosen(self, passing: Sequence[Attempt]) -> list[Attempt]:
        """Among patches to one place."""
        finalists, policy = tidied(self._attempts, self._reader, self._policy, passing), self._policy
        for finalist in finalists:
            finalist.approval = 0
            if not finalist.calls:
                doubt.watch(self._judge, finalist)
        doubt.hold_vote(self._judge, finalists, self._rng)
        alike: dict[object, list[Attempt]] = {}
        for finalist in finalists:
            self._weigh(finalist)
            alike.setdefault(tuple(finalist.answers) or finalist, []).append(finalist)
        small = (
            max(group, key=lambda f: self._score(f) - policy.alike_size_cost * f.patch.size) for group in alike.values()
        )
        ranked = sorted(small, key=self._score, reverse=True)
        if len(ranked) > 1 and self._score(ranked[0]) - self._score(ranked[1]) < policy.close:
            with suppress(Stopped):
                self._ask_critic(ranked[:2])
        return ranked

    def rank(self, passing: Sequence[Attempt]) -> None:
        """Each against those that passed at its place, and then against all."""
        places: dict[object, list[Attempt]] = {}
        for attempt in passing:
            places.setdefault((attempt.report, *(place[:2] for place in attempt.patch.places)), []).append(attempt)
        with suppress(Stopped):
            for place, attempts in places.items():
                self._finalists[place] = self._chosen([*self._finalists.get(place, []), *attempts])
        ranked = [finalist for finalists in self._finalists.values() for finalist in finalists]
        self.passing = sorted(ranked, key=self._score, reverse=True) or sorted(passing, key=lambda a: a.promise)[:1]
        self._model.trace("ranked", patches=[{"patch": a.whole, "score": self._score(a)} for a in self.passing])

    def best_partial(self) -> Attempt | None:
        """Many edits mend a check or two by luck, so one is offered only if it reads well or time is up."""
        ranked = sorted(self.partial, key=lambda attempt: (attempt.remaining, attempt.promise))
        for number, attempt in enumerate(ranked[: self._policy.partials_read]):
            try:
                if attempt.results is not None or self.plausible(attempt):
                    return attempt
            except Stopped:
                return None if number else attempt
        return None

    def withdraw(self) -> list[Attempt]:
        """Those that pass, which no longer stand until one is confirmed."""
        passing, self.passing, self._finalists = self.passing, [], {}
        return passing
