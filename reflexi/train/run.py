"""Runs a recipe's stages in turn. Each step leaves its result in the run's folder, so the same command resumes."""

import gc
import json
import os
import shutil
import sys
import time
import warnings
from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import psutil
import torch
import transformers
from accelerate import PartialState

from reflexi.agent.errors import UserError
from reflexi.quantize import hub
from reflexi.train import card, corpus, policy
from reflexi.train.grader import Grader
from reflexi.train.methods import ctrl, reflectrl, reflexicoder, warm_start
from reflexi.train.methods.job import Job, Scores, stored
from reflexi.train.recipe import VERSION, Recipe

Report = Callable[[str], None]
METHODS: dict[str, tuple[Callable[[Job], list[Scores]], Callable[[Job], Scores]]] = {
    "warm-start": (warm_start.train, reflexicoder.measure),
    "reflexicoder": (reflexicoder.train, reflexicoder.measure),
    "ctrl-hints": (ctrl.train_on_hints, ctrl.measure),
    "ctrl": (ctrl.train, ctrl.measure),
    "reflectrl": (reflectrl.train, reflectrl.measure),
    "distill": (reflectrl.distill, reflectrl.measure),
}
SHOWN = ["loss", "reward", "first passes", "last passes", "cycles"]


class Progress(transformers.TrainerCallback):
    def __init__(self, title: str, report: Report) -> None:
        self._title, self._report = title, report

    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._first, self._start = state.global_step, time.monotonic()
        self._last = self._start

    def on_log(self, args: Any, state: Any, control: Any, logs: Any = None, **_: Any) -> None:
        if "loss" in logs:
            now, step = time.monotonic(), state.global_step
            state.log_history[-1]["seconds"], self._last = now - self._last, now
            left = (now - self._start) / max(1, step - self._first) * (state.max_steps - step)
            figures = ", ".join(f"{key} {float(logs[key]):.3g}" for key in SHOWN if key in logs)
            self._report(f"{self._title}, step {step} of {state.max_steps}; {figures}; {left / 60:.0f} min left")


def _hardware() -> str:
    if torch.cuda.is_available():
        return f"{PartialState().num_processes} x {torch.cuda.get_device_name()}"
    return f"{torch.get_num_threads() * PartialState().num_processes} CPU threads"


def _measured(job: Job) -> Scores:
    transformers.set_seed(job.recipe.seed)
    return METHODS[job.stage.method][1](job) if job.corpus.held_out else {}


def _stage(
    make: Callable[..., Job], folder: Path, earlier: Path | None, recipe: Recipe, report: Report
) -> dict[str, Any]:
    """The stage's log, and its held-out figures before and after."""

    def measure(title: str, weights: Path | None) -> Scores:
        report(f"{folder.name}, measuring on the held-out tasks, {title}")
        return _measured(make(model=policy.trainable(recipe, weights)))

    before = stored(folder / "before.json", partial(measure, "before", earlier))
    log: list[Scores] = []
    if not (folder / "log.json").exists():
        transformers.set_seed(recipe.seed)
        job = make(model=policy.trainable(recipe, earlier))
        log = METHODS[job.stage.method][0](job)
        del job
        gc.collect()
    log = stored(folder / "log.json", lambda: log)
    for checkpoint in folder.glob("checkpoint-*") if PartialState().is_main_process else ():
        shutil.rmtree(checkpoint)
    after = stored(folder / "after.json", partial(measure, "after", folder / "final"))
    return {"before": before, "after": after, "log": log}


def train(recipe: Recipe, folder: Path, report: Report) -> Path:
    """Returns the folder of the final weights or adapter."""
    transformers.logging.set_verbosity_error()  # type: ignore[no-untyped-call]
    transformers.logging.disable_progress_bar()  # type: ignore[no-untyped-call]
    warnings.filterwarnings("ignore", "`gradient_checkpointing` is deprecated")  # Earlier releases lack its new name.
    state = PartialState(cpu=not torch.cuda.is_available())
    report = report if state.is_main_process else lambda _: None
    folder.mkdir(parents=True, exist_ok=True)
    settings = json.loads(json.dumps({"version": VERSION, **asdict(recipe)}))
    if stored(folder / "recipe.json", lambda: settings) != settings:
        raise UserError(f"{folder} holds a run of another recipe: name another folder with --output.")
    with state.main_process_first():
        tokens = policy.Tokens(hub.checkpoint(recipe.base))
    workers = max(1, (psutil.cpu_count() or 1) // int(os.environ.get("LOCAL_WORLD_SIZE", "1")))
    grader = Grader(tokens, corpus.python_for(recipe.data, sys.executable), workers)
    longest = max(stage.prompt_tokens for stage in recipe.stages)
    gather = partial(corpus.gather, recipe.data, tokens, grader, folder, recipe.seed, report, longest)
    lessons = corpus.Corpus.from_json(stored(folder / "tasks.json", lambda: gather().to_json()))
    results, weights = [], None
    for number, stage in enumerate(recipe.stages, 1):
        (own := folder / f"{number}-{stage.method}").mkdir(exist_ok=True)
        make = partial(Job, recipe, stage, own, lessons, tokens, grader, progress=Progress(own.name, report))
        results.append(_stage(make, own, weights, recipe, report))
        weights = own / "final"
    if state.is_main_process:
        card.write(folder, recipe, lessons.counts, results, _hardware())
    assert weights, "a recipe has a stage"
    return weights
