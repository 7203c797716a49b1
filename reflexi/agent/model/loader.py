"""Loads a model in the background, so that the first tests run meanwhile."""

from concurrent.futures import Future, wait
from pathlib import Path
from threading import Thread
from typing import TYPE_CHECKING

from reflexi.agent.clock import Clock

if TYPE_CHECKING:
    from reflexi.agent.model.engine import Engine


class Loader:
    def __init__(self, name: str, path: Path) -> None:
        self.name, self.path = name, path
        self._engine: Future[Engine] | None = None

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

    def close(self) -> None:
        if self._engine:
            self._engine.add_done_callback(lambda done: None if done.exception() else done.result().close())
