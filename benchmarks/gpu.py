"""Checks training on a CUDA GPU, with no network and in under ten minutes: python benchmarks/gpu.py [FOLDER]

A small model made from a config goes through every method and is exported. Then the `gpu` recipe takes steps of each
of its stages on random weights of Qwen3-8B's shape. It needs about 20 GB of disk.
"""

import json
import sys
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import tiny_model
import torch

from reflexi.agent.models.engine import Engine
from reflexi.quantize import pipeline
from reflexi.train import recipe, run
from reflexi.train.recipe import Data, Lora, Recipe, Stage

QWEN3_8B = {"hidden_size": 4096, "intermediate_size": 12288, "num_hidden_layers": 36, "vocab_size": 151936}
QWEN3_8B |= {"num_attention_heads": 32, "num_key_value_heads": 8, "head_dim": 128}
DATA = Data(["starter"], bugs=2, held_out=12)


def trained(plan: Recipe, work: Path) -> Path:
    torch.cuda.reset_peak_memory_stats()
    weights = run.train(plan, work / plan.name, lambda _: None)
    for folder in sorted((work / plan.name).glob("[0-9]*")):
        log, before, after = (json.loads((folder / f"{name}.json").read_text()) for name in ("log", "before", "after"))
        changes = ", ".join(f"{key} {before.get(key, 0):.2f} to {value:.2f}" for key, value in after.items())
        moved = sum(float(entry["grad_norm"]) > 0 for entry in log)
        print(f"{plan.name} {folder.name}: {moved} of {len(log)} steps had a gradient; the last took", end=" ")
        print(f"{log[-1]['seconds']:.2f} s. {changes}", flush=True)
    print(f"{plan.name}: peak memory {torch.cuda.max_memory_allocated() / 2**30:.1f} GiB", flush=True)
    return weights


def every_method(work: Path) -> None:
    sizes: dict[str, Any] = tiny_model.TINY | {"hidden_size": 256, "num_attention_heads": 4, "num_hidden_layers": 4}
    start = Stage("warm-start", 250, 2e-3, batch=16, max_tokens=200, samples=2, save_every=250)
    base = str(trained(Recipe("full", str(tiny_model.make(work / "small", **sizes)), DATA, [start]), work))
    step = Stage("reflexicoder", 5, 1e-4, batch=32, kl=0.01, max_tokens=200, teacher=base, samples=2)
    stages = [step, *(replace(step, method=name, kl=0, max_tokens=60) for name in ("reflectrl", "distill"))]
    adapter = trained(Recipe("lora", base, DATA, stages, Lora()), work)
    hints = replace(step, method="ctrl-hints", steps=150, batch=8, learning_rate=1e-3, save_every=150)
    trained(Recipe("critic", base, replace(DATA, limit=28), [hints, replace(step, method="ctrl")]), work)
    pipeline.build(base, work / "small.gguf", "Q8_0", lambda _: None, adapter=str(adapter), check=False)
    print(f"exported: llama.cpp reads it, with {Engine(work / 'small.gguf').vocabulary} tokens", flush=True)


def large_steps(work: Path) -> None:
    """Random weights never end a completion, so every one is of the greatest length, and none earns a gradient."""
    base = str(tiny_model.make(work / "large", "qwen3", "cuda", **QWEN3_8B))
    plan = recipe.load("gpu", base, ["starter"])
    for stage, steps in zip(plan.stages, (3, 1), strict=True):
        data = replace(DATA, held_out=0, limit=16)
        trained(replace(plan, name=f"8b-{stage.method}", data=data, stages=[replace(stage, steps=steps)]), work)


def main() -> None:
    if not torch.cuda.is_available():
        sys.exit("This check needs a CUDA GPU.")
    print(torch.cuda.get_device_name(), flush=True)
    with tempfile.TemporaryDirectory(dir=next(iter(sys.argv[1:]), None)) as work:
        every_method(Path(work))
        large_steps(Path(work))


if __name__ == "__main__":
    main()
