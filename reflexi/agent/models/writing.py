"""Writes one sequence, checking drafts copied from a known text in a batch instead of a token at a time."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from random import Random
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from reflexi.agent.models.engine import Choices, Engine

SENTENCE_TOKENS, QUOTING_TOKENS = 30, 100
SHORT_DRAFT, LONG_DRAFT = 3, 31  # With the token before it, 3 costs little more than none.


def sample(choices: Choices, temperature: float, rng: Random) -> int:
    if not temperature:
        return choices[0][0]
    weights = [math.exp((logprob - choices[0][1]) / temperature) for _, logprob in choices]
    return rng.choices(choices, weights)[0][0]


def without(engine: Engine, banned: bytes, choices: Choices) -> Choices:
    return (banned and [choice for choice in choices if banned not in engine.piece(choice[0])]) or choices


def _continuation(written: Sequence[int], known: Sequence[int], size: int) -> Sequence[int]:
    """What follows the place in `known` that best matches the end of `written`."""

    def overlap(end: int) -> int:
        return next((n for n in range(1, min(end, 12) + 1) if known[end - n] != written[-n]), min(end, 12) + 1) - 1

    end = max((end for end in range(1, len(known)) if known[end - 1] == written[-1]), key=overlap, default=0)
    return known[end : end + size] if overlap(end) >= 2 else ()


def write(
    engine: Engine,
    prompt: Sequence[int],
    limit: int,
    temperature: float,
    rng: Random,
    known: Sequence[int] = (),
    banned: bytes = b"",
) -> Iterator[int]:
    """Yield up to `limit` tokens. The text is the same with or without `known`, only sooner.

    It stops after a token that ends the reply.
    """
    foreseen = len(known) > len(prompt) and known[: len(prompt)] == prompt
    tokens, size = list(prompt), LONG_DRAFT if foreseen else SHORT_DRAFT
    while len(tokens) < len(prompt) + limit:
        draft = _continuation(tokens, known, min(size, len(prompt) + limit - len(tokens))) if engine.forkable else ()
        size = min(2 * size + 1, LONG_DRAFT) if draft else SHORT_DRAFT
        for choices, drafted in zip(engine.predict([*tokens, *draft], len(draft) + 1), [*draft, None], strict=True):
            tokens.append(token := sample(without(engine, banned, choices), temperature, rng))
            yield token
            if engine.ends(token):
                return
            if drafted is not None and token != drafted:
                size = SHORT_DRAFT
                break


def sentence(
    engine: Engine, tokens: list[int], temperature: float, rng: Random, begun: str = "", expected: str = ""
) -> Iterator[str]:
    """Extend `tokens` to the end of a sentence, yielding its text as it grows. One that quotes code may be longer.

    It starts with `begun`. If it goes on as `expected`, it is written sooner.
    """
    said = begun.encode()
    tokens += engine.tokenize(begun)
    known = tokens + engine.tokenize(expected)
    for count, token in enumerate(write(engine, list(tokens), QUOTING_TOKENS, temperature, rng, known), 1):
        piece, quoting = engine.piece(token), said.count(b"`") % 2
        if engine.ends(token) or b"\n" in piece or (said.endswith(b".") and piece.startswith(b" ") and not quoting):
            return
        tokens.append(token)
        said += piece
        yield said.decode(errors="replace").strip()
        if (quoting and said.endswith(b"`.")) or (count >= SENTENCE_TOKENS and not said.startswith(b" `")):
            return
