"""Adds up the signs against a patch, with weights that were fitted on labelled patches, into how far to believe it."""

import json
import math
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import NamedTuple

from reflexi.agent.ranking.signals import SIGNALS, Facts, Sign

WEIGHTS = Path(__file__).with_name("weights.json")
REASONS, CLEARLY = 3, 4  # The second is in nats.
TOO_LITTLE = "Too little speaks for it, beyond the tests that it was found by."
UNEXAMINED = "Time ran out before it could be compared with the old code."
BY_CHANCE = "The test sometimes passes without it, so the test may be what is wrong."
WRONG_TEST = "The test may be what is wrong: the old code agrees with {}, and only one test dissents."


class Fit(NamedTuple):
    """A logistic model, for one set of the signals."""

    bias: float
    weights: Mapping[str, float]

    def confidence(self, strengths: Mapping[str, float]) -> float:
        against = sum(weight * strengths[name] for name, weight in self.weights.items())
        return 1 / (1 + math.exp(against - self.bias))


class Weights(NamedTuple):
    fits: Mapping[str, Fit]
    """By the means that a run has."""
    least: float
    """The confidence from which a patch is believed."""


class Belief(NamedTuple):
    confidence: float
    doubts: list[str]
    """Why the patch is not believed, the weightiest reason first. Empty if it is."""
    example: str = ""
    """An input on which it does otherwise than the old code, or than it should. It holds run-time values."""


def means(facts: Facts) -> str:
    """What could be had besides the code, which decides the signals and their weights."""
    traced = any(seen.kind != "acts" for seen in facts.after.values())
    return f"{'no ' * (not facts.likelihood)}model, {'no ' * (not traced)}tracing"


@cache
def fitted() -> Weights:
    saved = json.loads(WEIGHTS.read_text())
    return Weights({name: Fit(**fit) for name, fit in saved["fits"].items()}, saved["least"])


def _told(sign: Sign) -> str:
    return f"{sign.example}." if sign.example else ""


def _dissent(facts: Facts) -> list[str]:
    """Where the patch gives up what the docstring or the model vouches for, to satisfy one assertion."""
    documented = any(
        seen.holds and key in facts.after and not facts.after[key].holds for key, seen in facts.before.items()
    )
    usual = (
        bool(facts.likelihood and facts.likelihood.gain + max(0, facts.growth) < -CLEARLY) and not facts.mends_example
    )
    witnesses = ["its docstring"] * documented + ["what the model expects"] * usual
    witnesses += [f"{facts.agreeing} passing test{'s' * (facts.agreeing > 1)}"] * bool(witnesses and facts.agreeing)
    return [WRONG_TEST.format(" and ".join(witnesses))] * bool(witnesses and facts.mended == 1 and not facts.crashed)


def belief(facts: Facts) -> Belief:
    if facts.by_chance:  # Then the pass is no evidence at all.
        return Belief(0, [BY_CHANCE])
    fit = fitted().fits[means(facts)]
    signs = {name: SIGNALS[name].measure(facts) for name in fit.weights}
    confidence = fit.confidence({name: sign.strength for name, sign in signs.items()})
    side_effects = [pair for pair in facts.elsewhere if pair.differs and pair.old.kind == "returns"]
    if confidence >= fitted().least:
        return Belief(confidence, [], "".join(f"{pair}." for pair in side_effects[:1]))
    weighty = sorted(signs, key=lambda name: -fit.weights[name] * signs[name].strength)[:REASONS]
    against = [signs[name] for name in weighty if fit.weights[name] * signs[name].strength > 0.2]
    near = [pair for pair in facts.pairs if pair.differs and pair.old.varied]
    examples = [*map(_told, against), *(f"{pair}." for pair in side_effects + near)]
    reasons = [sign.reason for sign in against if sign.reason] or [TOO_LITTLE]
    return Belief(confidence, [*reasons, *_dissent(facts)], next(filter(None, examples), ""))
