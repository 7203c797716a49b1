"""Writes a checkpoint's byte-level BPE tokenizer and chat template into a GGUF."""

import json
from pathlib import Path
from typing import Any

import gguf

from reflexi.agent.errors import UserError
from reflexi.quantize.weights import read_json


def _pre_tokenizer(tokenizer: dict[str, Any]) -> str:
    """llama.cpp's name for the way text is split. With a wrong one it would only warn, and degrade."""
    rules = json.dumps(tokenizer.get("pre_tokenizer"))
    if tokenizer["model"].get("type") == "BPE" and "ByteLevel" in rules:
        if '"individual_digits": true' in rules and "Split" not in rules:
            return "smollm"
        if r"\\p{L}+|\\p{N}| ?[^" in rules:
            return "qwen2"
        if r"\\p{L}+|\\p{N}{1,3}| ?[^" in rules:
            return "llama-bpe"
    raise UserError("Only the SmolLM, Qwen and Llama 3 tokenizers are supported: use a ready-made GGUF of this model.")


def write_vocabulary(writer: gguf.GGUFWriter, folder: Path, size: int) -> None:
    tokenizer = read_json(folder / "tokenizer.json")
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(_pre_tokenizer(tokenizer))
    known = {index: (text, gguf.TokenType.NORMAL) for text, index in tokenizer["model"]["vocab"].items()}
    for added in tokenizer.get("added_tokens", []):
        kind = gguf.TokenType.CONTROL if added["special"] else gguf.TokenType.USER_DEFINED
        known[added["id"]] = added["content"], kind
    if max(known) >= size:
        raise UserError(f"The tokenizer in {folder} has more tokens than the model: they do not belong together.")
    tokens = [known.get(index, (f"[PAD{index}]", gguf.TokenType.UNUSED)) for index in range(size)]
    writer.add_token_list([text for text, _ in tokens])
    writer.add_token_types([kind for _, kind in tokens])
    gguf.SpecialVocab(folder, load_merges=True, n_vocab=size).add_to_gguf(writer, quiet=True)
