"""trl's GRPO, on prompts that are given as tokens and may differ within a group."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from datasets import Dataset
from trl import GRPOConfig, GRPOTrainer

from reflexi.train.methods.job import Job, Scores


class Place(NamedTuple):
    """Where a rollout stands."""

    row: int
    """Within the whole step's batch, over all processes."""
    done: float
    """The share of the steps that is over."""


class Placed[Item]:
    """Makes a trl trainer's prompt for each row when it is about to sample, and hands it over as tokens."""

    items: Sequence[Item]
    prompt_for: Callable[[Item, Place], list[int]]
    accelerator: Any
    state: Any

    def places(self, count: int) -> list[Place]:
        start = self.accelerator.process_index * count
        return [Place(start + index, self.state.global_step / self.state.max_steps) for index in range(count)]

    def _tokenize_prompts(self, prompts: list[str]) -> tuple[list[list[int]], None]:
        pairs = zip(prompts, self.places(len(prompts)), strict=True)
        return [self.prompt_for(self.items[int(prompt)], place) for prompt, place in pairs], None


class Trainer(Placed[Any], GRPOTrainer):  # type: ignore[misc]
    pass


def rows(count: int, job: Job) -> Dataset:
    """Each prompt is an item's number. trl drops a last batch that is short, so there are enough for a few."""
    copies = 1 + 64 * job.stage.batch * job.stage.accumulate // (job.stage.group * count)
    return Dataset.from_dict({"prompt": [str(number) for number in range(count)] * copies})


def sampling(job: Job, ends: Sequence[int]) -> dict[str, Any]:
    """vLLM's server mode would keep only the first prompt of each group."""
    stage = job.stage
    stops = {"generation_kwargs": {"stop_token_ids" if stage.vllm else "eos_token_id": list(ends)}} if ends else {}
    options = {"max_completion_length": stage.max_tokens, "temperature": stage.temperature}
    return job.arguments | options | stops | {"use_vllm": stage.vllm, "vllm_mode": "colocate"}


def fit[Item](
    job: Job,
    items: Sequence[Item],
    prompt_for: Callable[[Item, Place], list[int]],
    score: Callable[[Sequence[Item], Sequence[str]], list[Scores]],
    ends: Sequence[int] = (),
) -> list[Scores]:
    """`score` gives each completion a `reward`, and any other figures to log."""

    def reward(prompts: list[str], completion_ids: list[list[int]], log_metric: Any, **_: Any) -> list[float]:
        scores = score([items[int(prompt)] for prompt in prompts], [*map(job.tokens.said, completion_ids)])
        for key, value in (pair for row in scores for pair in row.items() if pair[0] != "reward"):
            log_metric(key, value)
        return [row["reward"] for row in scores]

    papers = {
        "loss_type": "grpo",
        "beta": job.stage.kl,
        "mask_truncated_completions": job.stage.method == "reflexicoder",
    }
    config = GRPOConfig(**sampling(job, ends), **papers, num_generations=job.stage.group)
    trainer = Trainer(job.model, reward, config, rows(len(items), job), processing_class=job.tokens.tokenizer)
    trainer.items, trainer.prompt_for, trainer.eos_token_ids = items, prompt_for, list(ends) or trainer.eos_token_ids
    return job.fit(trainer)
