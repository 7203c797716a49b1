"""Proposers that read a small model's doubts: forks off its first answer, and corrections under its reflection."""

from __future__ import annotations

import heapq
import math
from collections.abc import Generator, Iterator
from functools import cached_property
from itertools import count
from typing import TYPE_CHECKING

from reflexi.agent.code.focus import Version
from reflexi.agent.code.lines import indent
from reflexi.agent.code.patch import Patch
from reflexi.agent.events import Event, Reflected
from reflexi.agent.models import cause
from reflexi.agent.models.chat import Scorer
from reflexi.agent.models.reading import Reading
from reflexi.agent.models.trajectory import CAUSE, EVIDENCE_TOKENS, TASK_TOKENS, answering_once, clip
from reflexi.agent.models.writing import sentence
from reflexi.agent.proposers.forks import ForkSearch
from reflexi.agent.proposers.proposer import Proposer, Run, Site, Steps
from reflexi.agent.proposers.rewrites import departure, redrafts, rewrite
from reflexi.agent.ranking.attempts import Attempt
from reflexi.agent.testing import evidence

if TYPE_CHECKING:
    from reflexi.agent.models.engine import Forced


class Forks(Proposer):
    """The likeliest forks off the first answer, which need neither a reflection nor a second reading."""

    needs = Scorer

    def __init__(self, run: Run, site: Site) -> None:
        super().__init__(run, site)
        self.focus = site.focus
        self._pending: list[Version] = []
        self._decoding = self._testing = 0.0

    @property
    def reading(self) -> Reading:
        return self.run.reader.read(self.focus)

    @cached_property
    def forks(self) -> ForkSearch:
        return ForkSearch(self.run.engine, self.focus, self.reading.code, self.site.suspicion)

    def worth(self) -> float:
        return 0 if self.turns else self.policy.forks_worth

    def forked(self, batches: float = math.inf) -> Iterator[Patch | None]:
        """Decodes and tests by turns. Slow tests get only the best guesses, and never all the effort."""
        forks, pending = self.forks, self._pending
        while pending or forks.cheapest < math.inf:
            start, best = self.run.effort, pending[0][0] if pending else math.inf
            allowed = self._testing < (3 if best <= forks.cheapest else 0.6) * self._decoding
            if forks.cheapest == math.inf or (allowed and best <= forks.cheapest + self.policy.tested_ahead):
                cost, lines = heapq.heappop(pending)
                yield self.focus.patch(lines, "fork", cost)
                self._testing += self.run.effort - start
            elif (batches := batches - 1) < 0:
                return
            else:
                for version in forks.advance():
                    heapq.heappush(pending, version)
                self._decoding += self.run.effort - start
                yield None

    def propose(self) -> Steps:
        reading, policy = self.reading, self.policy
        if reading.engine.forkable:
            reading.engine.plant(reading.opening + reading.code)
            self.forks.plant(len(reading.opening), reading.steps, reading.steps)
            yield from self.forked(policy.brief_fork_batches if self.run.ranking.likely else policy.fork_batches)


