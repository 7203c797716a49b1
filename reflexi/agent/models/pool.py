"""Several texts that grow from one prompt. They share its cache and are decoded as one batch."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from random import Random
from typing import TYPE_CHECKING, NamedTuple

from reflexi.agent.models.writing import sample, without, write

if TYPE_CHECKING:
    from reflexi.agent.models.engine import Choices, Engine


class Full(Exception):
    """The texts have outgrown the model's context."""


class Written(NamedTuple):
    row: int
    text: str
    whole: bool
    """False where it was cut off."""


class Pool:
    def __init__(self, engine: Engine, prompt: Sequence[int], size: int, rng: Random) -> None:
        self._engine, self._rng, self._trunk = engine, rng, list(prompt[:-1])
        self._rows = [[prompt[-1]] for _ in range(size)]
        # One text goes faster alone, with drafts.
        self._batched = engine.forkable and size > 1

    def force(self, text: str | Sequence[str]) -> None:
        """Add the same text to every row, or one to each."""
        for row, own in zip(self._rows, [text] * len(self._rows) if isinstance(text, str) else text, strict=True):
            row += self._engine.tokenize(own)

    def _spare(self, rows: Sequence[int]) -> int:
        sizes = [len(self._rows[row]) for row in rows]
        return self._engine.cells - len(self._trunk) - (sum(sizes) if self._batched else max(sizes))

    def _next(self, rows: Sequence[int]) -> list[Choices]:
        from reflexi.agent.models.engine import Branch

        if self._spare(rows) < 0:
            raise Full
        if not self._batched:
            return [self._engine.predict(self._trunk + self._rows[row])[0] for row in rows]
        self._engine.plant(self._trunk)
        branches = [Branch(len(self._trunk), tuple(self._rows[row])) for row in rows]
        distinct = list(dict.fromkeys(branches))
        found = dict(zip(distinct, self._engine.step(distinct), strict=True))
        return [found[branch] for branch in branches]

    def odds(self, word: str, other: str) -> list[float]:
        """For each row, the log-odds that `word` comes next rather than `other`."""
        first, second = (self._engine.tokenize(text)[0] for text in (word, other))
        rows = [(dict(choices), choices[-1][1] - 1) for choices in self._next(range(len(self._rows)))]
        return [known.get(first, floor) - known.get(second, floor) for known, floor in rows]

    def _together(self, live: list[int], heat: Sequence[float], banned: bytes) -> Iterator[tuple[int, int | None]]:
        while live:
            while len(live) > 1 and self._spare(live) < 0:
                yield max(live, key=lambda row: len(self._rows[row])), None
            for row, choices in zip(list(live), self._next(live), strict=True):
                yield row, sample(without(self._engine, banned, choices), heat[row], self._rng)

    def _in_turn(
        self, live: list[int], heat: Sequence[float], banned: bytes, known: Sequence[int]
    ) -> Iterator[tuple[int, int | None]]:
        for row in list(live):
            if (room := self._spare([row])) <= 0:
                raise Full
            prompt = self._trunk + self._rows[row]
            for token in write(self._engine, prompt, room, heat[row], self._rng, known, banned):
                yield row, token
                if row not in live:
                    break
            else:
                yield row, None

    def finishing(
        self, limit: int, stop: str, temperature: float | Sequence[float], known: str = "", banned: bytes = b""
    ) -> Iterator[Written]:
        """Extend each row up to the pattern `stop`, and yield it as it ends. No token holds `banned`.

        `known` is a text that the rows may well copy from, which makes them no different, only sooner.
        """
        engine, live, starts = self._engine, list(range(len(self._rows))), [len(row) for row in self._rows]
        heat = temperature if isinstance(temperature, Sequence) else [temperature] * len(live)
        together = self._together(live, heat, banned)
        for row, token in together if self._batched else self._in_turn(live, heat, banned, engine.tokenize(known)):
            tokens, ended = self._rows[row], token is not None and engine.ends(token)
            tokens += [] if token is None or ended else [token]
            text = engine.spell(tokens[starts[row] :]).decode(errors="replace")
            if (match := re.search(stop, text)) or ended or token is None or len(tokens) - starts[row] >= limit:
                text = text[: match.start()] if match else text
                tokens[starts[row] :] = engine.tokenize(text)
                live.remove(row)
                yield Written(row, text, bool(match or ended))

    def say(self, limit: int, temperature: float, stop: str = r"(?s)(?<=\S)\s*(\n\n|</|``)") -> list[str]:
        """A few words of prose on each row."""
        return [written.text.strip() for written in sorted(self.finishing(limit, stop, temperature))]
