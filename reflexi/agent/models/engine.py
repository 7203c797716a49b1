"""Runs a model in llama.cpp, through its low-level bindings.

The cache holds one trunk, and short branches that each share the trunk up to their fork.
"""

from __future__ import annotations

import ctypes
import os
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from threading import Event
from typing import Any, NamedTuple

import llama_cpp as ll
import numpy as np
from numpy.typing import NDArray

from reflexi.agent.clock import Clock
from reflexi.agent.code.lines import shared_prefix
from reflexi.agent.errors import UserError
from reflexi.agent.models.llama import Tokenizer, cores, reason

CELLS, LARGE_CELLS = 2560, 10_240  # A large model reads whole briefs.
PARKED_CELLS = 320  # Finished branches are kept for their runners-up, but every kept cell slows attention.
SEQUENCES = 64
TOP = 12
SPARE_CHUNK = 32  # All the cores join in only once a batch has ended.

Logits = NDArray[np.float32]
Choices = list[tuple[int, float]]
"""The likeliest next tokens with their log-probabilities, best first."""


class Branch(NamedTuple):
    at: int
    """How many of the trunk's tokens come before it."""
    tokens: tuple[int, ...]


class Forced(NamedTuple):
    """What the model thought at one position of a text that it was made to read."""

    choices: Choices
    logprob: float


@dataclass
class Usage:
    tokens: int = 0
    seconds: float = 0.0
    awaited: float = 0
    """The effort of what was not read in the background. A batch costs as much again as two tokens."""


def _choices(row: Logits) -> tuple[Choices, float]:
    """The top of one row, and the row's log-sum-exp. Tokens far below the best add nothing to either."""
    peak = float(row.max())
    near = np.flatnonzero(row > peak - 20)
    logits = row[near]
    total = peak + float(np.log(np.exp(logits - peak).sum()))
    top = np.argpartition(-logits, TOP)[:TOP] if len(near) > TOP else np.arange(len(near))
    top = top[np.argsort(-logits[top])]
    return list(zip(near[top].tolist(), (logits[top] - total).tolist(), strict=True)), total


