"""The best that a search has found so far, ready to hand over whenever it is stopped."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace

from reflexi.agent.clock import Stopped
from reflexi.agent.code.names import ASSIGNMENT
from reflexi.agent.code.patch import Patch
from reflexi.agent.code.source import Source
from reflexi.agent.code.syntax import Unit
from reflexi.agent.models import critique
from reflexi.agent.models.chat import Chat, Scorer
from reflexi.agent.models.reading import Likelihood, Reader
from reflexi.agent.policy import Policy
from reflexi.agent.ranking import doubt
from reflexi.agent.ranking.attempts import Attempt, Attempts
from reflexi.agent.ranking.examining import Examiner, unexamined
from reflexi.agent.ranking.shrinking import in_view, tidied
from reflexi.agent.ranking.signals import Facts
from reflexi.agent.testing import behaviour, evidence


class Ranking:
    def __init__(self, attempts: Attempts, reader: Reader, model: Chat, policy: Policy) -> None:
        self._attempts, self._reader, self._model, self._policy = attempts, reader, model, policy
        self._judge, self._examiner = attempts.judge, Examiner(attempts.judge, policy)
        self._finalists: dict[object, list[Attempt]] = {}
        self.likelihood: Callable[[Attempt], float | None] = self._naturalness
        self.read = reader.likelihood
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

    def score(self, attempt: Attempt) -> float:
        """A search pays for its size, since it has more ways to be lucky. A reasoned patch pays only to break ties."""
        policy, patch, (lexemes, lines) = self._policy, attempt.patch, attempt.patch.lost
        # A stray term or statement is a common slip, but a block that is lost was seldom meant to be.
        size = (patch.size + lexemes * (lines > 1)) * policy.size_cost
        cost = size / (1 + size) if patch.credit >= policy.reasoned_credit else size
        cost += policy.stranded_cost * min(attempt.facts.stranded if attempt.facts else 0, 5)
        cost += policy.earlier_edit_cost * bool(attempt.report.changed)
        return (attempt.naturalness or 0) + policy.support_weight * attempt.support + attempt.approval - cost

    def belief(self, attempt: Attempt) -> doubt.Belief:
        """One that time left unexamined is not believed."""
        if attempt.facts and self._policy.doubts:
            return doubt.belief(attempt.facts)
        confidence = doubt.belief(attempt.facts or unexamined(attempt.whole)).confidence
        return doubt.Belief(confidence, [doubt.UNEXAMINED] * self._policy.doubts)

    @property
    def likely(self) -> bool:
        """Whether a patch passes, and is believed."""
        return bool(self.winner and not (self.winner.facts and self.belief(self.winner).doubts))

    def objection(self, *, values: bool) -> str:
        """For a model's next reflection, what speaks against the best patch so far."""
        if not self.winner or self.likely:
            return ""
        _, (reason, *_), example = self.belief(self.winner)
        edits = " ".join(evidence.describe_edits(self.winner.patch))
        return f"This passes the tests, but seems wrong. {edits} {example if values and example else reason}"

    def is_rivalled(self, patch: Patch) -> bool:
        return all(place[:2] in self.rivalled for place in patch.places)

    @property
    def second_looks(self) -> float:
        """How many of the model's turns to spend on a better patch."""
        winner, policy = self.winner, self._policy
        if not (winner and policy.doubts):
            return 0
        confidence, doubts, _ = self.belief(winner)
        if doubts or winner.naturalness is None:
            return max(policy.least_looks, policy.doubted_looks if doubts else policy.unscored_looks)
        vouched = winner.patch.credit >= policy.evident_credit or self.is_rivalled(winner.patch)
        return max(policy.least_looks, not vouched and confidence < policy.sure)

    def _naturalness(self, attempt: Attempt) -> float | None:
        """A line that assigns a name that a failure missed gets the credit of one that was there before."""
        patch, policy = attempt.patch, self._policy
        if patch.credit >= policy.evident_credit:
            return patch.credit
        assigned = {match[1] for _, edit in patch.edits for match in map(ASSIGNMENT.match, edit.lines) if match}
        credit = patch.credit if assigned.isdisjoint(attempt.report.undefined) else policy.history_credit
        return read.gain + credit if (read := self.read(patch)) else None

    def _weigh(self, attempt: Attempt) -> float | None:
        if attempt.naturalness is None:
            attempt.naturalness = self.likelihood(attempt)
            self._model.trace("weighed", patch=attempt.whole, naturalness=attempt.naturalness)
        return attempt.naturalness

    def plausible(self, attempt: Attempt) -> bool:
        """For a patch that leaves failures, which the tests therefore cannot vouch for."""
        least = self._policy.plausible_if_silencing if attempt.silences else self._policy.plausible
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

    def examined(self, attempt: Attempt) -> Facts:
        """The model is asked about every edit since the search began, unless the patch has credit in its place."""
        facts, naturalness = attempt.facts or self._examiner.examine(attempt), self._weigh(attempt)
        asked = self._policy.doubts and attempt.patch.credit < self._policy.evident_credit
        facts = replace(facts, searched=asked or bool(attempt.report.first))
        if not (asked and naturalness is not None and (read := self.read(attempt.in_all[1]))):
            return replace(facts, likelihood=None)
        self._model.trace("read", patch=attempt.whole, likelihood=read)
        own = naturalness > read.gain and attempt.patch.origin not in ("guard", "advice")
        if own and not attempt.report.first:  # Its credit is for words that are the project's own.
            read = Likelihood(naturalness, 0)
        return replace(facts, likelihood=read)

    def lead(self, attempt: Attempt, rivals: Sequence[Attempt]) -> float | None:
        return min((self.score(attempt) - self.score(rival) for rival in rivals if rival is not attempt), default=None)

    def _chosen(self, passing: Sequence[Attempt]) -> list[Attempt]:
        """Among patches to one place."""
        finalists, policy = tidied(self._attempts, self._reader, self._policy, passing), self._policy
        for finalist in finalists:
            finalist.approval = 0
            finalist.facts = self.examined(finalist)
        voters = {finalist: finalist.facts.after for finalist in finalists if finalist.facts and finalist.facts.after}
        for voter, share in zip(voters, behaviour.support(behaviour.ballots([*voters.values()])), strict=True):
            voter.support = share
        alike: dict[Attempt, list[Attempt]] = {}
        for finalist in finalists:
            twin = next(
                (other for other in alike if behaviour.alike(*(voters.get(f, {}) for f in (finalist, other)))), None
            )
            alike.setdefault(twin or finalist, []).append(finalist)
        small = (
            max(group, key=lambda f: self.score(f) - policy.alike_size_cost * f.patch.size) for group in alike.values()
        )
        ranked = sorted(small, key=self.score, reverse=True)
        if len(ranked) > 1 and self.score(ranked[0]) - self.score(ranked[1]) < policy.close:
            with suppress(Stopped):
                self._ask_critic(ranked[:2])
        return ranked

    def rank(self, passing: Sequence[Attempt]) -> None:
        """Each against those that passed at its place, and then against all."""
        places: dict[object, list[Attempt]] = {}
        for attempt in passing:
            places.setdefault((attempt.report, *(place[:2] for place in attempt.patch.places)), []).append(attempt)
        cut_short = True
        with suppress(Stopped):
            for place, attempts in places.items():
                self._finalists[place] = self._chosen([*self._finalists.get(place, []), *attempts])
            cut_short = False
        ranked = [finalist for finalists in self._finalists.values() for finalist in finalists]
        for attempt in ranked:
            attempt.facts = attempt.facts and replace(attempt.facts, lead=self.lead(attempt, ranked))
        ranked.sort(key=lambda attempt: (bool(self.belief(attempt).doubts), -self.score(attempt)))
        late = [attempt for attempt in sorted(passing, key=lambda attempt: attempt.promise)[:1] if cut_short]
        self.passing = list(dict.fromkeys([*ranked, *late]))
        self._model.trace(
            "ranked",
            patches=[{"patch": a.whole, "score": self.score(a), **self.belief(a)._asdict()} for a in self.passing],
        )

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
