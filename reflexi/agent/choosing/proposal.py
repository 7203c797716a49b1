"""From a promising candidate to what the user is told: confirm it, and say truly how far it got."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from reflexi.agent.clock import Clock, Stopped
from reflexi.agent.code.patch import FileChange, Patch, edits_between
from reflexi.agent.code.source import Source
from reflexi.agent.events import Outcome
from reflexi.agent.search.candidate import Candidate
from reflexi.agent.testing import evidence
from reflexi.agent.testing.judge import Judge
from reflexi.agent.testing.report import TestReport
from reflexi.agent.testing.results import Call, Counts, Result
from reflexi.agent.testing.runner import Change, TestRunner

UNLIKELY = -4.0


@dataclass(frozen=True)
class Proposal:
    changed: dict[str, Source]
    origin: str
    remaining: int
    """How many checks in scope still fail."""
    rounds: bool = False
    """Whether it was built on an earlier round's edit, which a later one may have made needless."""
    calls: Sequence[Call] = ()
    naturalness: float = 0.0
    """How much likelier the model finds it than the old code, in nats."""
    results: dict[str, Result] | None = None
    """What a fresh process found. None until one has run."""
    alternatives: Sequence[Proposal] = ()

    @classmethod
    def of(
        cls,
        report: TestReport,
        candidate: Candidate,
        remaining: int,
        calls: Sequence[Call] = (),
        naturalness: float = 0,
    ) -> Proposal:
        changed = {**report.changed, **{source.path: source for source in candidate.change.sources}}
        return cls(changed, candidate.origin, remaining, bool(report.changed), calls, naturalness)

    def patch(self, first: TestReport) -> Patch:
        changes = {path: FileChange(first.scope.originals[path].data, new.data) for path, new in self.changed.items()}
        return {path: change for path, change in changes.items() if change.before != change.after}


def _without_needless_edits(judge: Judge, first: TestReport, proposal: Proposal) -> Proposal:
    changed, originals = dict(proposal.changed), first.scope.originals
    for path in proposal.changed:
        edits = edits_between(originals[path], changed[path])
        for edit in list(edits) if len(edits) + len(changed) > 2 else ():
            if judge.clock.left > 4 + 3 * first.seconds:
                fewer = changed | {path: originals[path].edited(*(other for other in edits if other != edit))}
                if judge.trial(first, Change(tuple(fewer.values()))).mended >= len(first.failing) - proposal.remaining:
                    changed = fewer
                    edits.remove(edit)
    return replace(proposal, changed=changed)


def _mended(result: Result, after: dict[str, Result], first: TestReport) -> bool:
    if result.static:
        return result.id not in after
    if result in first.collected.errors:
        return result.id not in after and any(name.startswith(result.id) and r.passed for name, r in after.items())
    return result.id in after and after[result.id].passed


def seconds_to_confirm(first: TestReport, limit: float) -> float:
    """Enough for the failing tests, and for as many others as a small share of the time allows."""
    needed = first.importing + sum(result.seconds for result in first.failing if result.kind != "timeout")
    needed = first.seconds if first.collected.commands else needed  # A new sandbox builds everything again.
    return min(limit / 3, 1 + 1.3 * needed + min(limit / 15, first.seconds - first.importing))


def confirm(judge: Judge, first: TestReport, proposal: Proposal) -> Proposal | None:
    """The proposal with its final results, or None if it breaks something."""
    try:
        if proposal.rounds and first.failing and not first.changed:
            proposal = _without_needless_edits(judge, first, proposal)
        results = judge.confirm(first, Change(tuple(proposal.changed.values())))
    except Stopped:
        return proposal
    if results is None:
        return None
    unmended = sum(not _mended(result, results, first) for result in first.failing)
    return replace(proposal, results=results, remaining=max(unmended, proposal.remaining))


