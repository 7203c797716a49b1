"""Asks a capable model: it gets the evidence, reflects, and answers with edits to any files in scope."""

import math
import re
from collections import Counter
from collections.abc import Hashable, Iterator
from dataclasses import replace
from functools import cached_property

from reflexi.agent.code.patch import Patch, diff
from reflexi.agent.code.replies import Unusable, alternatives, patch_from, without_thinking
from reflexi.agent.events import Reflected, Working
from reflexi.agent.models.chat import Chat, Full, Prompt, Reply
from reflexi.agent.proposers.brief import Brief, Piece, definitions
from reflexi.agent.proposers.proposer import Proposer, Run, Site, Steps
from reflexi.agent.ranking.attempts import Attempt
from reflexi.agent.testing.locate import Suspect, locate
from reflexi.agent.testing.relevance import linked, relevant

SYSTEM = """You make small, correct changes to code. First say in one or two sentences what is wrong and what must \
change. Then give each edit like this, quoting only the lines that change and one or two around them:

path/of/the/file
<<<<<<< SEARCH
the old lines, copied exactly
=======
the new lines
>>>>>>> REPLACE

Mend the cause. Never edit a test, or single out its input. If you must see a definition that is not shown, reply \
with the line `SHOW name` instead."""
BRIEFLY = "Give one answer, keep whatever works as it is, and stop after the edits."
SHOW = re.compile(r"(?m)^\W*SHOW:? +`?([^\W\d][\w.]*)")
HISTORY_SHARE = 0.08  # Of the prompt, for each earlier answer.
KEPT_ANSWERS, ANCHORS = 3, 2


