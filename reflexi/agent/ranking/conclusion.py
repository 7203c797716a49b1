"""From a promising candidate to what the user is told: confirm it, and say truly how far it got."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress

from reflexi.agent.clock import Clock, Stopped
from reflexi.agent.code.patch import Patch
from reflexi.agent.code.source import Source
from reflexi.agent.events import Counts, Outcome
from reflexi.agent.policy import POLICY
from reflexi.agent.ranking import doubt
from reflexi.agent.ranking.attempts import Attempt
from reflexi.agent.ranking.examining import Examiner
from reflexi.agent.ranking.shrinking import without_needless_edits
from reflexi.agent.testing import evidence
from reflexi.agent.testing.formatting import formatted
from reflexi.agent.testing.judge import Judge, Verdict
from reflexi.agent.testing.report import FLAKY, TestReport
from reflexi.agent.testing.results import Result
from reflexi.agent.testing.runner import TestRunner

TOLD = 5  # Edits to put into words.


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


def confirm(judge: Judge, first: TestReport, attempt: Attempt) -> bool:
    """Give it its final results, unless time runs out. False if it breaks something."""
    with suppress(Stopped):
        if attempt.report.changed and first.failing and not first.changed:
            attempt.whole = without_needless_edits(judge, first, attempt.whole, len(first.failing) - attempt.remaining)
        if attempt.patch.origin != "user":
            attempt.whole = formatted(judge.runner, attempt.whole)
        if (results := judge.confirm(first, attempt.whole)) is None:
            return False
        unmended = sum(not _mended(result, results, first) for result in first.failing)
        attempt.results, attempt.remaining = results, max(unmended, attempt.remaining)
    return True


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
    outcome: Outcome, first: TestReport | None, ranked: Sequence[Attempt], clock: Clock, *, wished: bool = False
) -> Outcome:
    outcome.seconds, best = clock.elapsed, next(iter(ranked), None)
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
        outcome.alternatives = [other.whole.changes for other in ranked[1:]]
        if best.results is None:
            outcome.notes.append(f"{stop} before this patch was confirmed in a fresh process: test it yourself.")
    ran = len(((best and best.results) or first.results).keys() & set(first.collected.tests))
    if first.only != list(first.scope.only) or ran < len(first.collected.tests):
        outcome.notes.append(f"The whole suite did not fit in the time limit: the {ran} likeliest tests were run.")
    return outcome


def _describe(outcome: Outcome, first: TestReport, best: Attempt) -> None:
    outcome.patch, outcome.origin, outcome.naturalness = best.whole.changes, best.patch.origin, best.naturalness or 0
    outcome.status = "partial" if best.remaining or best.results is None else "fixed"
    edits = list(evidence.describe_edits(best.whole))
    outcome.edits = " ".join(edits[:TOLD] + [f"There are {len(edits)} edits in all."] * (len(edits) > TOLD))
    if (after := best.results) is not None:
        outcome.after = Counts.of([result.outcome for result in after.values()])
        outcome.remaining = [name for name, result in after.items() if result.failure and name not in first.others]
        cured = {name for name, result in after.items() if result.passed and first.others.get(name) != FLAKY}
        outcome.others = {name: reason for name, reason in first.others.items() if name not in cured}
        mended = [result for result in first.failing if _mended(result, after, first)]
        if mended:
            outcome.effect = evidence.describe_effect(first, mended[0], best.calls)
        else:
            outcome.status = "suggested"


def confirmed_alone(judge: Judge, first: TestReport, patch: Patch) -> Attempt | None:
    """For a patch that no search has tested."""
    attempt = Attempt(first, patch, Verdict("passes", len(first.failing)))
    return attempt if confirm(judge, first, attempt) else None


def add_belief(outcome: Outcome, held: doubt.Belief) -> Outcome:
    if outcome.status == "fixed":
        outcome.confidence, outcome.doubts, outcome.contrast = held
        outcome.status = "doubtful" if outcome.doubts else "fixed"
    return outcome


def retest(runner: TestRunner, sources: Sequence[Source]) -> Outcome:
    first, best, judge, held = None, None, Judge(runner), doubt.Belief(0, [doubt.UNEXAMINED])
    with suppress(Stopped):
        first = runner.report({})
        if not (best := confirmed_alone(judge, first, Patch.between(first.scope.originals, sources, "user"))):
            return Outcome("not_fixed", before=first.counts, notes=["This version breaks a check that passes now."])
        held = doubt.belief(Examiner(judge, POLICY).examine(best))
    return add_belief(conclude(Outcome("not_fixed"), first, [best] if best else [], runner.clock), held)
