"""A GGUF in this process. It loads in the background, and reads there while tests run."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from random import Random
from threading import Event
from typing import TYPE_CHECKING

from reflexi.agent.clock import Clock
from reflexi.agent.models.chat import Chat, Prompt, Reply, Scorer
from reflexi.agent.models.pool import Pool
from reflexi.agent.models.trajectory import preamble

if TYPE_CHECKING:
    from reflexi.agent.models.engine import Engine
    from reflexi.agent.models.llama import Tokenizer

NEVER = r"(?!)"


class Local(Scorer):
    def __init__(self, name: str, path: Path, critic: Path | None = None) -> None:
        """`critic` is another model, or an adapter for this one. Without it, the model is its own critic."""
        self.name, self.path = name, path
        self._critic = critic and Local(critic.stem, critic)
        self._adapters: dict[Path, object | None] = {}
        self._engine: Future[Engine] | None = None
        self._background, self._wanted = ThreadPoolExecutor(1, "model"), Event()
        self._open = Clock(math.inf)
        self._jobs: list[Future[None]] = []

    def start(self) -> Future[Engine]:
        if not self._engine:
            self._engine = self._background.submit(self._load)
            self.meanwhile(lambda engine: engine.read(preamble(engine)))
        return self._engine

    def meanwhile(self, work: Callable[[Engine], object]) -> None:
        self._wanted.clear()
        loaded = self.start()
        self._jobs.append(self._background.submit(lambda: loaded.result().aside(work, self._wanted, self._open)))

    def _load(self) -> Engine:
        from reflexi.agent.models.engine import Engine

        return Engine(self.path)

    def engine(self, clock: Clock) -> Engine:
        loaded = self.start()
        self._wanted.set()
        while wait(self._jobs, 0.05).not_done:  # Whatever went wrong in one will do so again for the caller.
            clock.check()
        self._jobs.clear()
        engine = loaded.result()
        engine.checkpoint = clock.check
        return engine

    @property
    def _loaded(self) -> Engine | None:
        return self._engine.result() if self._engine and not self.state else None

    @cached_property
    def _tokenizer(self) -> Tokenizer:
        """It takes only the vocabulary, so the search can begin while the weights load."""
        from reflexi.agent.models.llama import Tokenizer

        return self.start().result() if self.start().done() else Tokenizer(self.path)

    @property
    def state(self) -> str:
        if not (self._engine and self._engine.done()):
            return "is loading"
        return "failed to load" if self._engine.exception() else ""

    @property
    def capable(self) -> bool:
        return self._tokenizer.large

    @property
    def tokens(self) -> int:
        return (self._loaded.usage.tokens if self._loaded else 0) + (self._critic.tokens if self._critic else 0)

    @property
    def effort(self) -> float:
        return self._loaded.usage.awaited if self._loaded else 0

    def count(self, text: str) -> int:
        return len(self._tokenizer.tokenize(text))

    def limits(self, clock: Clock) -> tuple[int, float]:
        engine = self.engine(clock)
        return engine.cells, engine.speed

    def replies(self, prompt: Prompt, rows: int, rng: Random, clock: Clock) -> Pool:
        return Pool(engine := self.engine(clock), prompt.tokens(engine), rows, rng, self.trace)

    def stream(self, prompt: Prompt, heat: Sequence[float], limit: int, rng: Random, clock: Clock) -> Iterator[Reply]:
        return self.replies(prompt, len(heat), rng, clock).growing(limit, NEVER, heat, prompt.user)

    @contextmanager
    def critic(self, clock: Clock) -> Iterator[Chat]:
        engine, other = self.engine(clock), self._critic
        if other and other.path not in self._adapters:
            self._adapters[other.path] = engine.adapter(other.path)
        if other and (adapter := self._adapters[other.path]):
            engine.wear(adapter)
            try:
                yield self
            finally:
                engine.wear(None)
        else:
            yield other or self

    def close(self) -> None:
        if self._critic:
            self._critic.close()
        if loaded := self._engine:
            self._open.cancelled.set()
            self._background.submit(lambda: loaded.result().close())
        if tokenizer := vars(self).pop("_tokenizer", None):
            self._background.submit(tokenizer.close)
