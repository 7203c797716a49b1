"""Whole rewrites, for bugs that no local edit mends."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from random import Random
from typing import TYPE_CHECKING

from reflexi.agent.code.replies import ELISION, without_docstring
from reflexi.agent.models.chat import Full
from reflexi.agent.models.pool import Pool
from reflexi.agent.models.trajectory import FENCE
from reflexi.agent.models.writing import sample, write

if TYPE_CHECKING:
    from reflexi.agent.models.engine import Engine, Forced

EXTRA_TOKENS, SHORT_FUNCTION = 140, 100


def departure(forced: Sequence[Forced], code: Sequence[int], start: int, temperature: float, rng: Random) -> list[int]:
    """A rewrite's tokens up to its first difference from `code`. The forced reading already has those odds."""
    for _ in range(40):
        for at in range(start, len(code)):
            if (token := sample(forced[at].choices, temperature, rng)) != code[at]:
                return [*code[:at], token]
        temperature += 0.1  # A plain copy is no rewrite.
    return []


def rewrite(
    engine: Engine,
    prompt: Sequence[int],
    begun: Sequence[int],
    code: Sequence[int],
    temperature: float,
    rng: Random,
    drop_docstring: bool = True,
) -> Iterator[list[str] | None]:
    """Yield None while writing, then the lines. A reply that is cut off or leaves code out yields no lines."""
    text = engine.spell(begun)
    for token in write(engine, [*prompt, *begun], len(code) + EXTRA_TOKENS - len(begun), temperature, rng, code):
        text += engine.piece(token)
        body, closed, _ = text.decode(errors="replace").partition("\n" + FENCE[:2])
        if closed:
            if len(ELISION.findall(body)) <= len(ELISION.findall(engine.spell(code).decode(errors="replace"))):
                yield (without_docstring(body) if drop_docstring else body).split("\n")
            return
        yield None


def redrafts(
    engine: Engine, prompt: Sequence[int], signature: str, margin: str, size: int, rng: Random
) -> Iterator[list[str]]:
    """Functions of about `size` tokens, indented by `margin`. Decoded together, several take little longer than one."""
    rows = 8 if size < SHORT_FUNCTION else 4
    pool = Pool(engine, prompt, rows, rng)
    pool.force(signature)
    end = rf"\n[ \t]{{0,{len(margin)}}}(?=[^\s}}])"  # The next line that is no part of it.
    heat = [0.3, *[0.8] * (rows - 1)]
    with suppress(Full):
        for _, text, _, whole in pool.finishing(size + SHORT_FUNCTION // 2, end, heat, banned=b'"""'):
            yield from [(signature + text).split("\n")] if whole and text.strip() else []
