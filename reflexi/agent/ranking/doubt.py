"""The signs that a patch only satisfies the tests, and what they add up to."""

from collections import Counter
from collections.abc import Sequence
from random import Random

from reflexi.agent.policy import Policy
from reflexi.agent.ranking import vote
from reflexi.agent.ranking.attempts import Attempt
from reflexi.agent.testing.judge import Judge

WATCHED_TESTS = 12


def watch(judge: Judge, attempt: Attempt) -> None:
    """Run a passing patch again, traced, to see what no longer runs and what the tests call."""
    report, patch, (place, *others) = attempt.report, attempt.patch, attempt.patch.places
    source, span = place.source, range(place.unit.start, place.unit.stop)
    known = (
        r for r in report.results.values() if r.lines and r.id not in report.others and r.reaches(source.path, span)
    )
    before = sorted(known, key=lambda result: result.passed)[:WATCHED_TESTS] if place.in_body and not others else []
    before = [result for result in before if result in report.failing or result.seconds < 1]
    after = judge.runner.run(report, patch, judge.plan(report, before), detail=True)
    if after and all(result.passed for result in after):
        new = patch.sources[0].lines
        ran = {source.lines[line].strip() for r in before for line in r.lines.get(source.path, ()) if line in span}
        ran |= {line.strip() for edit in place.edits for line in edit.lines if not line.endswith(":")}
        runs = {new[line].strip() for result in after for line in result.lines.get(source.path, ()) if line < len(new)}
        attempt.stranded = len((ran - runs) & {line.strip() for line in place.lines})
        attempt.calls = [call for result in after for call in result.calls]


def hold_vote(judge: Judge, finalists: Sequence[Attempt], rng: Random) -> None:
    """On inputs like those of the tests."""
    path = finalists[0].patch.places[0].source.path
    if len(finalists) < 2 or not (calls := [call for call in finalists[0].calls if call.path == path]):
        return
    name = Counter(call.name for call in calls).most_common(1)[0][0]
    inputs = vote.inputs_like([call.arguments for call in calls if call.name == name], rng)
    for finalist in finalists:
        finalist.answers = judge.runner.probe(finalist.report, finalist.patch, path, name, inputs)
    voters = [finalist for finalist in finalists if finalist.answers]
    for voter, share in zip(voters, vote.support([voter.answers for voter in voters]), strict=True):
        voter.support = share


def _cut(attempt: Attempt) -> int:
    """A stray term or statement is a common slip, but a block that is lost was seldom meant to be."""
    lexemes, lines = attempt.patch.lost
    return lexemes * (lines > 1)


def score(policy: Policy, attempt: Attempt) -> float:
    """A search pays for its size, since it has more ways to be lucky. A reasoned patch pays only to break ties."""
    size = (attempt.patch.size + _cut(attempt)) * policy.size_cost
    size = size / (1 + size) if attempt.patch.credit >= policy.reasoned_credit else size
    doubts = (
        size + policy.stranded_cost * min(attempt.stranded, 5) + policy.earlier_edit_cost * bool(attempt.report.changed)
    )
    return (attempt.naturalness or 0) + policy.support_weight * attempt.support + attempt.approval - doubts


def second_looks(policy: Policy, attempt: Attempt, *, rivalled: bool) -> float:
    """How many more of the model's turns to spend on a better patch. `rivalled`: it has had one at this place."""
    patch, naturalness = attempt.patch, attempt.naturalness
    if not policy.doubts:
        return 0
    if naturalness is None or patch.credit >= policy.evident_credit:
        return max(policy.least_looks, policy.unscored_looks * (naturalness is None))
    rewritten = patch.origin == "rewrite" and patch.size > policy.large_rewrite
    sure = policy.sure_if_rivalled if rivalled and patch.origin != "reflection" else policy.sure
    doubtful = attempt.stranded > 1 or naturalness < sure or rewritten or (_cut(attempt) > 0 and not rivalled)
    return max(policy.least_looks, doubtful + (naturalness < policy.unlikely) + 3 * (naturalness < policy.far_off))


def silences(attempt: Attempt) -> bool:
    """Whether it changes a line that raised an error, and leaves many of the checks that failed there failing."""
    rows = {(source.path, row) for source, edit in attempt.patch.edits for row in range(edit.start, edit.stop)}
    raised = [result.frames[-1] for result in attempt.report.failing if result.frames and result.kind != "timeout"]
    return attempt.verdict.mended < 0.75 * sum(frame[:2] in rows for frame in raised)
