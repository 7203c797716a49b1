"""Several texts that grow from one prompt. They share its cache and are decoded as one batch."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from random import Random
from typing import TYPE_CHECKING

from reflexi.agent.models.chat import Full, Replies, Reply
from reflexi.agent.models.writing import sample, without, write
from reflexi.agent.trace import Trace

if TYPE_CHECKING:
    from reflexi.agent.models.engine import Choices, Engine


class Pool(Replies):
    def __init__(
        self, engine: Engine, prompt: Sequence[int], size: int, rng: Random, trace: Trace | None = None
    ) -> None:
        self._engine, self._rng, self._trunk, self._trace = engine, rng, list(prompt[:-1]), trace
        self._rows = [[prompt[-1]] for _ in range(size)]
        # One text goes faster alone, with drafts.
        self._batched = engine.forkable and size > 1
        if trace:
            trace("prompt", text=engine.spell(prompt).decode(errors="replace"))

    def force(self, text: str | Sequence[str]) -> None:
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

    def growing(
        self, limit: int, stop: str, heat: Sequence[float], known: str = "", banned: bytes = b""
    ) -> Iterator[Reply]:
        engine, live, starts = self._engine, list(range(len(self._rows))), [len(row) for row in self._rows]
        together = self._together(live, heat, banned)
        for row, token in together if self._batched else self._in_turn(live, heat, banned, engine.tokenize(known)):
            tokens, ended = self._rows[row], token is not None and engine.ends(token)
            tokens += [] if token is None or ended else [token]
            text = engine.spell(tokens[starts[row] :]).decode(errors="replace")
            match = re.search(stop, text)
            if done := bool(match or ended or token is None or len(tokens) - starts[row] >= limit):
                text = text[: match.start()] if match else text
                tokens[starts[row] :] = engine.tokenize(text)
                live.remove(row)
                if self._trace:
                    self._trace("reply", text=text, whole=bool(match or ended))
            yield Reply(row, text, done, bool(match or ended))
