"""Loads a model in the background, so that the first tests run meanwhile."""

from collections.abc import Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager
from pathlib import Path
from threading import Thread
from typing import TYPE_CHECKING

from reflexi.agent.clock import Clock

if TYPE_CHECKING:
    from reflexi.agent.model.engine import Engine
    from reflexi.agent.model.llama import Tokenizer


class Loader:
    def __init__(self, name: str, path: Path, critic: Path | None = None) -> None:
        """`critic` is another model, or an adapter for this one. Without it, the model is its own critic."""
        self.name, self.path = name, path
        self._critic = critic and Loader(critic.stem, critic)
        self._adapters: dict[Path, object | None] = {}
        self._engine: Future[Engine] | None = None
        self._tokenizer: Tokenizer | None = None

    def start(self) -> "Future[Engine]":
        if not self._engine:
            self._engine = Future()
            Thread(target=self._load, args=[self._engine], daemon=True).start()
        return self._engine

    @property
    def state(self) -> str:
        if not (self._engine and self._engine.done()):
            return "is loading"
        return "failed to load" if self._engine.exception() else ""

    def _load(self, future: "Future[Engine]") -> None:
        try:
            from reflexi.agent.model.engine import Engine

            future.set_result(Engine(self.path))
        except Exception as error:
            future.set_exception(error)

    def engine(self, clock: Clock) -> "Engine":
        """The loaded model, which stops working when `clock` says so."""
        while not wait([self.start()], 0.05).done:
            clock.check()
        engine = self.start().result()
        engine.checkpoint = clock.check
        return engine

    def count(self, text: str) -> int:
        """Its tokens. That takes only the vocabulary, so the search can begin while the weights load."""
        from reflexi.agent.model.llama import Tokenizer

        if self.start().done():
            return len(self.start().result().tokenize(text))
        self._tokenizer = self._tokenizer or Tokenizer(self.path)
        return len(self._tokenizer.tokenize(text))

    @contextmanager
    def critic(self, clock: Clock) -> Iterator["Engine"]:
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
        if self._engine:
            self._engine.add_done_callback(lambda done: None if done.exception() else done.result().close())