class Corrections(Forks):
    """Reflects on a failure, then tries the edit that the reflection names, forks under it, and rewrites."""

    thorough = True
    _forking, _until = False, 0.0

    def worth(self) -> float:
        return self.policy.correction_worth

    def further(self, passing: Attempt) -> float:
        """Forks come likeliest first, so there is less to find after one that the model thought likely."""
        if not self._forking:
            return 0
        self.forks.favour(passing.patch.edits[0][1].start)
        self._until = math.inf
        return (self.policy.further_forking + self.run.effort / 10) * min(1, max(0.4, passing.patch.cost / 6))

    @property
    def _failure(self) -> str:
        """Each turn shows another, the shortest first, and what is wrong with a doubted patch here."""
        texts = evidence.failures_at(self.site.report, self.focus)
        objection = self.run.ranking.objection(values=True) if self._leading() else ""
        return f"{texts[self.turns % len(texts)]}\n{objection}".strip()

    def _leading(self) -> Patch | None:
        winner, focus = self.run.ranking.winner, self.focus
        here = winner and all(s is focus.source and focus.holds(edits) for s, _, edits in winner.patch.places)
        return winner.patch if winner and here and winner.patch.credit < self.policy.evident_credit else None

    def _reflect(self, passing: Patch | None) -> Generator[Event, None, tuple[list[int], list[Patch]]]:
        """The first is about the line that a `passing` patch changes, or the one most in doubt. The rest are free.

        Returns the trajectory so far, and the patches that the reflection names.
        """
        reading, text, begun, expected = self.reading, "", "", ""
        tokens = reading.trajectory.reflecting(self._failure, CAUSE * self.policy.reflects)
        if passing:
            begun, expected = cause.parts(self.focus, passing.edits[0][1])
        elif not self.turns:
            begun, _ = cause.parts(self.focus, self.forks.most_doubted(reading.steps))
        if self.policy.reflects:
            self.run.model.trace("prompt", text=reading.engine.spell(tokens).decode(errors="replace"))
            for text in sentence(reading.engine, tokens, 0.8 * bool(self.turns), self.run.rng, begun, expected):
                yield Reflected(text, done=False)
            yield Reflected(cause.readable(text), done=True)
        return tokens, [self.focus.patch(lines, "reflection") for lines in cause.implied(self.focus, text)]

    def review(self) -> Steps:
        """Where a patch passed before any reflection, the model may yet name a better change to its line."""
        if not self.turns and (passing := self._leading()):
            yield from (yield from self._reflect(passing))[1]

    @property
    def _signature(self) -> str:
        """The shown lines that a rewrite keeps."""
        focus = self.focus
        return "\n".join(focus.lines[: sum(row < max(focus.unit.body, focus.window.start) for row in focus.rows)])

    def _redrafted(self) -> Iterator[Patch]:
        """New bodies, written with the old one out of sight."""
        engine, focus = self.run.engine, self.focus
        task = f"{evidence.task_text(focus, self.run.wish)}\n\nFor now, {clip(engine, self._failure, EVIDENCE_TOKENS)}"
        prompt = answering_once(clip(engine, task, 2 * TASK_TOKENS), focus.source.language.name).tokens(engine)
        margin = indent(focus.source.lines[focus.unit.start])
        for lines in redrafts(engine, prompt, self._signature, margin, len(self.reading.code), self.run.rng):
            yield focus.patch(lines, "rewrite")

    def _rewritten(self, prompt: list[int], second: list[Forced]) -> Iterator[Patch | None]:
        engine, code, signature, rng = (
            self.run.engine,
            self.reading.code,
            len(self._signature.encode()) + 1,
            self.run.rng,
        )
        start = next(at for at in count() if len(engine.spell(code[: at + 1])) >= signature)
        for attempt in count():
            temperature = self.policy.temperature * bool(attempt or self.turns > 1)
            if not (begun := departure(second, code, start, temperature, rng)):
                return
            for lines in rewrite(engine, prompt, begun, code, temperature, rng):
                yield self.focus.patch(lines, "rewrite") if lines else None
                if self.run.effort > self._until + self.policy.rewrite_overrun * (1 + self.turns):
                    return
            if self.run.effort > self._until:
                return

    def _fork(self, trunk: int, second: list[Forced], effort: float) -> Steps:
        """Where the blend of both readings has failed twice, the fix may need what only the failure tells."""
        report, afresh = self.site.report, self.turns and not self.turns % 2
        if afresh:
            self.forks.start_afresh()
        self.forks.plant(trunk, second if afresh else self.reading.steps, second)
        for name in report.undefined:
            self.forks.bind(name)
        for _, attribute in report.unset if self.focus.unit.names[-1:] == ("__init__",) else ():
            self.forks.set_attribute(attribute)
        self._forking = True
        for patch in self.forked():
            yield patch
            if self.run.effort > self._until - effort * (0.3 if self.turns else 0.1):
                break
        self._forking = False

    def propose(self) -> Steps:
        policy, brief, doubted, self._forking = self.policy, self.run.ranking.likely, self._leading(), False
        reflected, named = yield from self._reflect(doubted if brief and not self.turns else None)
        if doubted in named and doubted.origin != "reflection":  # The model agrees with it.
            return
        yield from named
        code, forks = self.reading.code, policy.forks and self.run.engine.forkable
        prompt = self.reading.trajectory.correcting(reflected)
        second = self.run.engine.read(prompt + code, len(code))
        effort = policy.correction_effort * max(0.4, min(1, len(code) / policy.short_code))
        effort *= policy.brief_share if brief else policy.turn_growth**self.turns
        self._until = self.run.effort + effort
        yield from self._fork(len(prompt), second, effort) if forks else ()
        if forks and (brief or self._until == math.inf):
            return
        if self.focus.whole and self.turns % 2 and len(code) < policy.long_code:
            yield from self._redrafted()
        elif self.turns or len(code) < policy.long_code or not forks:
            yield from self._rewritten(prompt, second)