class Engine(Tokenizer):
    def __init__(self, path: Path, watch: Callable[[int, bool, object], bool] | None = None) -> None:
        """`watch` is asked about each of ggml's tensors, and then shown those that it wants."""
        super().__init__(path, weights=True)
        model = self._model
        # A copy of recurrent state at an earlier position would silently share the latest state.
        self.forkable = not (ll.llama_model_is_hybrid(model) or ll.llama_model_is_recurrent(model))
        self._chunk = 256 if ll.llama_supports_gpu_offload() else 64
        params = ll.llama_context_default_params()
        self.cells = max(CELLS, min(LARGE_CELLS, ll.llama_model_n_ctx_train(model)) * self.large)
        params.n_ctx, params.kv_unified = self.cells, True
        params.n_seq_max = SEQUENCES if self.forkable else 1
        params.n_batch = params.n_ubatch = 256
        params.n_threads = params.n_threads_batch = self._cores = cores()
        if watch:
            self._watch = params.cb_eval = ll.ggml_backend_sched_eval_callback(watch)
        self._context: Any = ll.llama_init_from_model(model, params)
        if not self._context:
            super().close()
            raise UserError(f"Could not start {path} ({reason()}): try a smaller model.")
        self._memory: Any = ll.llama_get_memory(self._context)
        self._batch = ll.llama_batch_init(params.n_batch, 0, 1)
        self._cached: list[int] = []
        self._held: dict[int, Branch] = {}  # By sequence id, least recently used first.
        self.vocabulary = ll.llama_vocab_n_tokens(self._vocab)
        self.usage, self._aside = Usage(), False
        self.checkpoint: Callable[[], None] = lambda: None
        """Called between batches. It may raise to stop the work."""

    def close(self) -> None:
        if self._context:
            ll.llama_batch_free(self._batch)
            ll.llama_free(self._context)
            super().close()
            self._context = None

    def aside(self, work: Callable[[Engine], object], wanted: Event, clock: Clock) -> None:
        """Leave half the cores to tests until the engine is `wanted`.

        The work is done whole, in the same batches, whenever that comes. Otherwise timing would change the logits.
        """

        def checkpoint() -> None:
            clock.check()
            threads = self._cores if wanted.is_set() else max(1, self._cores // 2)
            ll.llama_set_n_threads(self._context, threads, threads)

        chunk, self._chunk, self.checkpoint, self._aside = self._chunk, SPARE_CHUNK, checkpoint, True
        try:
            work(self)
        finally:
            self._chunk, self._aside = chunk, False
            ll.llama_set_n_threads(self._context, self._cores, self._cores)

    @cached_property
    def speed(self) -> float:
        """Tokens read in a second."""
        start = time.perf_counter()
        self.read(list(range(1000, 1000 + self._chunk)))
        return self._chunk / (time.perf_counter() - start)

    def adapter(self, path: Path) -> object | None:
        """The LoRA GGUF at `path`, or None if it is not one that fits this model."""
        return ll.llama_adapter_lora_init(self._model, os.fsencode(path)) or None

    def wear(self, adapter: Any) -> None:
        """Switch to an adapter, or back to the bare model."""
        self.read([])  # What the cache holds was computed with other weights.
        adapters = (ll.llama_adapter_lora_p_ctypes * 1)(adapter)
        ll.llama_set_adapters_lora(self._context, adapters, int(bool(adapter)), (ctypes.c_float * 1)(1))

    def _decode(self, items: Sequence[tuple[int, int, int, bool]]) -> Logits:
        """Logits after each wanted item of (token, position, sequence, wanted). The next call overwrites them."""
        batch: Any = self._batch
        batch.n_tokens = len(items)
        for i, item in enumerate(items):
            batch.token[i], batch.pos[i], batch.seq_id[i][0], batch.logits[i] = item
            batch.n_seq_id[i] = 1
        start = time.perf_counter()
        if code := ll.llama_decode(self._context, batch):
            raise UserError(f"The model failed (llama.cpp code {code}: {reason()}).")
        shape = (sum(item[3] for item in items), self.vocabulary)
        rows = np.ctypeslib.as_array(ll.llama_get_logits(self._context), shape) if shape[0] else np.empty(shape, "f")
        self.usage.tokens += len(items)
        self.usage.awaited += 0 if self._aside else len(items) + 2
        self.usage.seconds += time.perf_counter() - start
        return rows

    def logits(self, tokens: Sequence[int], last: int = 1) -> Iterator[Logits]:
        """Put `tokens` in the cache, reusing what it holds. Yield the logits after each of the `last` ones."""
        same = min(shared_prefix(self._cached, tokens), len(tokens) - last)
        self._release_all()
        if same < len(self._cached) and not self.forkable:
            same = 0
        ll.llama_memory_seq_rm(self._memory, 0, same, -1)
        del self._cached[same:]
        for start in range(same, len(tokens), self._chunk):
            self.checkpoint()
            span = range(start, min(start + self._chunk, len(tokens)))
            rows = self._decode([(tokens[i], i, 0, i >= len(tokens) - last) for i in span])
            self._cached += tokens[span.start : span.stop]
            yield from rows

    def reading(self, tokens: Sequence[int], forced: int) -> Iterator[Forced]:
        """Make `tokens` the trunk, and yield what the model thought of each of the last `forced` ones."""
        for at, row in enumerate(self.logits(tokens, forced + 1 if forced else 0), len(tokens) - forced):
            if at < len(tokens):
                choices, total = _choices(row)
                yield Forced(choices, float(row[tokens[at]]) - total)

    def read(self, tokens: Sequence[int], forced: int = 0) -> list[Forced]:
        return list(self.reading(tokens, forced))

    def weigh(self, tokens: Sequence[int], last: int) -> list[float]:
        """The log-probabilities of the `last` tokens. Where it can, it reads them aside and leaves the trunk whole."""
        same = min(shared_prefix(self._cached, tokens), len(tokens) - last - 1)
        if not (last and self.forkable and len(tokens) - same <= self._chunk <= self.cells - len(self._cached)):
            return [step.logprob for step in self.read(tokens, last)]
        self._release_all()
        self.checkpoint()
        ll.llama_memory_seq_cp(self._memory, 0, 1, 0, same)
        rows = self._decode([(tokens[i], i, 1, i >= len(tokens) - last - 1) for i in range(same, len(tokens) - 1)])
        ll.llama_memory_seq_rm(self._memory, 1, -1, -1)
        return [float(row[token]) - _choices(row)[1] for row, token in zip(rows, tokens[-last:], strict=True)]

    def plant(self, tokens: list[int]) -> None:
        """Make `tokens` the trunk, keeping its branches if it already is."""
        if tokens != self._cached:
            self.read(tokens)

    def predict(self, tokens: Sequence[int], last: int = 1) -> list[Choices]:
        """The choices after each of the `last` tokens."""
        return [_choices(row)[0] for row in self.logits(tokens, last)]

    def _release(self, sequence: int) -> None:
        ll.llama_memory_seq_rm(self._memory, sequence, -1, -1)
        del self._held[sequence]

    def _release_all(self) -> None:
        for sequence in list(self._held):
            self._release(sequence)

    def _seat(self, branch: Branch, busy: dict[int, int]) -> tuple[int, int]:
        """A sequence that holds as much of `branch` as any does, and the number of its tokens held.

        `busy` gives that number for the sequences already seated in this batch.
        """
        donor, known = 0, 0
        for sequence, held in self._held.items():
            if held.at == branch.at:
                shared = shared_prefix(held.tokens[: busy.get(sequence)], branch.tokens[:-1])
                if sequence not in busy and shared == len(held.tokens) == len(branch.tokens) - 1:
                    del self._held[sequence]
                    return sequence, shared
                if shared > known:
                    donor, known = sequence, shared
        sequence = next(s for s in range(1, SEQUENCES) if s not in self._held and s not in busy)
        ll.llama_memory_seq_cp(self._memory, donor, sequence, 0, branch.at + known)
        return sequence, known

    def step(self, branches: Sequence[Branch]) -> list[Choices]:
        """The next token's choices on each branch, decoded together. With the trunk, they must fit in `cells`."""
        tips = {Branch(at, tokens[:-1]) for at, tokens in branches}
        parked = [sequence for sequence, held in self._held.items() if held not in tips]
        room = min(PARKED_CELLS, self.cells - len(self._cached) - sum(len(branch.tokens) for branch in branches))
        cells = sum(len(self._held[sequence].tokens) for sequence in parked)
        while parked and (cells > room or len(self._held) + len(branches) >= SEQUENCES):
            cells -= len(self._held[parked[0]].tokens)
            self._release(parked.pop(0))
        items: list[tuple[int, int, int, bool]] = []
        busy: dict[int, int] = {}
        for branch in branches:
            sequence, known = self._seat(branch, busy)
            busy[sequence] = known
            self._held[sequence] = branch
            size = len(branch.tokens)
            items += [(branch.tokens[i], branch.at + i, sequence, i == size - 1) for i in range(known, size)]
        found: list[Choices] = []
        for start in range(0, len(items), self._chunk):
            self.checkpoint()
            found += [_choices(row)[0] for row in self._decode(items[start : start + self._chunk])]
        return found
