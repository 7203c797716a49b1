"""The agent: evidence, locate, reflect, correct, verify, choose, propose."""

import math
import time
from collections.abc import Callable, Collection, Generator, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from random import Random

from reflexi.agent.choosing.proposal import Proposal, conclude, confirm, seconds_to_confirm
from reflexi.agent.choosing.ranking import plausible, silences, size
from reflexi.agent.choosing.standings import Standings
from reflexi.agent.clock import Clock, Stopped
from reflexi.agent.code.source import Source
from reflexi.agent.events import Event, Outcome, Reflected, Suspected, Tried, Working
from reflexi.agent.models.cause import readable
from reflexi.agent.models.loader import Loader
from reflexi.agent.search.agenda import Agenda
from reflexi.agent.search.candidate import Candidate
from reflexi.agent.search.drafting import drafted
from reflexi.agent.search.instruction import Instruction, place_for
from reflexi.agent.search.lead import Lead
from reflexi.agent.strategy import Strategy
from reflexi.agent.testing import evidence
from reflexi.agent.testing.judge import Judge, Verdict
from reflexi.agent.testing.report import TestReport
from reflexi.agent.testing.runner import Change, TestRunner

FIRST_TURN, TURN_GROWTH = 6.0, 1.5
SKIM = 1.5
GLANCE, BRIEF_GLANCE = 11, 5  # Batches.
FURTHER, LOOK_FURTHER = 0.35, 1.2  # Seconds after a first pass, in a quick turn and in a full one.
CHOOSING = 2.0
VERSIONS_COMPARED = 4

Helpful = list[tuple[Candidate, Verdict]]


