"""Measures what quantising cost: speed, and agreement with the unquantised model."""

from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from reflexi.agent.models.engine import Engine, Logits

SAMPLE_TOKENS = 384
WRITTEN_TOKENS = 16


@dataclass(frozen=True)
class Quality:
    tokens: int
    kl: float
    """Mean KL(unquantised ‖ quantised) of the next token, in nats."""
    top1: float
    read_speed: float
    write_speed: float


def _log_softmax(row: Logits) -> Logits:
    shifted: Logits = row - row.max()
    return shifted - np.float32(np.log(np.exp(shifted).sum()))


def compare(reference: Path, quantized: Path) -> Quality:
    """The sample is this file: Python code that is always at hand. One model is in memory at a time."""
    with closing(Engine(reference)) as engine:
        tokens = engine.tokenize(Path(__file__).read_text(encoding="utf-8"))[:SAMPLE_TOKENS]
        expected = [_log_softmax(row) for row in engine.logits(tokens, len(tokens))]
    with closing(Engine(quantized)) as engine:
        kl, same = 0.0, 0
        for before, row in zip(expected, engine.logits(tokens, len(tokens)), strict=True):
            kl += float(np.exp(before) @ (before - _log_softmax(row)))
            same += int(before.argmax() == row.argmax())
        reading, text = engine.usage.seconds, list(tokens)
        for token in tokens[:WRITTEN_TOKENS]:
            text.append(token)
            engine.predict(text)
        writing = engine.usage.seconds - reading
    count = len(tokens)
    return Quality(count, kl / count, same / count, count / reading, WRITTEN_TOKENS / writing)
