"""Fits doubt's weights to labelled patches, and measures a fit on others."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from reflexi.agent.ranking.doubt import Fit, Weights, means
from reflexi.agent.ranking.signals import SIGNALS
from reflexi.train.doubt.yardstick import Labelled

MEANS = ("model, tracing", "model, no tracing", "no model, tracing", "no model, no tracing")
PRECISION, RECALL = 0.95, 0.85
PRIOR, SHRINKAGE, SWEEPS = 1.0, 1.0, 200  # A sign that the patches seldom show keeps a weight near the prior.


class Row(NamedTuple):
    patch: Labelled
    strengths: Mapping[str, float]

    @classmethod
    def of(cls, patch: Labelled) -> "Row":
        return cls(patch, {name: signal.measure(patch.facts).strength for name, signal in SIGNALS.items()})

    @property
    def right(self) -> bool:
        return not self.patch.fault


def _logistic(rows: Sequence[Row], names: Sequence[str]) -> Fit:
    """By Newton steps on one weight at a time. None is negative, so that no sign against a patch can speak for it."""
    x = np.array([[1, *(-row.strengths[name] for name in names)] for row in rows], float)
    y, weights = np.array([row.right for row in rows], float), np.zeros(1 + len(names))
    for _ in range(SWEEPS):
        for at, column in enumerate(x.T):
            slope = column @ (1 / (1 + np.exp(-x @ weights)) - y) + SHRINKAGE * (weights[at] - PRIOR) * bool(at)
            weights[at] = max(weights[at] - slope / (column @ column / 4 + SHRINKAGE), 0 if at else -np.inf)
    bias, *rest = weights.round(2).tolist()
    return Fit(bias, {name: weight for name, weight in zip(names, rest, strict=True) if weight})


def trade_off(scores: Sequence[float], right: Sequence[bool]) -> list[tuple[float, float, float]]:
    """For each least score, the share of accepted patches that are right, and of right ones that are accepted."""
    values, labels = np.array(scores), np.array(right)
    taken = ((least, labels[values >= least]) for least in np.unique(values).tolist())
    return [(least, float(kept.mean()), float(kept.sum() / labels.sum())) for least, kept in taken]


def auc(scores: Sequence[float], right: Sequence[bool]) -> float:
    values, labels = np.array(scores), np.array(right)
    return float((np.sign(values[labels][:, None] - values[~labels]).mean() + 1) / 2)


def _confidence(fits: Mapping[str, Fit], row: Row) -> float:
    return 0 if row.patch.facts.by_chance else fits[means(row.patch.facts)].confidence(row.strengths)


def fit(rows: Sequence[Row], without: Collection[str] = ()) -> Weights:
    """Each fit learns from every patch that had at least its means. The threshold comes nearest to both targets."""
    fits = {}
    for name in MEANS:
        needs = name.split(", ")
        had = {need for need in needs if not need.startswith("no ")}
        usable = [row for row in rows if had <= set(means(row.patch.facts).split(", "))]
        fits[name] = _logistic(usable, [n for n, s in SIGNALS.items() if s.needs in ("", *needs) and n not in without])
    curve = trade_off([_confidence(fits, row) for row in rows], [row.right for row in rows])
    return Weights(fits, round(max(curve, key=lambda point: min(point[1] / PRECISION, point[2] / RECALL))[0], 2))


def judged(weights: Weights, row: Row) -> tuple[float, bool]:
    """Its confidence, and whether it is believed."""
    return (confidence := _confidence(weights.fits, row)), confidence >= weights.least
