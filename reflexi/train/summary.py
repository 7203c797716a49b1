"""Shares and averages over attempts, each with a 95% confidence interval."""

import math
import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from random import Random
from typing import NamedTuple

from reflexi.train.evaluate import Attempt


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
    fixed_share: Estimate
    correct: int | None
    correct_share: Estimate | None
    wrong: int
    """Reported as fixed, but failing a hidden test."""
    median_seconds: Estimate
    mean_tokens: Estimate
    seconds_a_fix: float | None
    """The time on all tasks, over the number that were fixed and not wrong."""


def summarize(attempts: Sequence[Attempt]) -> Summary:
    fixed = sum(attempt.status == "fixed" for attempt in attempts)
    graded = [attempt.correct for attempt in attempts if attempt.correct is not None]
    wrong = sum(attempt.status == "fixed" and attempt.correct is False for attempt in attempts)
    seconds = [attempt.seconds for attempt in attempts]
    return Summary(
        len(attempts),
        fixed,
        wilson(fixed, len(attempts)),
        sum(graded) if graded else None,
        wilson(sum(graded), len(graded)) if graded else None,
        wrong,
        bootstrap(seconds, statistics.median),
        bootstrap([attempt.tokens for attempt in attempts], statistics.fmean),
        sum(seconds) / (fixed - wrong) if fixed > wrong else None,
    )