class Reasoning(Proposer):
    needs = Chat
    thorough = True

    def __init__(self, run: Run, site: Site) -> None:
        super().__init__(run, site)
        self._history: list[str] = []
        self._asked: list[Piece] = []
        self._seen: Counter[object] = Counter()
        self._edited: set[object] = set()

    @staticmethod
    def covers(site: Site) -> Hashable:
        return site.report

    def worth(self) -> float:
        """Each turn knows why the last failed, so it loses less than a blind one."""
        return self.policy.reasoning_worth * (1 + self.turns) * (self.policy.always_reasons or self.run.model.capable)

    def further(self, passing: Attempt) -> float:
        return math.inf

    @cached_property
    def _relevant(self) -> list[Suspect]:
        report = self.site.report
        return relevant(report, locate(report) if report.failing else [self.site.suspect], self.run.wish or "")

    def _suspects(self) -> list[Suspect]:
        """The top sites come with what is linked to them. Each turn moves on to the next, and keeps what was edited."""
        policy, anchors = self.policy, self._relevant[self.turns * ANCHORS :][:ANCHORS]
        scores = {
            (s.source, s.unit): s.score * policy.seen_discount ** self._seen[s.source, s.unit] for s in self._relevant
        }
        own, top = dict(scores), max(scores.values())
        for rank, anchor in enumerate(anchors):
            weight = top * policy.rank_decay**rank
            scores[anchor.source, anchor.unit] = top + weight
            for strength, unit in linked(anchor.source, anchor.unit):
                if (key := (anchor.source, unit)) in own:
                    scores[key] = max(scores[key], weight * strength * policy.link_weight + own[key] / 4)
        return sorted(self._relevant, key=lambda s: ((s.source, s.unit) not in self._edited, -scores[s.source, s.unit]))

    def _prompt(self) -> tuple[Prompt, Brief]:
        run, report, suspects = self.run, self.site.report, self._suspects()
        room = run.model.room(self.policy, run.runner.clock) - run.model.count(SYSTEM)
        brief = Brief(report, run.model.count, room, values=not run.model.remote)
        wish = run.wish and brief.fits(f"The user says: {run.wish}", 0.3)
        tests = brief.tests() if report.failing else ""
        history = [
            brief.fits(text, 2 * HISTORY_SHARE if text is self._history[-1] else HISTORY_SHARE)
            for text in self._history[-KEPT_ANSWERS:]
        ]
        history += [brief.fits(run.ranking.objection(values=not run.model.remote), 2 * HISTORY_SHARE)]
        edits = brief.uncommitted(list(dict.fromkeys(suspect.source.path for suspect in suspects[:5])))
        code = brief.code(suspects, self._asked)
        self._seen.update((s.source, s.unit) for s in suspects if s.top_lines[0] in brief.shown.get(s.source, ()))
        top = ", ".join(suspect.unit.title for suspect in suspects[:3])
        request = (
            f"Fix the bug. The likeliest places are {top}."
            if report.failing
            else "Make the change that the user asks for."
        )
        return Prompt(
            SYSTEM, "\n\n".join(filter(None, [code, edits, tests, wish, *history, f"{request} {BRIEFLY}"]))
        ), brief

    def _why(self, attempt: Attempt, brief: Brief) -> str:
        report, against, judge = attempt.report, attempt.verdict.against, self.run.attempts.judge
        if not against:
            return f"It was refused, since {attempt.objection}." if attempt.objection else "It was not enough."
        if against.id in report.collected.tests and against.id in report.results:
            plan = judge.plan(report, [report.results[against.id]])
            against = next(iter(judge.runner.run(report, attempt.patch, plan, detail=True)), against)
        static = judge.static(report, attempt.patch)
        against = next((result for result in static if result.failure), against)
        return f"With it, this {'breaks' if attempt.verdict.kind == 'breaks' else 'fails'}: {brief.failure(against)}"

    def _take(self, reply: Reply, brief: Brief) -> Iterator[Patch]:
        report, scope = self.site.report, self.site.report.scope
        text, shown = (
            without_thinking(reply.text),
            {s: rows for s, rows in brief.shown.items() if scope.editable(s.path)},
        )
        named = (path for path in scope.sources if path in text)
        shown |= {source: [] for source in filter(None, map(report.source, named)) if source not in shown}
        paths = [*(source.path for source in shown), *report.imported, *scope.sources[:500]]
        wanted = [
            piece
            for name in SHOW.findall(text)[:4]
            for piece in list(definitions(report, name, dict.fromkeys(paths)))[:2]
        ]
        self._asked = [*wanted, *self._asked][:6]
        try:
            if not (reply.whole and any(shown.values())):
                raise Unusable("It was cut off. Be briefer.")
            patch = replace(patch_from(text, shown), origin="reasoning", credit=self.policy.reasoned_credit)
        except Unusable as problem:
            self._history += [f"An earlier answer of yours could not be used. {problem}"] * (not wanted)
            return
        self._edited = {place[:2] for place in patch.places}
        yield patch
        if (attempt := self.run.attempts.find(report, patch)) and not attempt.passes:
            lines = diff(patch.changes).decode(errors="replace").split("\n")
            tried = "\n".join(line for line in lines if line[:1] in "+-" and line[:3] not in ("+++", "---"))
            self._history.append(f"You have tried this edit, so do not repeat it:\n{tried}{self._why(attempt, brief)}")

    def propose(self) -> Steps:
        run, policy, clock = self.run, self.policy, self.run.runner.clock
        yield Working(f"Asking {run.model.name or 'the model'}")
        prompt, brief = self._prompt()
        samples = policy.samples if run.model.limits(clock)[1] >= policy.fast_reading else 1
        heat = [policy.temperature * bool(self.turns or row) for row in range(samples)]
        try:
            for reply in run.model.stream(prompt, heat, policy.reply_tokens, run.rng, clock):
                cause = " ".join(
                    re.split(r"\n\S*\n?(?:<{4}|```)|\n\n|```", without_thinking(reply.text).strip())[0].split()
                )
                yield Reflected(cause[:400], reply.done) if cause and not reply.row else None
                for text in alternatives(reply.text) if reply.done else ():
                    yield from self._take(reply._replace(text=text), brief)
        except Full:  # The model now knows its context better, so the next prompt will fit.
            return