def _nothing_to_fix(first: TestReport) -> list[str]:
    ran = sum(result.passed for result in first.results.values())
    reaching = sum(result.passed and first.involves_scope(result) for result in first.results.values())
    static = " It has no syntax error or undefined name." * any(p.endswith(".py") for p in first.scope.inspected)
    static += "".join(f" {command} passes too." for command in first.also_passed)
    if not reaching:
        return [f"No test reaches this code ({ran} passed elsewhere): add one, or name one with --test.{static}"]
    checks = "check reaches" if reaching == 1 else "checks reach"
    return [f"Nothing fails in this code: {reaching} passing {checks} it.{static}"]


def conclude(
    outcome: Outcome, first: TestReport | None, best: Proposal | None, clock: Clock, *, wished: bool = False
) -> Outcome:
    outcome.seconds = clock.elapsed
    stop = "Interrupted" if clock.cancelled.is_set() else "Time ran out"
    if not first:
        outcome.notes.append(f"{stop} during the first test run: name fewer tests with --test, or raise --time-limit.")
        outcome.status = "unchecked"
        return outcome
    outcome.command = first.command
    outcome.before, outcome.others = first.counts, first.others
    outcome.remaining = [result.id for result in first.failing]
    if not (first.failing or wished or best):
        outcome.status, outcome.notes = (
            ("unchecked", first.unchecked) if first.unchecked else ("clean", _nothing_to_fix(first))
        )
        return outcome
    if first.failing and not (best or outcome.suspects or clock.left <= 0 or clock.cancelled.is_set()):
        outcome.notes.append("The failures point to no line that may change: name another file, or none.")
    elif not best:
        interrupted = " before the interrupt" * clock.cancelled.is_set()
        outcome.notes.append(f"No patch found in {outcome.tried} candidates{interrupted}.")
        advice = "a smaller failing test, a hint with -m" if first.failing else "naming the function, a smaller step"
        outcome.notes.append(f"What would help: {advice}, or a larger --time-limit or --model.")
    else:
        _describe(outcome, first, best)
        if best.naturalness < UNLIKELY:
            outcome.notes.append("The model finds this less likely than the old code: it may only satisfy the tests.")
        if best.results is None:
            outcome.notes.append(f"{stop} before this patch was confirmed in a fresh process: test it yourself.")
    ran = len(((best and best.results) or first.results).keys() & set(first.collected.tests))
    if first.only != list(first.scope.only) or ran < len(first.collected.tests):
        outcome.notes.append(f"The whole suite did not fit in the time limit: the {ran} likeliest tests were run.")
    return outcome


def _describe(outcome: Outcome, first: TestReport, best: Proposal) -> None:
    outcome.patch, outcome.origin, outcome.naturalness = best.patch(first), best.origin, best.naturalness
    outcome.status = "partial" if best.remaining or best.results is None else "fixed"
    outcome.edits = " ".join(evidence.describe_edits(first.scope.originals, list(best.changed.values())))
    outcome.alternatives = [other.patch(first) for other in best.alternatives]
    if (after := best.results) is not None:
        outcome.after = Counts.of(after.values())
        outcome.remaining = [name for name, result in after.items() if result.failure and name not in first.others]
        cured = {name for name, result in after.items() if result.passed and first.others.get(name) != "flaky"}
        outcome.others = {name: reason for name, reason in first.others.items() if name not in cured}
        mended = [result for result in first.failing if _mended(result, after, first)]
        if mended:
            outcome.effect = evidence.describe_effect(first, mended[0], best.calls)
        else:
            outcome.status = "suggested"


def retest(runner: TestRunner, sources: Sequence[Source]) -> Outcome:
    """Judge a patch that the user put together, such as some hunks of a proposal."""
    first = best = None
    with suppress(Stopped):
        first = runner.report({})
        best = confirm(Judge(runner), first, Proposal({source.path: source for source in sources}, "user", 0))
        if not best:
            return Outcome("not_fixed", before=first.counts, notes=["This version breaks a check that passes now."])
    return conclude(Outcome("not_fixed"), first, best, runner.clock)
