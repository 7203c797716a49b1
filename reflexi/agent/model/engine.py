"""Every call into llama.cpp. Its low-level bindings change between releases, so they stay in this module.

The cache holds one trunk, and short branches that each share the trunk up to their fork.
"""

import ctypes
import os
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import llama_cpp as ll
import numpy as np
import psutil
from llama_cpp.llama_chat_format import Jinja2ChatFormatter
from numpy.typing import NDArray

from reflexi.agent.code.lines import shared_prefix
from reflexi.agent.errors import UserError

CELLS = 2560
PARKED_CELLS = 320  # Finished branches are kept for their runners-up, but every kept cell slows attention.
SEQUENCES = 64
TOP = 12

Logits = NDArray[np.float32]
Choices = list[tuple[int, float]]
"""The likeliest next tokens with their log-probabilities, best first."""

_errors: deque[str] = deque(maxlen=4)


@ll.llama_log_callback  # type: ignore[untyped-decorator]
def _log(level: int, text: bytes, _: object) -> None:
    if level == 4:
        _errors.append(text.decode(errors="replace").strip())


def _start() -> None:
    _errors.clear()
    ll.llama_log_set(_log, ctypes.c_void_p())
    ll.llama_backend_init()


def _reason() -> str:
    return _errors[0].split(": ", 1)[-1] if _errors else "llama.cpp gave no reason"


