"""Shares and averages over attempts, each with a 95% confidence interval."""

import math
import statistics
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from random import Random
from typing import NamedTuple

from reflexi.train.evaluation.repair import Attempt


class Estimate(NamedTuple):
    value: float
    low: float
    high: float


def wilson(hits: int, total: int) -> Estimate:
    share, z = hits / total, 1.96
    centre = share + z * z / (2 * total)
    spread = z * math.sqrt(share * (1 - share) / total + z * z / (4 * total * total))
    scale = 1 + z * z / total
    return Estimate(share, max(0, (centre - spread) / scale), min(1, (centre + spread) / scale))


def bootstrap(values: Sequence[float], statistic: Callable[[Sequence[float]], float]) -> Estimate:
    rng = Random(0)
    draws = sorted(statistic(rng.choices(values, k=len(values))) for _ in range(2000))
    return Estimate(statistic(values), draws[50], draws[-51])


@dataclass(frozen=True)
class Summary:
    tasks: int
    fixed: int
    """Reported as fixed or suggested."""
    fixed_share: Estimate
    doubtful: int
    correct: int | None
    correct_share: Estimate | None
    wrong: int
    """Of those, the ones that fail a hidden test."""
    median_seconds: Estimate
    mean_tokens: Estimate
    seconds_a_fix: float | None
    """The time on all tasks, over the number that were fixed and not wrong."""
    groups: dict[str, list[int]]
    """Successes and tasks under each label."""
    origins: dict[str, int]
    """Successes by what found them."""
    in_top_three: int
    improved: float
    """The share of all tasks whose first draft was wrong and whose last is right."""
    spoiled: float
    verdict_f1: float | None
    mean_rounds: float


def macro_f1(verdicts: Sequence[Sequence[bool]]) -> float | None:
    """Over the two classes, from pairs of what was said and what was true."""
    missed = sum(said != true for said, true in verdicts)
    hits = (sum(said == true == side for said, true in verdicts) for side in (True, False))
    return statistics.fmean(2 * hit / max(1, 2 * hit + missed) for hit in hits) if verdicts else None


def summarize(attempts: Sequence[Attempt]) -> Summary:
    offered = [attempt for attempt in attempts if attempt.status in ("fixed", "suggested")]
    graded = [attempt.correct for attempt in attempts if attempt.correct is not None]
    wrong = sum(attempt.correct is False for attempt in offered)
    successes = [a for a in attempts if (a in offered if a.correct is None else a.correct)]
    seconds, total = [attempt.seconds for attempt in attempts], len(attempts)
    groups = Counter(attempt.group for attempt in attempts if attempt.group)
    changes = Counter((attempt.first_correct, attempt.correct) for attempt in attempts)
    return Summary(
        total,
        len(offered),
        wilson(len(offered), total),
        sum(attempt.status == "doubtful" for attempt in attempts),
        sum(graded) if graded else None,
        wilson(sum(graded), len(graded)) if graded else None,
        wrong,
        bootstrap(seconds, statistics.median),
        bootstrap([attempt.tokens for attempt in attempts], statistics.fmean),
        sum(seconds) / (len(offered) - wrong) if len(offered) > wrong else None,
        {group: [sum(a.group == group for a in successes), groups[group]] for group in sorted(groups)},
        dict(Counter(attempt.origin for attempt in successes if attempt.origin).most_common()),
        sum(attempt.located in (1, 2, 3) for attempt in attempts),
        changes[False, True] / total,
        changes[True, False] / total,
        macro_f1([verdict for attempt in attempts for verdict in attempt.verdicts]),
        statistics.fmean(attempt.rounds for attempt in attempts),
    )
