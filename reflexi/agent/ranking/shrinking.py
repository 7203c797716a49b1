"""Makes passing patches as small as they can be. The first to pass is often ugly."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from reflexi.agent.code import neighbours
from reflexi.agent.code.focus import Focus
from reflexi.agent.code.patch import Patch
from reflexi.agent.models.reading import Reader
from reflexi.agent.policy import Policy
from reflexi.agent.ranking.attempts import Attempt, Attempts
from reflexi.agent.testing.judge import Judge
from reflexi.agent.testing.report import TestReport


def in_view(reader: Reader, policy: Policy, patch: Patch) -> tuple[Focus, list[str]] | None:
    """The view of a searched patch that has one place, and its lines once edited."""
    if len(patch.places) == 1 and patch.credit < policy.evident_credit and (view := reader.showing(patch.places[0])):
        return view, view.shown_after(patch.places[0].edits).split("\n")[:-1]
    return None


def tidied(attempts: Attempts, reader: Reader, policy: Policy, passing: Sequence[Attempt]) -> list[Attempt]:
    """The most promising, each as small as it can be, and any rival on their lines that passes too."""
    runner = attempts.judge.runner

    def passing_among(attempt: Attempt, kind: str, until: float) -> Iterator[Attempt]:
        old, viewed = attempt.patch, in_view(reader, policy, attempt.patch)
        for lines in getattr(neighbours, kind)(*viewed) if viewed else ():
            if (
                viewed
                and runner.effort < until
                and (new := viewed[0].patch(lines, old.origin, old.cost, old.credit)) != old
            ):
                other = attempts.test(attempt.report, new) or attempts.find(attempt.report, new)
                yield from [other] if other and other.passes else []

    found = sorted(passing, key=lambda attempt: attempt.promise)[: policy.finalists]
    pool, until = [], runner.effort + policy.tidying_effort
    for attempt in found:
        path = [attempt]
        while smaller := next((a for a in passing_among(path[-1], "smaller", until) if a not in path), None):
            path.append(smaller)
        # Half of a change within a line can pass by luck, as `i % j % i` does for `i % j`.
        pool += [path[-1], *[attempt] * (attempt.patch.lost[1] == path[-1].patch.lost[1])]
    pool, until = list(dict.fromkeys(pool)), runner.effort + policy.tidying_effort
    pool += [rival for attempt in pool[:2] for rival in passing_among(attempt, "rivals", until)]
    return sorted(dict.fromkeys(pool), key=lambda attempt: attempt.promise)[: policy.finalists + 1]


def without_needless_edits(judge: Judge, first: TestReport, patch: Patch, mended: int) -> Patch:
    """A later round's edit may have made an earlier one needless."""
    for edit in patch.edits:
        fewer = replace(patch, edits=tuple(other for other in patch.edits if other != edit))
        if fewer and judge.clock.left > 4 + 3 * first.seconds and judge.trial(first, fewer).mended >= mended:
            patch = fewer
    return patch
