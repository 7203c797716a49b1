"""Loads a model in the background, and lets it read there, while tests run."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from pathlib import Path
from threading import Event
from typing import TYPE_CHECKING

from reflexi.agent.clock import Clock
from reflexi.agent.models.trajectory import preamble

if TYPE_CHECKING:
    from reflexi.agent.models.engine import Engine
    from reflexi.agent.models.llama import Tokenizer


class Loader:
    def __init__(self, name: str, path: Path, critic: Path | None = None) -> None:
        """`critic` is another model, or an adapter for this one. Without it, the model is its own critic."""
        self.name, self.path = name, path
        self._critic = critic and Loader(critic.stem, critic)
        self._adapters: dict[Path, object | None] = {}
        self._engine: Future[Engine] | None = None
        self._tokenizer: Tokenizer | None = None
        self._background, self._wanted = ThreadPoolExecutor(1, "model"), Event()
        self._jobs: list[Future[None]] = []

    def start(self) -> Future[Engine]:
        if not self._engine:
            self._engine = self._background.submit(self._load)
            self.meanwhile(lambda engine: engine.read(preamble(engine)))
        return self._engine

    def meanwhile(self, work: Callable[[Engine], object]) -> None:
        """Do `work` on the cores that tests leave idle. It is cut short once the engine is asked for."""
        self._wanted.clear()
        loaded = self.start()
        self._jobs.append(self._background.submit(lambda: loaded.result().on_spare_cores(work, self._wanted)))

    @property
    def state(self) -> str:
        if not (self._engine and self._engine.done()):
            return "is loading"
        return "failed to load" if self._engine.exception() else ""

    def _load(self) -> Engine:
        from reflexi.agent.models.engine import Engine

        return Engine(self.path)

    def engine(self, clock: Clock) -> Engine:
        """The loaded model, which stops working when `clock` says so."""
        loaded = self.start()
        self._wanted.set()
        while wait(self._jobs, 0.05).not_done:  # Whatever went wrong in one will do so again for the caller.
            clock.check()
        self._jobs.clear()
        engine = loaded.result()
        engine.checkpoint = clock.check
        return engine

    def count(self, text: str) -> int:
        """Its tokens. That takes only the vocabulary, so the search can begin while the weights load."""
        from reflexi.agent.models.llama import Tokenizer

        if self.start().done():
            return len(self.start().result().tokenize(text))
        self._tokenizer = self._tokenizer or Tokenizer(self.path)
        return len(self._tokenizer.tokenize(text))

    @contextmanager
    def critic(self, clock: Clock) -> Iterator[Engine]:
        engine, other = self.engine(clock), self._critic
        if other and other.path not in self._adapters:
            self._adapters[other.path] = engine.adapter(other.path)
        if other and (adapter := self._adapters[other.path]):
            engine.wear(adapter)
            try:
                yield engine
            finally:
                engine.wear(None)
        else:
            yield other.engine(clock) if other else engine

    @property
    def tokens(self) -> int:
        """How many the model and its critic have read and written so far."""
        own = self._engine.result().usage.tokens if self._engine and not self.state else 0
        return own + (self._critic.tokens if self._critic else 0)

    def close(self) -> None:
        if self._critic:
            self._critic.close()
        if self._tokenizer:
            self._tokenizer.close()
            self._tokenizer = None
        if loaded := self._engine:
            self._wanted.set()
            self._background.submit(lambda: loaded.result().close())
