"""Supervised training on token sequences, each token with its own weight."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch.nn.utils.rnn import pad_sequence
from transformers import Trainer, TrainingArguments

from reflexi.agent.errors import UserError
from reflexi.train.methods.job import Job, Scores


@dataclass
class Example:
    tokens: list[int] = field(default_factory=list)
    weights: list[float] = field(default_factory=list)

    def add(self, tokens: Sequence[int], weight: float) -> Example:
        self.tokens += tokens
        self.weights += [weight] * len(tokens)
        return self


def _batch(examples: Sequence[Example]) -> dict[str, torch.Tensor]:
    """Padding comes last and weighs nothing, so no mask is needed."""
    tokens = pad_sequence([torch.tensor(example.tokens) for example in examples], batch_first=True)
    weights = pad_sequence([torch.tensor(example.weights, dtype=torch.float) for example in examples], batch_first=True)
    return {"input_ids": tokens, "weights": weights}


class WeightedTrainer(Trainer):
    def compute_loss(
        self, model: Any, inputs: Any, return_outputs: bool = False, num_items_in_batch: Any = None
    ) -> Any:
        tokens, weights = inputs["input_ids"], inputs["weights"]
        # Logits over the whole vocabulary are a large part of a small model's work.
        at = weights[:, 1:].any(dim=0).nonzero().flatten()
        logits = model(input_ids=tokens, logits_to_keep=at, use_cache=False).logits.float()
        losses = torch.nn.functional.cross_entropy(logits.flatten(0, 1), tokens[:, at + 1].flatten(), reduction="none")
        return (losses * weights[:, at + 1].flatten()).sum() / weights.sum()


def fit(job: Job, examples: Sequence[Example]) -> list[Scores]:
    longest = job.stage.prompt_tokens + job.stage.max_tokens
    if not (fitting := [example for example in examples if len(example.tokens) <= longest]):
        raise UserError(f"The {job.stage.method} stage has no example of {longest} tokens or fewer to train on.")
    trainer = WeightedTrainer(job.model, TrainingArguments(**job.arguments), _batch, fitting)
    trainer.model_accepts_loss_kwargs = False  # So that the trainer averages over accumulated batches.
    return job.fit(trainer)
