"""Rounds a GGUF's weights with llama.cpp, sparing those whose inputs are large on code."""

import ctypes
import inspect
import os
from collections import defaultdict
from collections.abc import Mapping
from contextlib import closing
from importlib import import_module
from pathlib import Path

import llama_cpp as ll
import numpy as np
from llama_cpp._ggml import libggml

from reflexi.agent.errors import UserError
from reflexi.agent.models import llama
from reflexi.agent.models.engine import Engine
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


def importance(path: Path) -> dict[str, Tensor]:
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


def quantization_types() -> dict[str, int]:
    prefix = "LLAMA_FTYPE_MOSTLY_"
    names = ["F16", "Q8_0", "Q6_K", "Q5_K_M", "Q5_K_S", "Q5_1", "Q5_0", "Q4_K_M", "Q4_K_S", "Q4_1", "Q4_0"]
    return {name: getattr(ll, prefix + name) for name in [*names, "IQ4_NL", "IQ4_XS", "Q3_K_M", "Q3_K_S", "Q2_K"]}


def quantize_file(source: Path, target: Path, kind: str, matrix: Mapping[str, Tensor]) -> None:
    llama.start()
    params, floats = ll.llama_model_quantize_default_params(), ctypes.POINTER(ctypes.c_float)
    entry, override = ll.llama_model_imatrix_data, ll.llama_model_tensor_override
    if entries := [entry(name.encode(), sums.ctypes.data_as(floats), len(sums)) for name, sums in matrix.items()]:
        params.imatrix = (entry * (len(entries) + 1))(*entries)  # An empty entry ends each list.
    if kind == "Q4_0":  # Given an importance matrix, llama.cpp would make some of these Q4_1, which is slower.
        params.tt_overrides = (override * 2)(override(b"ffn_down", ll.GGML_TYPE_Q4_0))
    params.ftype, params.nthread = quantization_types()[kind], llama.cores()
    if ll.llama_model_quantize(os.fsencode(source), os.fsencode(target), ctypes.byref(params)):
        raise UserError(f"Could not quantise to {kind}: {llama.reason()}.")
