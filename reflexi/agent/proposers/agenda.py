"""Spreads the turns over the suspects of the user's code, and of each better version found on the way."""

from collections.abc import Iterator, Sequence

from reflexi.agent.proposers.drafts import Stubs
from reflexi.agent.proposers.proposer import Proposer, Run, Site
from reflexi.agent.ranking.attempts import Attempt
from reflexi.agent.testing.locate import Suspect
from reflexi.agent.testing.report import TestReport


class Agenda:
    def __init__(self, run: Run, kinds: Sequence[type[Proposer]]) -> None:
        self._run, self._policy = run, run.policy
        self._kinds = [kind for kind in kinds if isinstance(run.model, kind.needs or object)]
        self._left_out = len(self._kinds) < len(kinds)
        self._proposers: dict[object, Proposer] = {}

    @property
    def asks_model(self) -> bool:
        """False if the strategy's only ways with code that is not a stub need more than this model can give."""
        return not self._left_out or any(kind.needs and kind is not Stubs for kind in self._kinds)

    def _sites(self, report: TestReport, suspect: Suspect, share: float) -> Iterator[Site]:
        lines, scores = suspect.top_lines, suspect.lines
        for window in range(self._policy.windows):
            best = [line for line in lines if scores[line] >= 0.99 * scores[lines[0]]]
            # Among equally suspect lines, centre on the thickest cluster.
            centre = max(best[:80], key=lambda line: sum(scores[n] ** 2 for n in lines if abs(n - line) <= 12))
            if focus := self._run.reader.around(suspect.source, suspect.unit, centre):
                strength = (scores[centre] / max(scores.values())) ** 3
                yield Site(report, suspect, focus, share * strength * self._policy.window_decay**window)
            if not (lines := [line for line in lines if line != centre and not (focus and line in focus.window)]):
                return

    def add(self, report: TestReport, suspects: Sequence[Suspect], weight: float) -> None:
        for rank, suspect in enumerate(suspects[: self._policy.suspects]):
            share = weight * (suspect.score / suspects[0].score) ** 2 * self._policy.rank_decay**rank
            for site, kind in ((site, kind) for site in self._sites(report, suspect, share) for kind in self._kinds):
                if (key := (kind, kind.covers(site))) not in self._proposers:
                    self._proposers[key] = kind(self._run, site)

    def priority(self, proposer: Proposer) -> float:
        return float(proposer.site.weight * proposer.worth() / (1 + proposer.turns) ** self._policy.turn_decay)

    def at(self, attempt: Attempt) -> list[Proposer]:
        """Those whose view holds all of a patch."""
        places = attempt.patch.places
        own = (proposer for proposer in self._proposers.values() if proposer.site.report is attempt.report)
        return [
            p for p in own if all(source is p.site.focus.source and p.site.focus.holds(e) for source, _, e in places)
        ]

    def next(self) -> Proposer | None:
        """A patch that is only a little doubtful first has to hold its own against the model at its place."""
        ranking, ready = self._run.ranking, [proposer for proposer in self._proposers.values() if proposer.worth()]
        if ranking.winner and ranking.likely and not ranking.is_rivalled(ranking.winner.patch):
            ready = [proposer for proposer in self.at(ranking.winner) if proposer.needs and proposer.worth()] or ready
        best = max(ready, key=self.priority, default=None)
        asking = max((proposer for proposer in ready if proposer.needs), key=self.priority, default=None)
        if best and asking and not best.needs and asking.site.suspect is best.site.suspect:
            self._run.reader.begin(asking.site.focus)  # The model's next turn will be here.
        return best
