"""Chooses among passing candidates. The first to pass is often ugly, and sometimes wrong."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from difflib import SequenceMatcher
from random import Random
from typing import TYPE_CHECKING

from reflexi.agent.choosing import vote
from reflexi.agent.choosing.proposal import UNLIKELY
from reflexi.agent.clock import Clock, Stopped
from reflexi.agent.code.lines import LEXEME, shared_ends
from reflexi.agent.code.names import ASSIGNMENT
from reflexi.agent.methods.ctrl import leaning
from reflexi.agent.models.loader import Loader
from reflexi.agent.models.trajectory import FENCE, Trajectory
from reflexi.agent.search import neighbours
from reflexi.agent.search.candidate import Candidate
from reflexi.agent.search.lead import Lead
from reflexi.agent.testing.judge import Judge
from reflexi.agent.testing.results import Call

if TYPE_CHECKING:
    from reflexi.agent.models.engine import Engine, Forced

FINALISTS = 5
CLOSE = 1.5  # Within this, the critic is asked to decide between the best two.
TOKENS_PAST_EDIT = 12
IMPORT_NATURALNESS = 30.0  # Code that uses a name means to import it, and a stub means to have a body.
LINE_CREDIT = 18.0
TIDYING_SHARE = 0.02  # Of the time limit, for each of shrinking and trying rivals.


@dataclass
class Finalist:
    candidate: Candidate
    stranded: int = 0
    """Lines that ran before, or were added, and that no test reaches now: a sign of a fix that dodges the bug."""
    naturalness: float = 0.0
    support: float = 0.0
    approval: float = 0.0
    """The critic's log-odds of Correct, beside its rival's."""
    calls: Sequence[Call] = ()
    answers: Sequence[str] = ()

    @property
    def _cut(self) -> int:
        """A stray term or statement is a common slip, but a block that is lost was seldom meant to be."""
        return lost(self.candidate) * (len(self.candidate.focus.lines) - len(self.candidate.lines) > 1)

    @property
    def score(self) -> float:
        cost = size(self.candidate) + self._cut
        return self.naturalness - cost - 4 * min(self.stranded, 5) + 10 * self.support + self.approval

    def second_looks(self, *, read: bool) -> int:
        """How many more of the model's turns to spend on a better patch. `read`: it has had one at this place.

        A true fix nearly always makes the code likelier, and is seldom large.
        """
        rewritten = self.candidate.origin == "rewrite" and size(self.candidate) > 30
        rivalled = read and self.candidate.origin != "reflection"  # Its edit is tested before any fork.
        cuts = self._cut > 0 and not read
        doubtful = self.stranded > 1 or self.naturalness < (-1 if rivalled else 3) or rewritten or cuts
        return doubtful + (self.naturalness < UNLIKELY) + 3 * (self.naturalness < -10)


def size(candidate: Candidate) -> int:
    """Lexemes added or removed, and a little more for each whole line."""
    total = 0
    for edit in candidate.edits:
        old = candidate.focus.source.lines[edit.start : edit.stop]
        was, now = (LEXEME.findall("\n".join(side)) for side in (old, edit.lines))
        kept = sum(block.size for block in SequenceMatcher(None, was, now, autojunk=False).get_matching_blocks())
        total += max(1, len(was) + len(now) - 2 * kept) + 2 * abs(len(edit.lines) - len(old))
    return total


def lost(candidate: Candidate) -> int:
    """How many lexemes shorter it makes the code. Shorter code is likelier, whether or not it is right."""
    return max(0, len(LEXEME.findall(candidate.focus.text)) - len(LEXEME.findall("\n".join(candidate.lines))))


def promise(candidate: Candidate) -> float:
    return candidate.cost + size(candidate) / 2


def _passes(judge: Judge, lead: Lead, candidate: Candidate) -> bool:
    return judge.trial(lead.report, candidate.change).kind == "passes"


def _shrunk(judge: Judge, lead: Lead, candidate: Candidate, until: float) -> Candidate:
    tried = {candidate.edits}
    while time.monotonic() < until:
        options = filter(None, map(candidate.instead, neighbours.smaller(lead.focus, candidate.lines)))
        if not (
            smaller := next((o for o in options if o.edits not in tried and lead.vetter.acceptable(o.edits)), None)
        ):
            break
        tried.add(smaller.edits)
        candidate = smaller if _passes(judge, lead, smaller) else candidate
    return candidate


def _tidied(judge: Judge, lead: Lead, passing: Sequence[Candidate]) -> list[Candidate]:
    """The most promising, each as small as it can be, and any rival on their lines that passes too."""
    seconds = TIDYING_SHARE * judge.clock.limit
    until = time.monotonic() + seconds
    found = sorted(passing, key=promise)[:FINALISTS]
    pool = [_shrunk(judge, lead, candidate, until) for candidate in found]
    # Half of a change within a line can pass by luck, as `i % j % i` does for `i % j`.
    pool += [whole for whole, part in zip(found, pool, strict=True) if len(whole.lines) == len(part.lines)]
    until = time.monotonic() + seconds
    for candidate in pool[:2]:
        for rival in lead.unseen(candidate, neighbours.rivals(lead.focus, candidate.lines)):
            if time.monotonic() < until and _passes(judge, lead, rival):
                pool.append(rival)
    return sorted({candidate.edits: candidate for candidate in pool}.values(), key=promise)[: FINALISTS + 1]


def naturalness(engine: Engine, trajectory: Trajectory, first: Sequence[Forced], candidate: Candidate) -> float:
    """How much likelier the model finds the result than the old code, with neither in view before it."""
    if not candidate.in_view:
        return IMPORT_NATURALNESS
    old, new = trajectory.code, engine.tokenize(candidate.focus.shown_after(candidate.edits) + FENCE)
    head, tail = shared_ends(old, new)
    # Far from the edit, the two are equally likely.
    cut = max(min(tail, 1), tail - TOKENS_PAST_EDIT)
    logprob = engine.weigh(trajectory.opening + new[: len(new) - cut], len(new) - cut - head)
    return logprob - sum(step.logprob for step in first[head : len(old) - cut])


def _judged(lead: Lead, candidate: Candidate) -> float:
    """Any added line makes code less likely, so one that was missed by name, or that was there before, gets credit."""
    assigned = {match[1] for edit in candidate.edits for match in map(ASSIGNMENT.match, edit.lines) if match}
    credit = candidate.origin == "history" or not assigned.isdisjoint(lead.report.undefined)
    return naturalness(lead.engine, lead.trajectory, lead.first_reading, candidate) + LINE_CREDIT * credit


def silences(lead: Lead, candidate: Candidate, mended: int) -> bool:
    """Whether it changes a line that raised an error, and leaves many of the checks that failed there failing."""
    rows = {(lead.focus.source.path, row) for edit in candidate.edits for row in range(edit.start, edit.stop)}
    raised = [result.frames[-1] for result in lead.report.failing if result.frames and result.kind != "timeout"]
    return mended < 0.75 * sum(frame[:2] in rows for frame in raised)


def plausible(lead: Lead, candidate: Candidate, mended: int) -> bool:
    """For a patch that leaves failures, which the tests therefore cannot vouch for."""
    lead.read()
    return _judged(lead, candidate) > (5 if silences(lead, candidate, mended) else -2)


def _traced(judge: Judge, lead: Lead, candidate: Candidate) -> Finalist:
    report, change, source, unit = lead.report, candidate.change, lead.focus.source, lead.focus.unit
    span = range(unit.start, unit.stop)
    before = [
        r for r in report.results.values() if r.lines and r.id not in report.others and r.reaches(source.path, span)
    ]
    before = sorted(before, key=lambda result: result.passed)[:12] if change.unit else []
    after = judge.runner.run(report, change, judge.plan(report, before), detail=True)
    if not (after and all(result.passed for result in after)):
        return Finalist(candidate)
    new = change.sources[0].lines
    ran = {source.lines[line].strip() for r in before for line in r.lines.get(source.path, ()) if line in span}
    ran |= {line.strip() for edit in candidate.edits for line in edit.lines if not line.endswith(":")}
    runs = {new[line].strip() for result in after for line in result.lines.get(source.path, ()) if line < len(new)}
    present = {line.strip() for line in new[unit.start : unit.stop + len(new) - len(source.lines)]}
    return Finalist(candidate, len((ran - runs) & present), calls=[call for result in after for call in result.calls])


def _hold_vote(judge: Judge, lead: Lead, finalists: list[Finalist], rng: Random) -> None:
    if not (calls := [call for call in finalists[0].calls if call.path == lead.focus.source.path]):
        return
    name = Counter(call.name for call in calls).most_common(1)[0][0]
    inputs = vote.inputs_like([call.arguments for call in calls if call.name == name], rng)
    for finalist in finalists:
        finalist.answers = judge.runner.probe(lead.report, finalist.candidate.change, name, inputs)
    voters = [finalist for finalist in finalists if finalist.answers]
    for voter, share in zip(voters, vote.support([voter.answers for voter in voters]), strict=True):
        voter.support = share


def shortlist(judge: Judge, lead: Lead, passing: Sequence[Candidate], rng: Random) -> list[Finalist]:
    """What the tests alone can tell, so the model may still be loading. The most promising comes first."""
    try:
        finalists = [_traced(judge, lead, candidate) for candidate in _tidied(judge, lead, passing)]
        if len(finalists) > 1:
            _hold_vote(judge, lead, finalists, rng)
    except Stopped:
        return [Finalist(min(passing, key=promise))]
    return finalists


def choose(lead: Lead, finalists: Sequence[Finalist], loader: Loader, clock: Clock) -> list[Finalist]:
    """The best first. Those after it each behave differently, as far as that could be seen."""
    try:
        lead.read()
        for finalist in finalists:
            finalist.naturalness = _judged(lead, finalist.candidate)
    except Stopped:
        return [Finalist(finalists[0].candidate)]
    alike: dict[object, list[Finalist]] = {}
    for finalist in finalists:
        alike.setdefault(tuple(finalist.answers) or finalist.candidate.edits, []).append(finalist)
    # Among patches that behave the same, the model's taste counts for less than a small diff.
    distinct = (max(group, key=lambda f: f.score - 1.5 * size(f.candidate)) for group in alike.values())
    ranked = sorted(distinct, key=lambda finalist: -finalist.score)
    if len(ranked) > 1 and ranked[0].score - ranked[1].score < CLOSE:
        with suppress(Stopped), loader.critic(clock) as critic:
            language, codes = (
                lead.focus.source.language.name,
                (lead.focus.shown_after(f.candidate.edits) for f in ranked[:2]),
            )
            first, second = (leaning(critic, lead.task, language, code) for code in codes)
            ranked[0].approval, ranked[1].approval = (first - second) / 2, (second - first) / 2
    return sorted(ranked, key=lambda finalist: -finalist.score)