@dataclass
class Repair:
    """One run. Its events end with an Outcome, unless it raises UserError."""

    runner: TestRunner
    loader: Loader
    strategy: Strategy
    seed: int = 0
    wish: str | None = None
    """A hint where something fails, and an instruction where nothing does."""
    base: Mapping[str, Source] = field(default_factory=dict)
    """An earlier patch to go on from."""
    rejected: Collection[bytes] = ()
    """Versions of files that the user has turned down."""
    veto: Callable[[Change], bool] = lambda _: False
    """A further check, for candidates that pass."""

    def __post_init__(self) -> None:
        self._judge, self._clock, self._rng = Judge(self.runner), self.runner.clock, Random(self.seed)
        self._outcome = Outcome("not_fixed", model=self.loader.name)
        self._standings = Standings(self._judge, self.loader, self._rng, self.rejected)
        self._tokens_before = self.loader.tokens
        self.first: TestReport | None = None
        self._confirming = self._choosing = 0.0

    def events(self) -> Iterator[Event]:
        first, standings = None, self._standings
        try:
            yield Working("Running the tests")
            self.runner.scope = replace(self.runner.scope, hint=self.wish or "")
            first = self.first = self.runner.report(dict(self.base))
            yield evidence.checked(first)
            if first.failing or self.wish:
                self._confirming = seconds_to_confirm(first, self._clock.limit)
                self._choosing = min(CHOOSING, self._clock.limit / 10)
                self._clock.reserve = self._confirming + self._choosing
                yield from self._search(first) if first.failing else self._carry_out(first, self.wish or "")
        except Stopped:
            pass
        self._clock.reserve = self._confirming
        standings.settle()
        if first and standings.best and standings.best.results is None and not self._clock.cancelled.is_set():
            yield from self._confirm(first)
        self._outcome.tokens = self.loader.tokens - self._tokens_before
        yield conclude(self._outcome, first, standings.best, self._clock, wished=bool(self.wish))

    def _load(self) -> Iterator[Event]:
        if self.loader.state:
            yield Working("Loading the model")
            self.loader.engine(self._clock)
            yield Working("Reflecting")

    def _hold_back(self) -> None:
        """Time to choose is kept only once there is something to choose from."""
        best = self._standings.best
        self._clock.reserve = self._confirming + self._choosing * (1 + bool(best.remaining) if best else 0)

    def _search(self, first: TestReport) -> Iterator[Event]:
        agenda, standings = Agenda(self.loader, self._clock, self.strategy, self.wish), self._standings
        suspects = agenda.add(first, 1)
        self._outcome.suspects = [f"{s.source.path}:{s.top_lines[0] + 1} ({s.unit.title})" for s in suspects[:5]]
        looks, kept = 0, dict[Lead, Helpful]()
        while lead := standings.unrivalled or agenda.next():
            helpful, stage = kept.pop(lead, []), lead.stage
            self._hold_back()
            with suppress(Stopped):
                yield from self._turn(first, lead, helpful)
            self._clock.reserve = self._confirming
            passing = [candidate for candidate, verdict in helpful if verdict.kind == "passes"]
            yield from self._choose(lead, passing)
            self._hold_back()
            self._clock.check()
            if stage != "correct" and not passing:  # An edit may help by luck, so the model gets a full turn first.
                kept[lead] = helpful
                if stage == "glance":
                    agenda.skim_again()
            elif helpful and not standings.ranked:
                self._build_on(lead, helpful, agenda)
            if standings.best and not standings.best.remaining:
                if standings.second_looks and looks + (stage != "skim") <= standings.second_looks:
                    looks += stage != "skim"
                    if not standings.likely:
                        agenda.skim_again()
                    continue
                with suppress(Stopped):
                    yield from self._reflect_on_winner()
                if (yield from self._confirm(first)):
                    return
                if standings.best:  # The whole suite has shown failures that the first run did not reach.
                    agenda.add(self.runner.report(standings.best.changed, first), agenda.current)

    def _turn(self, first: TestReport, lead: Lead, helpful: Helpful) -> Iterator[Event]:
        """Reflect, correct and verify at one place, for a while. What helps is added to `helpful`."""
        yield Suspected.of(lead.focus, lead.suspect.top_lines)
        self._judge.patience, enough = 1 + lead.rounds / 2, math.inf
        candidates: Iterator[Candidate | Event | None]
        # A patch in hand that is only a little doubtful is worth only a short look for a better one.
        stage, brief, leading = lead.stage, self._standings.likely, self._standings.leading
        if stage == "skim":
            candidates = lead.skim(SKIM * (2 if self._standings.ranked else 1))
        elif stage == "glance":
            yield from self._load()
            candidates = lead.glance(BRIEF_GLANCE if brief else GLANCE)
        elif lead.stub or self.strategy.method:
            yield from self._load()
            candidates = drafted(lead, self.strategy.method, self.runner, self.loader, self._rng)
        else:
            yield from self._load()
            yield from _streamed(lead.reflect(self._rng, leading if brief and not lead.rounds else None))
            seconds = FIRST_TURN * (0.7 if brief else TURN_GROWTH**lead.rounds)
            candidates = lead.correct(seconds, self._rng, rewrites=not brief, doubted=leading)
        for candidate in candidates:
            if isinstance(candidate, Event):
                yield candidate
            elif candidate and (verdict := (yield from self._verify(lead.report, candidate))).helps:
                helpful.append((candidate, verdict))
                self._standings.enter(lead, candidate, verdict, len(first.failing))
                self._hold_back()
                if verdict.kind != "passes":
                    lead.follow_up(candidate)
                elif enough == math.inf:
                    self.runner.prepare(fresh=True)
                    further = _looking_further(candidate, self._clock) * lead.forking if stage == "correct" else FURTHER
                    lead.favour(candidate, further + FIRST_TURN)
                    enough = time.monotonic() + further
            if time.monotonic() >= enough and not self.loader.state:  # Until the weights are in, tests are free.
                return

    def _verify(self, report: TestReport, candidate: Candidate) -> Generator[Event, None, Verdict]:
        change = candidate.change
        refused = self.rejected and change.sources[0].data in self.rejected
        verdict = Verdict("fails") if refused else self._judge.trial(report, change)
        if verdict.kind == "passes" and self.veto(Change(change.sources) if report.changed else change):
            verdict = Verdict("breaks")
        self._outcome.tried += 1
        self._outcome.tokens = self.loader.tokens - self._tokens_before
        yield Tried(self._outcome.tried, candidate.summary, verdict.kind, self._outcome.tokens)
        return verdict

    def _choose(self, lead: Lead, passing: list[Candidate]) -> Iterator[Event]:
        if passing:
            yield Working("Choosing among the patches that pass")
            finalists = self._standings.shortlist(lead, passing)
            yield from self._load()
            self._standings.rank(lead, finalists)

    def _reflect_on_winner(self) -> Iterator[Event]:
        """Where a patch passed before any reflection, the model may yet name a better change to its line."""
        if (winner := self._standings.winner) and not (lead := winner[0]).rounds:
            yield from _streamed(lead.reflect(self._rng, self._standings.leading))
            passing = []
            for candidate in filter(None, map(lead.vetted, lead.named)):
                if (yield from self._verify(lead.report, candidate)).kind == "passes":
                    passing.append(candidate)
            yield from self._choose(lead, passing)

    def _build_on(self, lead: Lead, helpful: Helpful, agenda: Agenda) -> None:
        """Make the most helpful candidate the next round's answer."""
        helpful = sorted(helpful, key=lambda pair: size(pair[0]) + pair[0].cost / 2)
        candidate, verdict = max(helpful, key=lambda pair: (pair[1].mended, pair[1].progress))
        proposal = Proposal.of(lead.report, candidate, 0)
        report = self.runner.report(proposal.changed, lead.report)
        if report.failing:
            agenda.add(report, agenda.current * _prospect(lead, candidate, verdict.mended))
        else:
            self._standings.best = proposal

    def _confirm(self, first: TestReport) -> Generator[Event, None, bool]:
        """Keep the best patch, or else an alternative, if a fresh process bears it out. True if all is mended."""
        yield Working("Confirming in a fresh process")
        self._clock.reserve, proposals = 0, self._standings.withdraw()
        for index, proposal in enumerate(proposals):
            confirmed = confirm(self._judge, first, proposal)
            if confirmed and confirmed.remaining < max(1, len(first.failing)):
                self._standings.best = replace(confirmed, alternatives=proposals[index + 1 :])
                return not confirmed.remaining
        return False

    def _carry_out(self, first: TestReport, wish: str) -> Iterator[Event]:
        """Reflect, rewrite and verify, for an instruction that no test checks."""
        yield from self._load()
        if not (focus := place_for(engine := self.loader.engine(self._clock), first, wish)):
            return
        instruction, harmless = Instruction(engine, first, focus, wish), list[Candidate]()
        yield Suspected.of(focus, [])
        yield from _streamed(instruction.reflect(self._rng))
        for candidate in instruction.correct(self._rng):
            if candidate and (yield from self._verify(first, candidate)).kind == "passes":
                harmless.append(candidate)
                self._standings.best = Proposal.of(first, harmless[0], 0)
            if len(harmless) >= VERSIONS_COMPARED or (harmless and self._clock.elapsed > self._clock.left / 2):
                break
        if len(harmless) > 1:
            yield Working("Choosing among the patches that break nothing")
            harmless.sort(key=instruction.fit, reverse=True)
        if harmless:
            best, *others = (Proposal.of(first, candidate, 0) for candidate in harmless)
            self._standings.best = replace(best, alternatives=others)


def _prospect(lead: Lead, helpful: Candidate, mended: int) -> float:
    """The weight of a search from `helpful`, beside its parent's. Many edits get one assertion further by luck."""
    if not mended:
        return 0.6 if plausible(lead, helpful, mended) else 0.1
    return 0.4 if silences(lead, helpful, mended) else 1.5


def _looking_further(passing: Candidate, clock: Clock) -> float:
    """Seconds. Forks come likeliest first, so there is less to find after one that the model thought likely."""
    return (LOOK_FURTHER + clock.elapsed / 10) * min(1, max(0.4, passing.cost / 6))


def _streamed(reflection: Iterator[str]) -> Iterator[Event]:
    text = ""
    for text in reflection:
        yield Reflected(text, done=False)
    yield Reflected(readable(text), done=True)
