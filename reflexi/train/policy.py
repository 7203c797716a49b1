"""A checkpoint under transformers: its tokens, its weights, and sampling from it."""

from collections.abc import Sequence
from pathlib import Path
from threading import Lock
from typing import Any

import peft
import torch
from accelerate import PartialState
from transformers import AutoModelForCausalLM, AutoTokenizer

from reflexi.agent.models.trajectory import FENCE
from reflexi.quantize import hub
from reflexi.train.recipe import Lora, Recipe

SAMPLED_AT_ONCE = 32


class Tokens:
    """The checkpoint's own tokenizer, used just as the agent uses llama.cpp's."""

    def __init__(self, folder: Path) -> None:
        self.tokenizer: Any = AutoTokenizer.from_pretrained(folder, padding_side="left")
        self.tokenizer.pad_token = self.tokenizer.pad_token or self.tokenizer.eos_token
        self.end: int = self.tokenizer.eos_token_id
        self._lock = Lock()  # Each call switches the tokenizer's mode.

    def tokenize(self, text: str, *, special: bool = False) -> list[int]:
        with self._lock:
            return list(self.tokenizer(text, add_special_tokens=False, split_special_tokens=not special)["input_ids"])

    def spell(self, tokens: Sequence[int]) -> bytes:
        return str(self.tokenizer.decode(list(tokens), clean_up_tokenization_spaces=False)).encode()

    def chat(self, system: str, user: str) -> list[int]:
        messages = [{"role": "system", "content": "\0"}, {"role": "user", "content": "\0"}]
        frame = self.tokenizer.apply_chat_template(
            messages, tokenize=False, add_generation_prompt=True, enable_thinking=False
        )
        before, between, after = (self.tokenize(part, special=True) for part in frame.split("\0"))
        return before + self.tokenize(system) + between + self.tokenize(user) + after

    def said(self, tokens: Sequence[int]) -> str:
        """A completion, up to its end."""
        return self.spell(tokens[: tokens.index(self.end)] if self.end in tokens else tokens).decode()

    @property
    def code_ends(self) -> list[int]:
        """The tokens that end a completion which starts inside a code fence."""
        fence = self.tokenize(FENCE)
        return [self.end, *fence * (len(fence) == 1)]


def uses_bf16(recipe: Recipe) -> bool:
    return torch.cuda.is_bf16_supported() if torch.cuda.is_available() else recipe.bf16


def frozen(source: str, recipe: Recipe) -> Any:
    """A model that only samples."""
    dtype = torch.bfloat16 if uses_bf16(recipe) else torch.float32
    # In bfloat16 on a CPU, torch's fused attention takes five times as long for one new token.
    attention = "eager" if recipe.bf16 and not torch.cuda.is_available() else None
    model: Any = AutoModelForCausalLM.from_pretrained(
        hub.checkpoint(source), dtype=dtype, attn_implementation=attention
    )
    return model.to(PartialState().device).eval().requires_grad_(False)


def _lora(lora: Lora, layers: int) -> peft.LoraConfig:
    modules = [f"{name}_proj" for name in ("q", "k", "v", "o", "gate", "up", "down")]
    top = list(range(max(0, layers - lora.layers), layers)) if lora.layers else None
    return peft.LoraConfig(
        task_type="CAUSAL_LM", r=lora.rank, lora_alpha=2 * lora.rank, target_modules=modules, layers_to_transform=top
    )


def trainable(recipe: Recipe, earlier: Path | None) -> Any:
    """The base, or what an `earlier` stage made of it. Weights that are trained stay in full precision."""
    if not recipe.lora:
        return AutoModelForCausalLM.from_pretrained(earlier or hub.checkpoint(recipe.base), dtype=torch.float32)
    base = frozen(recipe.base, recipe)
    if earlier:
        return peft.PeftModel.from_pretrained(base, earlier, is_trainable=True)
    return peft.get_peft_model(base, _lora(recipe.lora, base.config.num_hidden_layers))


def sample(
    model: Any, tokens: Tokens, prompts: Sequence[list[int]], limit: int, temperature: float, ends: Sequence[int] = ()
) -> list[str]:
    """One completion for each prompt. Prompts of like length go together."""
    order, texts = sorted(range(len(prompts)), key=lambda index: len(prompts[index])), dict[int, str]()
    options = (
        {"do_sample": True, "temperature": temperature, "top_k": 0, "top_p": 1.0}
        if temperature
        else {"do_sample": False}
    )
    model.to(PartialState().device).eval()
    for start in range(0, len(order), SAMPLED_AT_ONCE):
        chosen = order[start : start + SAMPLED_AT_ONCE]
        batch = tokens.tokenizer.pad({"input_ids": [prompts[index] for index in chosen]}, return_tensors="pt").to(
            model.device
        )
        with torch.no_grad():
            stops = {"eos_token_id": list(ends) or [tokens.end], "pad_token_id": tokens.end}
            rows = model.generate(**batch, max_new_tokens=limit, use_cache=True, **stops, **options)
        texts |= zip(chosen, map(tokens.said, rows[:, batch["input_ids"].shape[1] :].tolist()), strict=True)
    return [texts[index] for index in range(len(prompts))]


def fenced(text: str) -> str:
    """The code of a completion that starts inside a fence, or "" if it never closes it."""
    code, closed, _ = text.partition(FENCE)
    return code if closed else ""
