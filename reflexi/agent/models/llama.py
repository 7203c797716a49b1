"""What every use of llama.cpp starts from: its log, its threads, and a model's vocabulary."""

import ctypes
import mmap
import os
import sys
from collections import deque
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import llama_cpp as ll
import psutil
from llama_cpp.llama_chat_format import Jinja2ChatFormatter

from reflexi.agent.errors import UserError

LARGE = 32 * 2048**2

_errors: deque[str] = deque(maxlen=4)


@ll.llama_log_callback  # type: ignore[untyped-decorator]
def _log(level: int, text: bytes, _: object) -> None:
    if level == 4:
        _errors.append(text.decode(errors="replace").strip())


def start() -> None:
    _errors.clear()
    ll.llama_log_set(_log, ctypes.c_void_p())
    ll.llama_backend_init()


def reason() -> str:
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


def _ask_for_huge_pages() -> None:
    """Linux gives them only to memory that asks. The weights then load, and are freed, in half the time."""
    for line in Path("/proc/self/maps").read_bytes().splitlines():
        span, rights, _, _, _, *name = line.split()
        low, high = (int(address, 16) for address in span.split(b"-"))
        if high - low > 2**28 and rights == b"rw-p" and not name:
            ctypes.CDLL(None).madvise(ctypes.c_void_p(low), ctypes.c_size_t(high - low), mmap.MADV_HUGEPAGE)


@ll.llama_progress_callback  # type: ignore[untyped-decorator]
def _loading(progress: float, _: object) -> bool:
    """The first call comes once the weights' memory is reserved, and before it is touched."""
    if not progress and sys.platform == "linux":
        _ask_for_huge_pages()
    return True


class Tokenizer:
    def __init__(self, path: Path, *, weights: bool = False) -> None:
        start()
        params = ll.llama_model_default_params()
        params.vocab_only, params.progress_callback = not weights, _loading
        # A prompt is tokenized in pieces, and a SentencePiece vocabulary would put a space before each.
        overrides = (ll.llama_model_kv_override * 2)()
        overrides[0].tag, overrides[0].key = ll.LLAMA_KV_OVERRIDE_TYPE_BOOL, b"tokenizer.ggml.add_space_prefix"
        params.kv_overrides = overrides
        self._model: Any = ll.llama_model_load_from_file(os.fsencode(path), params)
        if not self._model:
            raise UserError(f"{path} is not a usable GGUF model ({reason()}): download or build it again.")
        self._vocab: Any = ll.llama_model_get_vocab(self._model)
        self._pieces: dict[int, bytes] = {}

    def close(self) -> None:
        if model := vars(self).pop("_model", None):
            ll.llama_model_free(model)

    def _fact(self, key: str) -> str:
        out = ctypes.create_string_buffer(256)
        ll.llama_model_meta_val_str(self._model, key.encode(), out, len(out))
        return out.value.decode(errors="replace")

    @cached_property
    def large(self) -> bool:
        """Whether it has about three billion parameters or more. Its weights need not be loaded."""
        kind = self._fact("general.architecture")
        depth, width = (int(self._fact(f"{kind}.{key}") or 0) for key in ("block_count", "embedding_length"))
        return depth * width**2 >= LARGE or bool(self._fact(f"{kind}.expert_count").strip("0"))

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
