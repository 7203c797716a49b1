"""The agent's loop: reflect, correct, test, doubt. It yields events, and never prints or asks."""

import math
from collections.abc import Generator, Iterator, Sequence

from reflexi.agent.code.patch import Patch
from reflexi.agent.events import Event, Suspected, Tried, Working
from reflexi.agent.proposers.agenda import Agenda
from reflexi.agent.proposers.proposer import Proposer, Run, Steps
from reflexi.agent.ranking.attempts import Attempt
from reflexi.agent.ranking.conclusion import confirm, seconds_to_confirm
from reflexi.agent.testing.locate import Suspect, locate
from reflexi.agent.testing.report import TestReport


class Loop:
    def __init__(self, run: Run, agenda: Agenda, first: TestReport) -> None:
        self._run, self._agenda, self._first = run, agenda, first
        self._ranking, self._clock, self._policy = run.ranking, run.runner.clock, run.policy
        self._confirming = seconds_to_confirm(first, self._clock.limit)
        self._tokens, self._built_on = run.model.tokens, set[Attempt]()

    def search(self, suspects: Sequence[Suspect]) -> Iterator[Event]:
        """Until a patch is confirmed, nothing is left to try, or the clock raises Stopped."""
        ranking, looks = self._ranking, 0
        self._agenda.add(self._first, suspects, 1)
        while proposer := self._agenda.next():
            weight = self._agenda.priority(proposer) / proposer.worth()
            yield Suspected.of(proposer.site.focus, proposer.site.suspect.top_lines)
            yield from self._turn(proposer, proposer.propose())  # Reflect, correct and test.
            proposer.turns += 1
            ranking.rivalled |= {proposer.site.place} if proposer.needs else set()
            if not ranking.winner:
                self._build_on(proposer, weight)
                continue
            looks += bool(proposer.needs)
            if ranking.second_looks and looks <= ranking.second_looks:  # Doubt: look for a better one.
                continue
            for reviewer in [other for other in self._agenda.at(ranking.winner) if other.thorough]:
                yield from self._turn(reviewer, reviewer.review())
            if not (best := (yield from self.confirmed())):
                continue
            if not best.remaining:
                return
            self._go_on_from(best, weight)  # The whole suite has shown failures that the first run did not reach.

    def _turn(self, proposer: Proposer, steps: Steps) -> Iterator[Event]:
        """Test what is proposed, until a little after a first pass, and rank what passes."""
        run, passing, enough = self._run, list[Attempt](), math.inf
        run.attempts.judge.patience = 1 + proposer.turns / 2
        run.model.trace("turn", proposer=type(proposer).__name__, site=proposer.site.focus.unit.title)
        try:
            self._hold_back()
            for step in steps:
                if isinstance(step, Patch) and (attempt := (yield from self._test(proposer, step))):
                    if not passing:
                        run.runner.prepare(fresh=True)
                        enough = run.effort + proposer.further(attempt)
                    passing.append(attempt)
                elif isinstance(step, Event):
                    yield step
                if run.effort >= enough:
                    break
        finally:
            self._clock.reserve = self._confirming
            if passing:
                self._ranking.rank(passing)
        self._clock.check()

    def _test(self, proposer: Proposer, patch: Patch) -> Generator[Event, None, Attempt | None]:
        """Its attempt, if it passes, and is new or has gained credit."""
        attempts, report = self._run.attempts, proposer.site.report
        if not (attempt := attempts.test(report, patch, by_model=bool(proposer.needs))):
            known = attempts.find(report, patch) if patch.credit else None
            return known if known and known.passes and known.naturalness is None else None
        if not attempt.objection:
            self._ranking.enter(attempt, len(self._first.failing))
            self._hold_back()
            yield Tried(
                len(attempts.tested), patch.summary, attempt.verdict.kind, self._run.model.tokens - self._tokens
            )
        return attempt if attempt.passes else None

    def _hold_back(self) -> None:
        """Time to choose is kept only once there is something to choose from."""
        choosing = min(self._policy.choosing_seconds, self._clock.limit / 10)
        self._clock.reserve = self._confirming + choosing * (
            1 if self._ranking.winner else 2 * bool(self._ranking.partial)
        )

    def _build_on(self, proposer: Proposer, weight: float) -> None:
        """Make the most helpful patch at a site the next answer. One may help by luck, so the model goes first."""
        site, policy = proposer.site, self._policy
        own = (a for a in self._run.attempts.tested if a.report is site.report and a not in self._built_on)
        helpful = [a for a in own if a.verdict.helps and (a.patch.credit or a.patch.places[0][:2] == site.place)]
        if not (proposer.thorough and helpful):
            return
        self._built_on.update(helpful)
        best = min(
            helpful,
            key=lambda a: (-a.verdict.mended, -a.verdict.progress, a.patch.size + a.patch.cost / 2 - a.patch.credit),
        )
        if best.verdict.mended:
            self._go_on_from(best, weight * (policy.after_silencing if best.silences else policy.after_mending))
        else:
            self._go_on_from(
                best,
                weight * (policy.after_plausible_step if self._ranking.plausible(best) else policy.after_lucky_step),
            )

    def _go_on_from(self, attempt: Attempt, weight: float) -> None:
        changed = {source.path: source for source in attempt.whole.sources}
        report = self._run.runner.report(changed, self._first if attempt.results else attempt.report)
        if report.failing:
            self._agenda.add(report, locate(report), weight)
        elif attempt not in self._ranking.partial:
            self._ranking.partial.append(attempt)

    def confirmed(self) -> Generator[Event, None, Attempt | None]:
        """The best patch that a fresh process bears out. It stays the ranking's best, whole or partial."""
        ranking, first = self._ranking, self._first
        self._clock.reserve = self._confirming
        candidates = ranking.withdraw() or list(filter(None, [ranking.best_partial()]))
        ranking.partial = [attempt for attempt in ranking.partial if attempt not in candidates]
        self._clock.reserve = 0
        for index, attempt in enumerate(candidates):
            if attempt.results is None and not self._clock.cancelled.is_set():
                yield Working("Confirming in a fresh process")
                if not confirm(self._run.attempts.judge, first, attempt) or attempt.remaining >= max(
                    1, len(first.failing)
                ):
                    continue
            if attempt.remaining:
                ranking.partial.append(attempt)
            else:
                ranking.passing = candidates[index:]
            return attempt
        return None