def cores() -> int:
    """The physical cores that this process may use. Spare threads would spin against each other."""
    logical = psutil.cpu_count() or 1
    count = psutil.cpu_count(logical=False) or logical
    if hasattr(os, "sched_getaffinity"):
        siblings = [Path(f"/sys/devices/system/cpu/cpu{n}/topology/core_cpus") for n in os.sched_getaffinity(0)]
        count = len({path.read_text() if path.exists() else path for path in siblings})
    quota = Path("/sys/fs/cgroup/cpu.max")
    if quota.exists() and (words := quota.read_text().split())[0] != "max":
        count = min(count, int(words[0]) // int(words[1]))
    return max(1, count)


def quantization_types() -> dict[str, int]:
    prefix = "LLAMA_FTYPE_MOSTLY_"
    names = ["F16", "Q8_0", "Q6_K", "Q5_K_M", "Q5_K_S", "Q5_1", "Q5_0", "Q4_K_M", "Q4_K_S", "Q4_1", "Q4_0"]
    return {name: getattr(ll, prefix + name) for name in [*names, "IQ4_NL", "IQ4_XS", "Q3_K_M", "Q3_K_S", "Q2_K"]}


def quantize_file(source: Path, target: Path, kind: str, importance: Mapping[str, NDArray[np.float32]]) -> None:
    _start()
    params, floats = ll.llama_model_quantize_default_params(), ctypes.POINTER(ctypes.c_float)
    entry, override = ll.llama_model_imatrix_data, ll.llama_model_tensor_override
    if entries := [entry(name.encode(), sums.ctypes.data_as(floats), len(sums)) for name, sums in importance.items()]:
        params.imatrix = (entry * (len(entries) + 1))(*entries)  # An empty entry ends each list.
    if kind == "Q4_0":  # Given an importance matrix, llama.cpp would make some of these Q4_1, which is slower.
        params.tt_overrides = (override * 2)(override(b"ffn_down", ll.GGML_TYPE_Q4_0))
    params.ftype, params.nthread = quantization_types()[kind], cores()
    if ll.llama_model_quantize(os.fsencode(source), os.fsencode(target), ctypes.byref(params)):
        raise UserError(f"Could not quantise to {kind}: {_reason()}.")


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


def _choices(row: Logits) -> tuple[Choices, float]:
    """The top of one row, and the row's log-sum-exp. Tokens far below the best add nothing to either."""
    peak = float(row.max())
    near = np.flatnonzero(row > peak - 20)
    logits = row[near]
    total = peak + float(np.log(np.exp(logits - peak).sum()))
    top = np.argpartition(-logits, TOP)[:TOP] if len(near) > TOP else np.arange(len(near))
    top = top[np.argsort(-logits[top])]
    return list(zip(near[top].tolist(), (logits[top] - total).tolist(), strict=True)), total


class Engine:
    cells = CELLS

    def __init__(self, path: Path, watch: Callable[[int, bool, object], bool] | None = None) -> None:
        """`watch` is asked about each of ggml's tensors, and then shown those that it wants."""
        _start()
        model = ll.llama_model_load_from_file(os.fsencode(path), ll.llama_model_default_params())
        if not model:
            raise UserError(f"{path} is not a usable GGUF model ({_reason()}): download or build it again.")
        self._model = model
        # A copy of recurrent state at an earlier position would silently share the latest state.
        self.forkable = not (ll.llama_model_is_hybrid(model) or ll.llama_model_is_recurrent(model))
        self._chunk = 256 if ll.llama_supports_gpu_offload() else 64
        params = ll.llama_context_default_params()
        params.n_ctx, params.kv_unified = CELLS, True
        params.n_seq_max = SEQUENCES if self.forkable else 1
        params.n_batch = params.n_ubatch = 256
        params.n_threads = params.n_threads_batch = cores()
        if watch:
            self._watch = params.cb_eval = ll.ggml_backend_sched_eval_callback(watch)
        self._context: Any = ll.llama_init_from_model(model, params)
        if not self._context:
            ll.llama_model_free(model)
            raise UserError(f"Could not start {path} ({_reason()}): try a smaller model.")
        self._vocab: Any = ll.llama_model_get_vocab(model)
        self._memory: Any = ll.llama_get_memory(self._context)
        self._batch = ll.llama_batch_init(params.n_batch, 0, 1)
        self._pieces: dict[int, bytes] = {}
        self._cached: list[int] = []
        self._held: dict[int, Branch] = {}  # By sequence id, least recently used first.
        self.vocabulary = ll.llama_vocab_n_tokens(self._vocab)
        self.usage = Usage()
        self.checkpoint: Callable[[], None] = lambda: None
        """Called between batches. It may raise to stop the work."""

    def close(self) -> None:
        if self._context:
            ll.llama_batch_free(self._batch)
            ll.llama_free(self._context)
            ll.llama_model_free(self._model)
            self._context = None

    def adapter(self, path: Path) -> object | None:
        """The LoRA GGUF at `path`, or None if it is not one that fits this model."""
        return ll.llama_adapter_lora_init(self._model, os.fsencode(path)) or None

    def wear(self, adapter: Any) -> None:
        """Switch to an adapter, or back to the bare model."""
        self.read([])  # What the cache holds was computed with other weights.
        adapters = (ll.llama_adapter_lora_p_ctypes * 1)(adapter)
        ll.llama_set_adapters_lora(self._context, adapters, int(bool(adapter)), (ctypes.c_float * 1)(1))

    def tokenize(self, text: str, *, special: bool = False) -> list[int]:
        data = text.encode(errors="replace")
        out = (ll.llama_token * (len(data) + 8))()
        return list(out[: ll.llama_tokenize(self._vocab, data, len(data), out, len(out), False, special)])

    def piece(self, token: int) -> bytes:
        if token not in self._pieces:
            out = ctypes.create_string_buffer(1024)
            size = ll.llama_token_to_piece(self._vocab, token, out, len(out), 0, True)
            self._pieces[token] = out.raw[:size]
        return self._pieces[token]

    def spell(self, tokens: Sequence[int]) -> bytes:
        return b"".join(map(self.piece, tokens))

    def ends(self, token: int) -> bool:
        return bool(ll.llama_vocab_is_eog(self._vocab, token) or ll.llama_vocab_is_control(self._vocab, token))

    def chat(self, system: str, user: str) -> list[int]:
        """The model's own template, up to the start of its reply. Control tokens in either message stay text."""
        template = ll.llama_model_chat_template(self._model, None)
        if not template:
            raise UserError("This model has no chat template: choose an instruction-tuned one with --model.")
        bos, eos = ll.llama_vocab_bos(self._vocab), ll.llama_vocab_eos(self._vocab)
        bos_text, eos_text = (self.piece(token).decode() if token >= 0 else "" for token in (bos, eos))
        messages: Any = [{"role": "system", "content": "\0"}, {"role": "user", "content": "\0"}]
        try:
            frame = Jinja2ChatFormatter(template.decode(), eos_text, bos_text)(messages=messages, enable_thinking=False)
            before, between, after = (self.tokenize(part, special=True) for part in frame.prompt.split("\0"))
        except ValueError as error:
            raise UserError("This model's chat template takes no system message: choose another.") from error
        if ll.llama_vocab_get_add_bos(self._vocab) and before[:1] != [bos]:
            before.insert(0, bos)
        return before + self.tokenize(system) + between + self.tokenize(user) + after

    def _decode(self, items: Sequence[tuple[int, int, int, bool]]) -> Logits:
        """Logits after each wanted item of (token, position, sequence, wanted). The next call overwrites them."""
        batch: Any = self._batch
        batch.n_tokens = len(items)
        for i, item in enumerate(items):
            batch.token[i], batch.pos[i], batch.seq_id[i][0], batch.logits[i] = item
            batch.n_seq_id[i] = 1
        start = time.perf_counter()
        if code := ll.llama_decode(self._context, batch):
            raise UserError(f"The model failed (llama.cpp code {code}: {_reason()}).")
        shape = (sum(item[3] for item in items), self.vocabulary)
        rows = np.ctypeslib.as_array(ll.llama_get_logits(self._context), shape) if shape[0] else np.empty(shape, "f")
        self.usage.tokens += len(items)
        self.usage.seconds += time.perf_counter() - start
        return rows

    def logits(self, tokens: Sequence[int], last: int = 1) -> Iterator[Logits]:
        """Put `tokens` in the cache, reusing what it holds. Yield the logits after each of the `last` ones."""
        same = min(shared_prefix(self._cached, tokens), len(tokens) - last)
        for sequence in list(self._held):
            self._release(sequence)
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

    def read(self, tokens: Sequence[int], forced: int = 0) -> list[Forced]:
        """Make `tokens` the trunk, and return what the model thought of each of the last `forced` ones."""
        found: list[Forced] = []
        for row in self.logits(tokens, forced + 1 if forced else 0):
            if len(found) < forced:
                choices, total = _choices(row)
                found.append(Forced(choices, float(row[tokens[len(found) - forced]]) - total))
        return found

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
