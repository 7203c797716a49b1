"""One place under suspicion, and the search for its correction, which can pause and resume."""

from __future__ import annotations

import heapq
import math
import time
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from itertools import count
from random import Random
from typing import TYPE_CHECKING, Literal

from reflexi.agent.code.focus import Focus
from reflexi.agent.code.functions import is_stub
from reflexi.agent.code.lines import indent
from reflexi.agent.models import cause
from reflexi.agent.models.trajectory import CAUSE, EVIDENCE_TOKENS, TASK_TOKENS, Trajectory, answering_once, clip
from reflexi.agent.models.writing import sentence
from reflexi.agent.search import borrowing, neighbours, rules, slips
from reflexi.agent.search.candidate import Candidate
from reflexi.agent.search.forks import ForkSearch
from reflexi.agent.search.guess import Guess
from reflexi.agent.search.rewrites import departure, redrafts, rewrite
from reflexi.agent.search.vetting import Vetter
from reflexi.agent.strategy import Strategy
from reflexi.agent.testing import evidence
from reflexi.agent.testing.locate import Suspect, earlier_versions
from reflexi.agent.testing.report import TestReport

if TYPE_CHECKING:
    from reflexi.agent.models.engine import Engine, Forced

OVERRUN = 4.0  # Seconds past its turn, for each round, in which a rewrite may still finish.
SHORT_CODE, LONG_CODE = 60, 200  # In tokens. Short code has few forks worth trying, and long code rewrites slowly.
SKIMMED_COST = 9.5
TESTED_AHEAD = 3.0  # Testing a guess is cheaper than decoding one, so guesses this much costlier still go first.


