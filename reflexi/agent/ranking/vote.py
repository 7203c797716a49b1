"""Generates inputs like those of the tests, and scores candidates by how far they agree on them."""

import ast
from collections.abc import Sequence
from random import Random
from typing import Any

INPUTS = 60
CRASHED_OR_SLOW = ("!", "~")


def _mutate(value: Any, others: list[Any], rng: Random) -> Any:
    """A value like `value`: near it, or mixed with others that the tests gave the same parameter."""
    other = rng.choice([o for o in others if type(o) is type(value)] or [value])
    if isinstance(value, bool) or value is None or isinstance(value, dict | set | bytes):
        return other
    if isinstance(value, int | float):
        near = rng.choice([value, other]) + rng.choice([-2, -1, 1, 2, 3, 5, 7])
        return near if near >= min(o for o in [value, *others] if isinstance(o, int | float)) else value + 1
    items = list(value)
    pool = [item for sequence in [value, *others] if type(sequence) is type(value) for item in sequence]
    for _ in range(rng.randint(1, 3)) if pool else ():
        at, item = rng.randint(0, len(items)), rng.choice(pool)
        fresh = item if isinstance(value, str) or rng.random() < 0.5 else _mutate(item, pool, rng)
        items[at : at + rng.randint(0, 1)] = [fresh] * (rng.random() < 0.8)
    return "".join(items) if isinstance(value, str) else type(value)(items)


def inputs_like(calls: Sequence[Sequence[str]], rng: Random) -> list[list[str]]:
    """`calls` are argument lists of one length, as source."""
    seeds = []
    for call in calls:
        try:
            seeds.append([ast.literal_eval(argument) for argument in call])
        except (ValueError, SyntaxError):  # Such as inf, which has no literal.
            continue
    columns = [list(column) for column in zip(*seeds, strict=True)]
    return [
        [repr(_mutate(v, column, rng) if rng.random() < 0.8 else v) for v, column in zip(seed, columns, strict=True)]
        for seed in (rng.choices(seeds, k=INPUTS) if seeds else [])
    ]


def support(answers: Sequence[Sequence[str]]) -> list[float]:
    """For each voter, the share of voters with it on the disputed inputs, less the mean. Nobody sides with a crash."""
    disputed = [row for row in zip(*answers, strict=True) if len(set(row)) > 1]
    shares = [
        sum(row.count(row[voter]) for row in disputed if row[voter] not in CRASHED_OR_SLOW)
        / len(answers)
        / max(1, len(disputed))
        for voter in range(len(answers))
    ]
    return [share - sum(shares) / len(shares) for share in shares]
