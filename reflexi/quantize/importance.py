"""An importance matrix: how large each weight's inputs are on code, so that rounding spares those that matter."""

import ctypes
import inspect
from collections import defaultdict
from contextlib import closing
from importlib import import_module
from pathlib import Path

import numpy as np
from llama_cpp._ggml import libggml

from reflexi.agent.model.engine import Engine
from reflexi.quantize.weights import Tensor

SAMPLES, SAMPLE_TOKENS = ["bisect", "fnmatch", "shlex", "colorsys"], 384  # From Python's own library.
# What llama.cpp calls each activation, and the weights that it is multiplied by.
FEEDS = {
    "attn_norm": ["attn_q", "attn_k", "attn_v"],
    "kqv_out": ["attn_output"],
    "ffn_norm": ["ffn_gate", "ffn_up"],
    "ffn_swiglu": ["ffn_down"],
}
_name = ctypes.CFUNCTYPE(ctypes.c_char_p, ctypes.c_void_p)(("ggml_get_name", libggml))
_rows = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_void_p)(("ggml_nrows", libggml))
_size = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_void_p)(("ggml_nelements", libggml))
_copy = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_size_t, ctypes.c_size_t)(
    ("ggml_backend_tensor_get", libggml)
)


def measure(path: Path) -> dict[str, Tensor]:
    """For each weight of the model at `path`, the sum of the squares of its inputs, by column."""
    sums: defaultdict[str, Tensor] = defaultdict(lambda: np.zeros(1, np.float32))

    def watch(tensor: int, asking: bool, _: object) -> bool:
        kind, _, layer = _name(tensor).decode().partition("-")
        if asking:
            return kind in FEEDS and layer.isdecimal()
        values = np.empty(_size(tensor), np.float32)
        _copy(tensor, values.ctypes.data, 0, values.nbytes)
        for weight in (f"blk.{layer}.{name}.weight" for name in FEEDS[kind] if values.size):
            sums[weight] = sums[weight] + np.square(values.reshape(_rows(tensor), -1)).sum(0)
        return True

    with closing(Engine(path, watch)) as engine:
        for name in SAMPLES:
            tokens = engine.tokenize(inspect.getsource(import_module(name)))[:SAMPLE_TOKENS]
            engine.read(tokens, len(tokens) - 1)  # The last layer skips every token whose logits are not wanted.
    return dict(sums)
