"""Converts a safetensors checkpoint to an F16 GGUF, holding one tensor at a time."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gguf
import numpy as np

from reflexi.agent.errors import UserError
from reflexi.quantize.vocabulary import write_vocabulary
from reflexi.quantize.weights import Adapter, Tensor, Tensors, read_json

ARCHITECTURES = {"llama": gguf.MODEL_ARCH.LLAMA, "qwen2": gguf.MODEL_ARCH.QWEN2, "qwen3": gguf.MODEL_ARCH.QWEN3}
ARCHITECTURES["smollm3"] = gguf.MODEL_ARCH.SMOLLM3


def read_config(folder: Path) -> dict[str, Any]:
    """The checkpoint's hyperparameters with defaults filled in, or a refusal."""
    config = read_json(folder / "config.json")
    if (kind := config.get("model_type")) not in ARCHITECTURES:
        raise UserError(f"The {kind} architecture is not supported, only {', '.join(ARCHITECTURES)}: use a ready GGUF.")
    rope = {"rope_theta": config.get("rope_theta", 10000.0)}
    rope |= config.get("rope_parameters") or config.get("rope_scaling") or {}
    scaling = rope.setdefault("rope_type", rope.get("type", "default"))
    if scaling not in ("default", "llama3"):
        raise UserError(f"Rope scaling of type {scaling} is not supported: use a ready-made GGUF of this model.")
    for feature in ("quantization_config", "use_sliding_window"):
        if config.get(feature):
            raise UserError(f"Checkpoints with {feature} are not supported: use a ready-made GGUF of this model.")
    unrotated = [layer for layer, rotated in enumerate(config.get("no_rope_layers") or (), 1) if not rotated]
    if kind == "smollm3" and unrotated != list(range(4, config["num_hidden_layers"] + 1, 4)):
        raise UserError("llama.cpp leaves rope out of every fourth layer of a SmolLM3, and this one differs.")
    heads = config["num_attention_heads"]
    return config | {
        "rope": rope,
        "head_dim": config.get("head_dim") or config["hidden_size"] // heads,
        "num_key_value_heads": config.get("num_key_value_heads") or heads,
    }


def _write_hyperparameters(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_F16)
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_key_length(config["head_dim"])
    writer.add_value_length(config["head_dim"])
    writer.add_rope_dimension_count(config["head_dim"])
    writer.add_rope_freq_base(config["rope"]["rope_theta"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_vocab_size(config["vocab_size"])


def _rope_factors(rope: dict[str, Any], size: int) -> Tensor:
    """Llama 3 slows long wavelengths by `factor`, leaves short ones, and blends those between."""
    wavelengths = 2 * math.pi * rope["rope_theta"] ** (np.arange(0, size, 2) / size)
    low, high = rope["low_freq_factor"], rope["high_freq_factor"]
    blend = np.clip((rope["original_max_position_embeddings"] / wavelengths - low) / (high - low), 0, 1)
    return np.asarray(1 / ((1 - blend) / rope["factor"] + blend), np.float32)


def in_gguf_order(config: dict[str, Any], name: str, weight: Tensor) -> Tensor:
    """For llama and SmolLM3, llama.cpp rotates neighbouring rows where transformers rotates a head's two halves."""
    if config["model_type"] not in ("llama", "smollm3") or name.split(".")[-2] not in ("q_proj", "k_proj"):
        return weight
    return weight.reshape(-1, 2, config["head_dim"] // 2, *weight.shape[1:]).swapaxes(1, 2).reshape(weight.shape)


def _storage(shape: tuple[int, ...]) -> np.dtype[Any]:
    return np.dtype(np.float32 if len(shape) == 1 else np.float16)


def convert(folder: Path, target: Path, adapter_folder: Path | None = None) -> Iterator[float]:
    """Write `target`, yielding the share that is done."""
    config, tensors = read_config(folder), Tensors(folder)
    adapter = adapter_folder and Adapter(adapter_folder, tensors)
    kind = config["model_type"]
    writer = gguf.GGUFWriter(target, kind)
    _write_hyperparameters(writer, config)
    write_vocabulary(writer, folder, config["vocab_size"])
    unused = ("rotary_emb.inv_freq", *(["lm_head.weight"] if config.get("tie_word_embeddings") else []))
    shapes = {name: shape for name, shape in tensors.shapes.items() if not name.endswith(unused)}
    names = gguf.get_tensor_name_map(ARCHITECTURES[kind], config["num_hidden_layers"])
    for name, shape in shapes.items():
        if not (renamed := names.get_name(name, try_suffixes=(".weight", ".bias"))):
            raise UserError(f"{folder} holds the tensor {name}, which a {kind} model does not have.")
        writer.add_tensor_info(renamed, shape, _storage(shape), math.prod(shape) * _storage(shape).itemsize)
    factors = _rope_factors(config["rope"], config["head_dim"]) if config["rope"]["rope_type"] == "llama3" else None
    if factors is not None:
        writer.add_tensor_info("rope_freqs.weight", factors.shape, factors.dtype, factors.nbytes)
    try:
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_ti_data_to_file()
        for done, (name, shape) in enumerate(shapes.items(), 1):
            weight = adapter.merge(name, tensors.read(name)) if adapter else tensors.read(name)
            writer.write_tensor_data(in_gguf_order(config, name, weight).astype(_storage(shape)))
            yield done / len(shapes)
        if factors is not None:
            writer.write_tensor_data(factors)
    finally:
        writer.close()
