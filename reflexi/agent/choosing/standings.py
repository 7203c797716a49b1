"""The best that a search has found so far, ready to hand over whenever it is stopped."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field, replace
from random import Random

from reflexi.agent.choosing.proposal import UNLIKELY, Proposal
from reflexi.agent.choosing.ranking import Finalist, choose, plausible, promise, shortlist
from reflexi.agent.clock import Stopped
from reflexi.agent.models.loader import Loader
from reflexi.agent.search.candidate import Candidate
from reflexi.agent.search.lead import Lead
from reflexi.agent.testing.judge import Judge, Verdict

EARLIER_EDIT_COST = 8
PARTIALS_READ = 4


@dataclass
class Standings:
    judge: Judge
    loader: Loader
    rng: Random
    rejected: Collection[bytes]
    best: Proposal | None = None
    winner: tuple[Lead, Finalist] | None = None
    _finalists: dict[Lead, list[Finalist]] = field(default_factory=dict)
    _partial: list[tuple[Lead, Candidate, Verdict]] = field(default_factory=list)

    @property
    def ranked(self) -> bool:
        return bool(self._finalists)

    @property
    def second_looks(self) -> int:
        return self.winner[1].second_looks(read=self.winner[0].glanced) if self.winner else 0

    @property
    def leading(self) -> Candidate | None:
        return self.winner[1].candidate if self.winner else None

    @property
    def likely(self) -> bool:
        """Whether a patch passes, and the model does not find it far less likely than the bug."""
        return bool(self.winner and self.winner[1].naturalness > UNLIKELY)

    @property
    def unrivalled(self) -> Lead | None:
        """The place of a patch that is only a little doubtful, if no fork there has been tried against it."""
        return self.winner[0] if self.winner and self.likely and self.winner[0].stage == "glance" else None

    def enter(self, lead: Lead, candidate: Candidate, verdict: Verdict, failed_at_first: int) -> None:
        remaining = len(lead.report.failing) - verdict.mended
        if remaining < (self.best.remaining if self.best else failed_at_first):
            self.best = Proposal.of(lead.report, candidate, remaining)
        if 0 < remaining < failed_at_first:
            self._partial.append((lead, candidate, verdict))

    def shortlist(self, lead: Lead, passing: list[Candidate]) -> list[Finalist]:
        earlier = [finalist.candidate for finalist in self._finalists.get(lead, [])]
        return shortlist(self.judge, lead, earlier + passing, self.rng)

    def rank(self, lead: Lead, shortlisted: list[Finalist]) -> None:
        """Rank what passes at this place, then against what passed at others."""
        self._finalists[lead] = choose(lead, shortlisted, self.loader, self.judge.clock)
        pairs = [(lead, finalist) for lead, finalists in self._finalists.items() for finalist in finalists]
        pairs = [pair for pair in pairs if pair[1].candidate.change.sources[0].data not in self.rejected]
        pairs.sort(key=lambda pair: EARLIER_EDIT_COST * bool(pair[0].report.changed) - pair[1].score)
        if proposals := [Proposal.of(lead.report, f.candidate, 0, f.calls, f.naturalness) for lead, f in pairs]:
            self.best, self.winner = replace(proposals[0], alternatives=proposals[1:]), pairs[0]

    def settle(self) -> None:
        """Many edits mend a check or two by luck, so a partial patch is kept only if it reads well."""
        if not (self.best and self.best.remaining and self.best.results is None):
            return
        entries = [(len(lead.report.failing) - v.mended, lead, found, v) for lead, found, v in self._partial]
        entries.sort(key=lambda entry: (entry[0], promise(entry[2])))
        with suppress(Stopped):
            for remaining, lead, candidate, verdict in entries[:PARTIALS_READ]:
                if plausible(lead, candidate, verdict.mended):
                    self.best = Proposal.of(lead.report, candidate, remaining)
                    return
                self.best = None

    def withdraw(self) -> list[Proposal]:
        """The best and its alternatives, which no longer stand until one is confirmed."""
        best, self.best, self._finalists, self.winner = self.best, None, {}, None
        return [best, *best.alternatives] if best else []
