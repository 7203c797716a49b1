"""Converts a LoRA adapter to a GGUF of its own, which llama.cpp can put on and take off while it runs."""

from pathlib import Path

import gguf
import numpy as np

from reflexi.quantize.convert import ARCHITECTURES, in_gguf_order, read_config
from reflexi.quantize.weights import Adapter, Tensors


def convert_adapter(base: Path, folder: Path, target: Path) -> None:
    config, tensors = read_config(base), Tensors(base)
    adapter, kind = Adapter(folder, tensors), config["model_type"]
    names = gguf.get_tensor_name_map(ARCHITECTURES[kind], config["num_hidden_layers"])
    writer = gguf.GGUFWriter(target, kind)
    writer.add_type(gguf.GGUFType.ADAPTER)
    writer.add_string(gguf.Keys.Adapter.TYPE, "lora")
    writer.add_float32(gguf.Keys.Adapter.LORA_ALPHA, 0)  # No scaling: it is already in B.
    for name in tensors.shapes:
        if factors := adapter.factors(name):
            renamed = names.get_name(name, try_suffixes=(".weight",))
            writer.add_tensor(f"{renamed}.lora_a", factors[0].astype(np.float16))
            writer.add_tensor(f"{renamed}.lora_b", in_gguf_order(config, name, factors[1]).astype(np.float16))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
