"""Answers with no reflection: one, or as many as it takes to pass the examples."""

import math
from collections.abc import Iterator, Sequence

from reflexi.agent.events import Working
from reflexi.agent.models.trajectory import answering_once
from reflexi.agent.proposers.papers.problem import Author, Draft, Steps

TEMPERATURE = 0.8


def sampled(author: Author, heat: Sequence[float]) -> Iterator[str]:
    """Up to one answer for each temperature, as they end."""
    replies = author.replies(answering_once(author.problem.task, author.problem.language), len(heat))
    return (code for _, code in author.codes(replies, heat) if code)


def single(author: Author) -> Steps:
    yield Working("Answering")
    yield from map(Draft, sampled(author, [author.temperature]))


def resample(author: Author) -> Steps:
    fewest, tries = math.inf, 0
    while fewest:
        yield Working(f"Answering, try {tries + 1}")
        for code in sampled(author, [TEMPERATURE if tries else author.temperature]):
            if (failed := len(author.failures(code))) < fewest:
                fewest = failed
                yield Draft(code, tries)
        tries += 1