class Lead:
    def __init__(
        self,
        load: Callable[[], Engine],
        report: TestReport,
        suspect: Suspect,
        focus: Focus,
        strategy: Strategy,
        wish: str | None,
    ) -> None:
        """`load` is called only once the model is needed, which a skim is not."""
        self._load, self._strategy = load, strategy
        self.report, self.suspect, self.focus = report, suspect, focus
        self.task, self._brief = evidence.task_text(focus, wish), evidence.task_text(focus, wish, tested=True)
        self.vetter = Vetter(report, focus)
        self.first_reading: list[Forced] = []
        self.rounds = 0
        self.stub = is_stub(focus.source, focus.unit, needed=True)
        self.skimmed = self.glanced = self.stub or not strategy.skims
        self.forking = False
        """Whether the cache still holds the trunk that the forks grow from."""
        self._until = 0.0
        self._reflection: list[int] = []
        self._cause = ""
        self._pending: list[Guess] = list(rules.deletions(focus, self._suspicion)) if strategy.forks else []
        self._pending += self._by_rule() if strategy.skims else []
        heapq.heapify(self._pending)
        self._spent = {"decoding": 0.0, "testing": 0.0}

    @property
    def engine(self) -> Engine:
        return self._load()

    def _begin(self, engine: Engine) -> Trajectory:
        return Trajectory.begin(engine, self.focus.source.language.name, self._brief, self.focus.text)

    @cached_property
    def trajectory(self) -> Trajectory:
        return self._begin(self.engine)

    @cached_property
    def forks(self) -> ForkSearch:
        return ForkSearch(self.engine, self.focus, self.trajectory.code, self._suspicion)

    def _suspicion(self, row: int) -> float:
        """A line that did not run is suspect if the one above did, since the missing code may belong there."""
        lines, rows = self.suspect.lines, self.focus.rows
        above = rows[max(0, rows.index(row) - 1)]
        return 0.08 + max(lines.get(row, 0), 0.7 * lines.get(above, 0)) / max(lines.values())

    def _by_rule(self) -> Iterator[Guess]:
        focus, report = self.focus, self.report
        yield from slips.undone(focus, self._suspicion, report.messages)
        misspelt = ((wrong, right.rpartition("/")[2].removeprefix("$")) for wrong, right in report.misspelt.items())
        yield from slips.renamed(focus, [*misspelt, *((wrong, right) for _, wrong, right in report.misnamed)])
        yield from borrowing.from_file(focus, self._suspicion, report.undefined)
        for earlier in earlier_versions(report.scope.project, focus.source.path):
            yield from borrowing.from_history(focus, earlier)

    @property
    def stage(self) -> Literal["skim", "glance", "correct"]:
        """What the next turn here does. The two quick stages come once, before any reflection."""
        return "skim" if not self.skimmed else "glance" if not self.glanced else "correct"

    @property
    def unskimmed(self) -> bool:
        """Whether any candidate is left that a skim would try."""
        return self._strategy.skims and bool(self._pending) and self._pending[0].cost < SKIMMED_COST

    def skim(self, seconds: float) -> Iterator[Candidate | None]:
        """Candidates that need no model, the likeliest first."""
        self.skimmed, until = True, time.monotonic() + seconds
        yield from self._imports()
        while self.unskimmed and time.monotonic() < until:
            yield self.vetted(heapq.heappop(self._pending))

    def _imports(self) -> Iterator[Candidate]:
        found = rules.missing_imports(self.report, self.focus.source)
        return (Candidate(self.focus, edits, "import") for edits in found if self.vetter.is_new(edits))

    def read(self, spare: Engine | None = None) -> None:
        """Go on with the first reading, which a `spare` engine may have begun in the background."""
        engine, trajectory = (spare, self._begin(spare)) if spare else (self.engine, self.trajectory)
        if unread := len(trajectory.code) - len(self.first_reading):
            for step in engine.reading(trajectory.opening + trajectory.code, unread):
                self.first_reading.append(step)

    def glance(self, batches: int) -> Iterator[Candidate | None]:
        """The likeliest forks off the first answer, which need neither a reflection nor a second reading."""
        self.glanced = True
        self.read()
        if self.engine.forkable:
            opening, code = self.trajectory.opening, self.trajectory.code
            self.engine.plant(opening + code)
            forks = ForkSearch(self.engine, self.focus, code, self._suspicion)
            forks.plant(len(opening), self.first_reading, self.first_reading)
            yield from self._forked(forks, batches)

    @property
    def failure(self) -> str:
        """What fails here, in words for the model. Each round shows another failure, the shortest first."""
        texts = evidence.failures_at(self.report, self.focus)
        return texts[self.rounds % len(texts)]

    def reflect(self, rng: Random, passing: Candidate | None = None) -> Iterator[str]:
        """Show the model a failure, and yield its guess at the cause as it grows.

        The first is about the line that a `passing` edit changes, or else the line most in doubt. Later ones are free.
        """
        self.read()
        self._reflection = self.trajectory.reflecting(self.failure, CAUSE * self._strategy.reflects)
        begun = expected = ""
        if passing and passing.in_view and passing.focus is self.focus:
            begun, expected = cause.parts(self.focus, passing.edits[0])
        elif not self.rounds:
            begun, _ = cause.parts(self.focus, self.forks.most_doubted(self.first_reading))
        if self._strategy.reflects:
            for text in sentence(self.engine, self._reflection, 0.8 * bool(self.rounds), rng, begun, expected):
                self._cause = text
                yield text

    @property
    def named(self) -> list[Guess]:
        """The change that the latest reflection names."""
        return [Guess(0, tuple(lines), "reflection") for lines in cause.implied(self.focus, self._cause)]

    def favour(self, passing: Candidate, seconds: float) -> None:
        """Keep forking for a while longer, near a candidate that passed."""
        if self.forking:
            self.forks.favour(passing.edits[0].start)
        self._until = max(self._until, time.monotonic() + seconds)

    def unseen(self, parent: Candidate, versions: Iterable[list[str]]) -> Iterator[Candidate]:
        """Those of a candidate's neighbours that are new and worth a test."""
        guesses = (Guess(parent.cost, tuple(lines), parent.origin) for lines in versions)
        return filter(None, map(self.vetted, guesses if parent.in_view else ()))

    def follow_up(self, helpful: Candidate) -> None:
        """A candidate helped but was not enough: try the same substitution elsewhere next."""
        for lines in neighbours.repeated(self.focus, helpful.lines) if helpful.in_view else ():
            heapq.heappush(self._pending, Guess(helpful.cost - 1, tuple(lines), helpful.origin))

    def vetted(self, guess: Guess) -> Candidate | None:
        return Candidate.vetted(self.focus, self.vetter, guess)

    def _forked(self, forks: ForkSearch, batches: float = math.inf) -> Iterator[Candidate | None]:
        """Decodes and tests by turns. Slow tests get only the best guesses, and never all the time."""
        spent = self._spent
        while self._pending or forks.cheapest < math.inf:
            start, best = time.monotonic(), self._pending[0].cost if self._pending else math.inf
            allowed = spent["testing"] < (3 if best <= forks.cheapest else 0.6) * spent["decoding"]
            if forks.cheapest == math.inf or (allowed and best <= forks.cheapest + TESTED_AHEAD):
                yield self.vetted(heapq.heappop(self._pending))
                spent["testing"] += time.monotonic() - start
            elif (batches := batches - 1) < 0:
                return
            else:
                for guess in forks.advance():
                    heapq.heappush(self._pending, guess)
                spent["decoding"] += time.monotonic() - start
                yield None

    @property
    def _signature(self) -> str:
        """The shown lines that a rewrite keeps."""
        focus = self.focus
        return "\n".join(focus.lines[: sum(row < max(focus.unit.body, focus.window.start) for row in focus.rows)])

    def _redrafted(self, rng: Random) -> Iterator[Candidate | None]:
        """New bodies, written with the old one out of sight."""
        task = f"{self.task}\n\nFor now, {clip(self.engine, self.failure, EVIDENCE_TOKENS)}"
        prompt = answering_once(self.engine, clip(self.engine, task, 2 * TASK_TOKENS), self.trajectory.language)
        margin = indent(self.focus.source.lines[self.focus.unit.start])
        for lines in redrafts(self.engine, prompt, self._signature, margin, len(self.trajectory.code), rng):
            yield self.vetted(Guess(0, tuple(lines), "rewrite"))

    def _rewritten(self, prompt: list[int], reading: list[Forced], rng: Random) -> Iterator[Candidate | None]:
        """Rewrites of the corrected answer."""
        engine, trajectory, signature = self.engine, self.trajectory, len(self._signature.encode()) + 1
        start = next(at for at in count() if len(engine.spell(trajectory.code[: at + 1])) >= signature)
        for attempt in count():
            temperature = 0.7 * bool(attempt or self.rounds > 2)
            if not (begun := departure(reading, trajectory.code, start, temperature, rng)):
                return
            for lines in rewrite(engine, prompt, begun, trajectory.code, temperature, rng):
                yield self.vetted(Guess(0, tuple(lines), "rewrite")) if lines else None
                if time.monotonic() > self._until + OVERRUN * self.rounds:
                    return
            if time.monotonic() > self._until:
                return

    def correct(
        self, seconds: float, rng: Random, *, rewrites: bool = True, doubted: Candidate | None = None
    ) -> Iterator[Candidate | None]:
        """Candidates under the latest reflection, for about `seconds`. None marks time passing with nothing to test.

        There are none if the reflection names the very patch that is `doubted`, unless a reflection made it.
        """
        code, forks = self.trajectory.code, self._strategy.forks and self.engine.forkable
        self.rounds += 1
        seconds *= max(0.4, min(1, len(code) / SHORT_CODE))
        yield from self._imports() if self.rounds == 1 else ()
        for guess in self.named:
            named = doubted and doubted.focus is self.focus and doubted.edits == self.focus.edits(guess.lines)
            if doubted and named and doubted.origin != "reflection":
                return
            yield self.vetted(guess)
        prompt = self.trajectory.correcting(self._reflection)
        second = self.engine.read(prompt + code, len(code))
        self._until = time.monotonic() + seconds
        self.forking = forks
        if self.forking:
            # Where the blend has failed twice, the fix may need what only the failure tells.
            if afresh := self.rounds > 1 and self.rounds % 2:
                self.forks.start_afresh()
            self.forks.plant(len(prompt), second if afresh else self.first_reading, second)
            for name in self.report.undefined:
                self.forks.bind(name)
            for _, attribute in self.report.unset if self.focus.unit.names[-1:] == ("__init__",) else ():
                self.forks.set_attribute(attribute)
            for candidate in self._forked(self.forks):
                yield candidate
                if time.monotonic() > self._until - seconds * (0.1 if self.rounds == 1 else 0.3):
                    break
        self.forking = False
        if forks and not rewrites:
            return
        if self.focus.whole and self.rounds % 2 == 0 and len(code) < LONG_CODE:
            yield from self._redrafted(rng)
        elif self.rounds > 1 or len(code) < LONG_CODE or not forks:
            yield from self._rewritten(prompt, second, rng)
