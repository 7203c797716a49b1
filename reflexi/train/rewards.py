"""The papers' rewards and schedules, as pure functions of test results."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from reflexi.agent.models.trajectory import BUG

FIRST_ANSWER_BONUS = 1.5  # Above 1.2375, which is what the paper pays for starting wrong.
TRUE_STATUS_BONUS = 0.2
SETTLED = 0.8  # The share of the steps after which ReflectRL's schedule stays at its low end.


class Terms(NamedTuple):
    """A well-formed trajectory's reward. A malformed one gets 0."""

    cycles: float
    quality: float
    efficiency: float
    first: float = 0.0
    status: float = 0.0

    @property
    def total(self) -> float:
        return 1 + self.first + self.cycles * (0.5 * self.quality + self.efficiency + self.status)


def cycle_factor(cycles: int) -> float:
    past = cycles - 3
    return 1 if cycles <= 5 else math.exp(-0.05 * past) * (1 - 0.1 * math.sin(math.pi * past / 2)) / (1 + 0.1 * past**2)


def _move(before: int, after: int) -> float:
    return math.tanh((after - before) / 0.1) if after != before else 0.05 if after else -1


def _terms(scores: Sequence[int], moves: Sequence[float], weights: Sequence[float]) -> Terms:
    cycles, last = len(scores) - 1, scores[-1]
    progress = sum(weight * move for weight, move in zip(weights, moves, strict=True)) / sum(weights)
    efficiency = last / cycles + (last - scores[0]) / (max(1, cycles - 1) + 1e-6)
    return Terms(cycle_factor(cycles), last + 0.5 * progress, efficiency)


def paper(scores: Sequence[int], statuses: Sequence[str]) -> Terms:
    """ReflexiCoder's own. `scores` are 1 for each answer that passes. It never looks at a status."""
    steps = range(1, len(scores))
    return _terms(scores, [_move(scores[t - 1], scores[t]) for t in steps], [math.exp(0.2 * t) for t in steps])


def default(scores: Sequence[int], statuses: Sequence[str]) -> Terms:
    """Making any answer wrong never raises this. Even weights keep a late success from outweighing an early one."""
    steps = range(1, len(scores))
    regained = [scores[t] > scores[t - 1] and any(scores[:t]) for t in steps]
    moves = [0 if regained[t - 1] else _move(scores[t - 1], scores[t]) for t in steps]
    true = sum((status == BUG) != bool(score) for status, score in zip(statuses, scores, strict=False)) / len(steps)
    terms = _terms(scores, moves, [1] * len(steps))
    return terms._replace(first=FIRST_ANSWER_BONUS * scores[0], status=TRUE_STATUS_BONUS * true)


def reflective_share(schedule: str, high: float, low: float, done: float) -> float:
    """ReflectRL's g, when the share `done` of the steps is over. The constant control has the cosine's mean."""
    if schedule == "cosine":
        return low + (high - low) / 2 * (1 + math.cos(math.pi * min(1, done / SETTLED)))
    return low + (high - low) / 2 * SETTLED if schedule == "constant" else 0
