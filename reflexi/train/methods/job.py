"""One stage of a run: what its method works with, and what all methods do alike."""

import json
import shutil
import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from accelerate import PartialState
from transformers import PrinterCallback, Trainer, TrainerCallback

from reflexi.agent.errors import UserError
from reflexi.agent.project.home import replace
from reflexi.train import policy
from reflexi.train.corpus import Corpus
from reflexi.train.data.lessons import Lesson
from reflexi.train.grader import Grader
from reflexi.train.policy import Tokens
from reflexi.train.recipe import Recipe, Stage

MEASURING_TEMPERATURE = 0.7
Scores = dict[str, float]


def stored[Stored](path: Path, make: Callable[[], Stored]) -> Stored:
    """What `make` gives, made once, by the first process, and kept for a run that resumes."""
    with PartialState().main_process_first():
        if not path.exists():
            replace(path, json.dumps(make()).encode())
    kept: Stored = json.loads(path.read_bytes())
    return kept


def means(scores: Sequence[Scores]) -> Scores:
    """Of each figure, over the completions that have it."""
    keys = dict.fromkeys(key for row in scores for key in row)
    return {key: statistics.fmean(row[key] for row in scores if key in row) for key in keys}


class _Sealer(TrainerCallback):
    """Marks a checkpoint once it is whole, since a kill can come while it is being written."""

    def on_save(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        PartialState().wait_for_everyone()
        if state.is_world_process_zero:
            Path(args.output_dir, f"checkpoint-{state.global_step}", "whole").touch()


@dataclass
class Job:
    recipe: Recipe
    stage: Stage
    folder: Path
    corpus: Corpus
    tokens: Tokens
    grader: Grader
    model: Any
    progress: TrainerCallback

    def lessons(self, *, held_out: bool = False, writing: bool = False) -> list[Lesson]:
        kind = "writing" if writing else self.stage.tasks
        side = self.corpus.held_out if held_out else self.corpus.train
        chosen = [lesson for lesson in side if kind in ("all", "repair" if lesson.repair else "writing")]
        chosen = [x for x in chosen if len(self.tokens.tokenize(x.task + x.wrong)) <= self.stage.prompt_tokens]
        if not (chosen or held_out):
            raise UserError(f"The {self.stage.method} stage has no {kind} task within its prompt-tokens to train on.")
        return chosen

    def sample(self, prompts: Sequence[list[int]], ends: Sequence[int] = ()) -> list[str]:
        return policy.sample(self.model, self.tokens, prompts, self.stage.max_tokens, MEASURING_TEMPERATURE, ends)

    @property
    def arguments(self) -> dict[str, Any]:
        stage, recipe = self.stage, self.recipe
        return {
            "output_dir": str(self.folder),
            "max_steps": stage.steps,
            "learning_rate": stage.learning_rate,
            "lr_scheduler_type": "cosine_with_min_lr",
            "lr_scheduler_kwargs": {"min_lr_rate": 0.1},
            "warmup_steps": round(0.03 * stage.steps),
            "per_device_train_batch_size": stage.batch,
            "gradient_accumulation_steps": stage.accumulate,
            "gradient_checkpointing": recipe.checkpointing,
            "use_cpu": not torch.cuda.is_available(),
            "bf16": policy.uses_bf16(recipe),
            "seed": recipe.seed,
            "save_steps": stage.save_every,
            "save_total_limit": 2,
            "logging_steps": 1,
            "report_to": "none",
            "disable_tqdm": True,
            "remove_unused_columns": False,
            "dataloader_pin_memory": False,
            "ddp_find_unused_parameters": False,
        }

    def fit(self, trainer: Trainer) -> list[Scores]:
        """Train from the last whole checkpoint, and save the result in `final`. Returns the log of each step."""
        trainer.remove_callback(PrinterCallback)
        for callback in _Sealer(), self.progress:
            trainer.add_callback(callback)
        whole = sorted(self.folder.glob("checkpoint-*/whole"), key=lambda path: int(path.parent.name.partition("-")[2]))
        trainer.train(resume_from_checkpoint=str(whole[-1].parent) if whole else None)
        trainer.save_model(str(self.folder / "final"))
        if trainer.is_world_process_zero():
            self.tokens.tokenizer.save_pretrained(self.folder / "final")
            shutil.rmtree(self.folder / "final" / "ref", ignore_errors=True)  # trl's copy, for the KL term.
        trainer.accelerator.wait_for_everyone()
        return [entry for entry in trainer.state.log_history if "loss" in entry]
