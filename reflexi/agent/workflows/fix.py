"""Mends what fails, or carries out an instruction where nothing does."""

from collections.abc import Callable, Collection, Generator, Iterator, Mapping
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from random import Random

from reflexi.agent.clock import Stopped
from reflexi.agent.code.lines import words
from reflexi.agent.code.patch import Patch, fingerprint
from reflexi.agent.code.source import Source
from reflexi.agent.errors import UserError
from reflexi.agent.events import Event, Outcome, Working
from reflexi.agent.following.intent import Intent
from reflexi.agent.loop import Loop
from reflexi.agent.models.chat import Chat, Unavailable
from reflexi.agent.models.reading import Reader
from reflexi.agent.proposers.agenda import Agenda
from reflexi.agent.proposers.proposer import Run
from reflexi.agent.proposers.strategies import Strategy
from reflexi.agent.ranking.attempts import Attempts
from reflexi.agent.ranking.choosing import Ranking
from reflexi.agent.ranking.conclusion import add_belief, conclude
from reflexi.agent.testing import evidence
from reflexi.agent.testing.discovery import commands
from reflexi.agent.testing.judge import Judge
from reflexi.agent.testing.locate import locate
from reflexi.agent.testing.report import TestReport
from reflexi.agent.testing.runner import TestRunner
from reflexi.agent.testing.veto import Veto
from reflexi.agent.workflows import complaint, follow, instruct
from reflexi.agent.workflows.linting import Linting


@dataclass
class Repair:
    """One run. Its events end with an Outcome, unless it raises UserError."""

    runner: TestRunner
    model: Chat
    strategy: Strategy
    seed: int = 0
    wish: str | None = None
    """A hint where something fails, and an instruction where nothing does."""
    base: Mapping[str, Source] = field(default_factory=dict)
    """An earlier patch to go on from."""
    rejected: Collection[bytes] = ()
    """The fingerprints of patches that the user has turned down."""
    veto: Callable[[Patch], bool] = lambda _: False
    """A further check, for patches that pass."""
    intent: Intent | None = None
    """What the user's uncommitted edits set out to do."""
    searches: bool = True
    first: TestReport | None = None

    def start(self, strategy: Strategy) -> Run:
        model, policy, rng, reader = (
            self.model,
            strategy.policy,
            Random(self.seed),
            Reader(self.model, self.runner.clock, self.wish),
        )
        attempts = Attempts(Judge(self.runner), policy, model.trace, self.wish or "", self.rejected, self.veto)
        return Run(
            self.runner, model, policy, rng, self.wish, reader, attempts, Ranking(attempts, reader, model, policy)
        )

    def events(self) -> Iterator[Event]:
        outcome, clock, tokens = Outcome("not_fixed"), self.runner.clock, self.model.tokens
        self.runner.scope, settled = replace(self.runner.scope, hint=self.wish or ""), None
        with suppress(Stopped):
            yield Working("Running the tests")
            self.first = self.runner.report(dict(self.base))
            yield evidence.checked(self.first)
            settled = self._by_intent(self.first)
        if settled:
            outcome = settled
        elif (first := self.first) and (first.failing or self.wish) and self.searches:
            with closing(own := Veto(self.runner)):
                commanded = first.collected.commands and None in commands(self.runner.scope)
                vetoes = [self.veto, *[own.forbids] * bool(commanded)]
                vetoes += [self.intent.is_undone_by] if self.intent and first.failing else []
                searching = replace(self, veto=lambda patch: any(veto(patch) for veto in vetoes))
                outcome = yield from searching._work(first, outcome, own)
        else:
            conclude(outcome, self.first, [], clock)
        yield replace(outcome, tokens=self.model.tokens - tokens, model=self.model.name, seconds=clock.elapsed)

    def _by_intent(self, first: TestReport) -> Outcome | None:
        """An instruction that names none of the changed definitions is about something else."""
        if not (intent := self.intent):
            return None
        names = {side.name for change in intent.refactorings for side in (change.old, change.new)}
        if self.wish and not (first.failing or names & words([self.wish])):
            return None
        judge = Judge(self.runner)
        found = follow.followed(intent, judge, first)
        if found and found.patch and fingerprint(found.patch) in self.rejected:
            return None
        if found and not found.offers and first.failing and self.searches and self.model.capable:
            return None  # It may be able to write what rules cannot tell.
        return found or follow.outdated_tests(intent, judge, first)

    def _work(self, first: TestReport, outcome: Outcome, own: Veto) -> Generator[Event, None, Outcome]:
        search, wish = self._search(first, outcome), "" if first.failing else self.wish or ""
        if first.findings:
            return (yield from Linting(self.runner, first, self._search, own).events())
        if complaint.is_complaint(wish):
            return (yield from complaint.answered(Judge(self.runner), first, wish, search, outcome, self.rejected))
        if wish and len(steps := instruct.steps(first, wish)) > 1 and not self.model.capable:
            return (
                yield from instruct.in_steps(
                    self.runner, first, {step: replace(self, wish=step)._search for step in steps}
                )
            )
        yield from search
        return instruct.checked(outcome, wish)

    def _search(self, first: TestReport, outcome: Outcome) -> Iterator[Event]:
        strategy = self.strategy if first.failing else instruct.STRATEGY
        run, lost = self.start(strategy), None
        agenda = Agenda(run, strategy.proposers)
        if not agenda.asks_model:
            raise UserError("That strategy needs a model in this process: choose another, or leave out --server.")
        suspects = locate(first) if first.failing else instruct.places(first, self.wish or "")
        outcome.suspects = [f"{s.source.path}:{s.top_lines[0] + 1} ({s.unit.title})" for s in suspects[:5]]
        loop = Loop(run, agenda, first)
        try:
            with suppress(Stopped):
                yield from loop.search(suspects)
        except Unavailable as error:
            lost = error
        best = yield from loop.confirmed()
        if lost and not best:
            raise lost
        outcome.tried, outcome.notes = len(run.attempts.tested), [str(lost)] * bool(lost)
        ranked = (run.ranking.passing or [best]) if best else []
        believed = best and not run.ranking.belief(best).doubts
        # Beside a patch that is believed, a doubted one is no alternative.
        ranked = [
            attempt for attempt in ranked if attempt is best or not (believed and run.ranking.belief(attempt).doubts)
        ]
        conclude(outcome, first, ranked, run.runner.clock, wished=bool(self.wish))
        if best:
            add_belief(outcome, run.ranking.belief(best))
