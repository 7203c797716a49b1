"""The agent: evidence, locate, reflect, correct, verify, choose, propose."""

import time
from collections.abc import Generator, Iterator
from random import Random

from reflexi.agent import evidence
from reflexi.agent.checks.bench import Bench
from reflexi.agent.checks.judge import Judge, Verdict
from reflexi.agent.checks.survey import Survey
from reflexi.agent.choose import Finalist, choose, observe, size
from reflexi.agent.clock import Stopped
from reflexi.agent.events import Checked, Event, Outcome, Reflected, Suspected, Tried, Working
from reflexi.agent.model.loader import Loader
from reflexi.agent.proposal import Proposal, conclude, confirm
from reflexi.agent.search.agenda import Agenda
from reflexi.agent.search.lead import Candidate, Lead, Strategy

FIRST_TURN, TURN_GROWTH = 6.0, 1.5
LOOK_FURTHER = 1.2
CHOOSING = 2.0

Helpful = list[tuple[Candidate, Verdict]]


class Repair:
    """One run. Its events end with an Outcome, unless it raises UserError."""

    def __init__(
        self, bench: Bench, loader: Loader, strategy: Strategy, seed: int = 0, wish: str | None = None
    ) -> None:
        self._judge, self._loader, self._clock = Judge(bench), loader, bench.clock
        self._strategy, self._rng, self._wish = strategy, Random(seed), wish
        self._outcome = Outcome("not_fixed", model=loader.name)
        self._best: Proposal | None = None
        self._tokens_at_start = 0

    def events(self) -> Iterator[Event]:
        first = None
        try:
            yield Working("Running the tests")
            first = self._judge.bench.survey({})
            failures = {result.id: evidence.failure_text(first, result, for_model=False) for result in first.failing}
            yield Checked(first.counts, failures)
            if first.failing:
                yield from self._search(first)
        except Stopped:
            pass
        self._clock.reserve = 0
        if first and self._best and self._best.results is None and not self._clock.cancelled.is_set():
            yield Working("Confirming in a fresh process")
            self._best = confirm(self._judge, first, self._best)
        yield conclude(self._outcome, first, self._best, self._clock)

    def _search(self, first: Survey) -> Iterator[Event]:
        clock = self._clock
        confirming = min(clock.limit / 3, 1 + 1.5 * first.seconds)
        yield Working("Loading the model")
        engine = self._loader.engine(clock)
        self._tokens_at_start = engine.usage.tokens
        agenda = Agenda(engine, self._strategy, self._wish)
        suspects = agenda.add(first, 1)
        self._outcome.suspects = [f"{s.source.path}:{s.top_lines[0] + 1} ({s.unit.title})" for s in suspects[:5]]
        while lead := agenda.next():
            clock.reserve = confirming + min(CHOOSING, clock.limit / 10)
            helpful: Helpful = []
            try:
                yield from self._turn(first, lead, helpful)
            except Stopped:
                if not helpful:
                    raise
            clock.reserve = confirming
            if helpful and (yield from self._build_on(first, lead, helpful, agenda)):
                return

    def _turn(self, first: Survey, lead: Lead, helpful: Helpful) -> Iterator[Event]:
        """Reflect, correct and verify at one place, for a while. What helps is added to `helpful`."""
        yield _suspected(lead)
        reflection = ""
        for reflection in lead.reflect(self._rng):
            yield Reflected(reflection, False)
        yield Reflected(reflection, True)
        self._judge.patience, enough = 1 + lead.rounds / 2, float("inf")
        for candidate in lead.correct(FIRST_TURN * TURN_GROWTH**lead.rounds, self._rng):
            self._outcome.tokens = lead.engine.usage.tokens - self._tokens_at_start
            if candidate:
                verdict = self._judge.trial(lead.survey, candidate.change)
                self._outcome.tried += 1
                if verdict.helps:
                    helpful.append((candidate, verdict))
                    self._keep(first, lead, candidate, verdict)
                if verdict.kind == "passes":
                    enough = min(enough, self._look_further(lead, candidate, first_pass=enough == float("inf")))
                yield Tried(self._outcome.tried, candidate.summary, verdict.kind, self._outcome.tokens)
            if time.monotonic() >= enough:
                return

    def _look_further(self, lead: Lead, candidate: Candidate, first_pass: bool) -> float:
        """When to stop after a pass: soon, unless the patch leaves code that no longer runs."""
        doubtful = observe(self._judge, lead, candidate).stranded > 1
        seconds = FIRST_TURN if doubtful else (LOOK_FURTHER + self._clock.elapsed / 10) * lead.forking
        if first_pass:
            lead.forks.favour(candidate.edits[0].start)
            lead.until = max(lead.until, time.monotonic() + seconds + FIRST_TURN)
        return time.monotonic() + seconds

    def _keep(self, first: Survey, lead: Lead, candidate: Candidate, verdict: Verdict) -> None:
        """Remember the best so far, in case the run is stopped."""
        remaining = len(lead.survey.failing) - verdict.mended
        if remaining < (self._best.remaining if self._best else len(first.failing)):
            self._best = Proposal.of(lead.survey, candidate, remaining)

    def _build_on(self, first: Survey, lead: Lead, helpful: Helpful, agenda: Agenda) -> Generator[Event, None, bool]:
        """Finish with the best passing candidate, or make the most helpful one the next round's answer."""
        if passing := [candidate for candidate, verdict in helpful if verdict.kind == "passes"]:
            yield Working("Choosing among the patches that pass")
            try:
                finalists = choose(self._judge, lead, passing, self._rng)
            except Stopped:
                finalists = [Finalist(min(passing, key=size))]
            proposals = [Proposal.of(lead.survey, finalist.candidate, 0, finalist.calls) for finalist in finalists]
        else:
            candidate, verdict = max(helpful, key=lambda pair: (pair[1].mended, pair[1].progress, -pair[0].cost))
            proposal = Proposal.of(lead.survey, candidate, 0)
            survey = self._judge.bench.survey(proposal.changed, lead.survey)
            if survey.failing:
                agenda.add(survey, agenda.current * (1.5 if verdict.mended else 0.6))
                return False
            proposals = [proposal]
        self._clock.reserve = 0
        yield Working("Confirming in a fresh process")
        for index, proposal in enumerate(proposals):
            self._best = proposal
            self._best = confirm(self._judge, first, proposal, proposals[index + 1 :])
            if self._best and not self._best.remaining:
                return True
        return False


def _suspected(lead: Lead) -> Suspected:
    focus = lead.focus
    shown = {row + 1: focus.source.lines[row] for row in focus.rows}
    suspects = [line + 1 for line in lead.suspect.top_lines if line in focus.window][:5]
    return Suspected(focus.source.path, focus.unit.title, shown, suspects, focus.whole or not focus.unit.names)
