"""Answers with no reflection: one, or as many as it takes to pass the examples."""

import math
from collections.abc import Iterator, Sequence

from reflexi.agent.events import Working
from reflexi.agent.methods.desk import Desk, Draft, Steps
from reflexi.agent.models.pool import Pool
from reflexi.agent.models.trajectory import answering_once

TEMPERATURE = 0.8


def sampled(desk: Desk, heat: Sequence[float]) -> Iterator[str]:
    """Up to one answer for each temperature, as they end."""
    engine, problem = desk.engine, desk.problem
    prompt = answering_once(engine, problem.task, problem.language)
    return (code for _, code in desk.codes(Pool(engine, prompt, len(heat), desk.rng), heat) if code)


def single(desk: Desk) -> Steps:
    yield Working("Answering")
    yield from map(Draft, sampled(desk, [desk.temperature]))


def resample(desk: Desk) -> Steps:
    fewest, tries = math.inf, 0
    while fewest:
        yield Working(f"Answering, try {tries + 1}")
        for code in sampled(desk, [TEMPERATURE if tries else desk.temperature]):
            if (failed := len(desk.failures(code))) < fewest:
                fewest = failed
                yield Draft(code, tries)
        tries += 1
