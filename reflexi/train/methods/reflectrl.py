"""ReflectRL: some rollouts, or in distillation only the teacher, see a stronger model's wrong solution."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import torch
from trl import DistillationConfig, DistillationTrainer

from reflexi.agent.code.syntax import tree
from reflexi.agent.errors import UserError
from reflexi.agent.models.trajectory import FENCE, answering_once
from reflexi.quantize import hub
from reflexi.train import policy
from reflexi.train.data.lessons import Lesson
from reflexi.train.methods import grpo
from reflexi.train.methods.grpo import Place, Placed
from reflexi.train.methods.job import Job, Scores, means, stored
from reflexi.train.policy import Tokens
from reflexi.train.rewards import reflective_share

TRIES = 4
REPAIR_IT = "Find its error, repair it, and solve the task."


class Posed(NamedTuple):
    lesson: Lesson
    negative: str = ""
    """It compiles and fails a test. It is context, and never a target."""


def prompt(tokens: Tokens, posed: Posed, reflective: bool) -> list[int]:
    wrong = f"\n\nThis solution is wrong:\n{FENCE}python\n{posed.negative}{FENCE}\n{REPAIR_IT}"
    return answering_once(posed.lesson.task + wrong * bool(reflective and posed.negative)).tokens(tokens)


def _negatives(job: Job) -> dict[str, str]:
    lessons = (job.lessons(writing=True) + job.lessons(writing=True, held_out=True)) * TRIES
    tokens, teacher = Tokens(hub.checkpoint(job.stage.teacher)), policy.frozen(job.stage.teacher, job.recipe)
    prompts = [answering_once(lesson.task).tokens(tokens) for lesson in lessons]
    codes = map(policy.fenced, policy.sample(teacher, tokens, prompts, job.stage.max_tokens, 1.0, tokens.code_ends))
    pairs = [(lesson, code) for lesson, code in zip(lessons, codes, strict=True) if code.strip() and tree(code)]
    return {
        lesson.id: code for (lesson, code), passes in zip(pairs, job.grader.passes(pairs), strict=True) if not passes
    }


def _posed(job: Job, *, held_out: bool = False) -> list[Posed]:
    negatives = stored(job.folder / "negatives.json", partial(_negatives, job)) if job.stage.teacher else {}
    return [Posed(lesson, negatives.get(lesson.id, "")) for lesson in job.lessons(writing=True, held_out=held_out)]


def reflects(job: Job, place: Place, among: int) -> bool:
    """Whether a rollout is one of those, in each run of `among`, that get the reflective prompt."""
    stage = job.stage
    return place.row % among < round(among * reflective_share(stage.schedule, stage.high, stage.low, place.done))


def score(job: Job, problems: Sequence[Posed], texts: Sequence[str]) -> list[Scores]:
    """Pass or fail. ReflexiCoder's reward would favour the reflective rollouts."""
    pairs = [(posed.lesson, policy.fenced(text)) for posed, text in zip(problems, texts, strict=True)]
    return [{"reward": float(passes)} for passes in job.grader.passes(pairs)]


def train(job: Job) -> list[Scores]:
    def prompt_for(posed: Posed, place: Place) -> list[int]:
        return prompt(job.tokens, posed, reflects(job, place, job.stage.group))

    return grpo.fit(job, _posed(job), prompt_for, partial(score, job), job.tokens.code_ends)


class Distiller(Placed[Posed], DistillationTrainer):  # type: ignore[misc]
    """trl shows the teacher the student's own prompt. Here it may get another, before the same completion."""

    job: Job

    def _generate_and_score_completions(self, inputs: list[dict[str, Any]]) -> dict[str, Any]:
        batch, job = super()._generate_and_score_completions(inputs), self.job
        pairs, size = zip(inputs, self.places(len(inputs)), strict=True), len(inputs) * self.accelerator.num_processes
        prompts = [prompt(job.tokens, self.items[int(row["prompt"])], reflects(job, at, size)) for row, at in pairs]
        padded = job.tokens.tokenizer.pad({"input_ids": prompts}, return_tensors="pt").to(self.accelerator.device)
        return dict(batch, taught_ids=padded["input_ids"], taught_mask=padded["attention_mask"])

    def _compute_loss(self, student: Any, inputs: dict[str, Any], count: Any) -> Any:
        self._student, self._inputs = student, inputs
        return super()._compute_loss(student, inputs, count)

    def _get_last_hidden_state(self, model: Any, ids: torch.Tensor, mask: torch.Tensor, *rest: Any) -> Any:
        if model is not self._student:
            ids, mask = (
                torch.cat([self._inputs[f"taught_{k}"], self._inputs[f"completion_{k}"]], 1) for k in ("ids", "mask")
            )
        return super()._get_last_hidden_state(model, ids, mask, *rest)


def distill(job: Job) -> list[Scores]:
    tokens, problems = job.tokens, _posed(job)
    if Tokens(hub.checkpoint(job.stage.teacher)).tokenizer.get_vocab() != tokens.tokenizer.get_vocab():
        raise UserError("Distillation compares the two models token by token, so the teacher needs the same tokenizer.")
    config = DistillationConfig(**grpo.sampling(job, tokens.code_ends), beta=1.0)  # KL from the student to the teacher.
    teacher, rows = policy.frozen(job.stage.teacher, job.recipe), grpo.rows(len(problems), job)
    trainer = Distiller(job.model, teacher, config, rows, processing_class=tokens.tokenizer)
    trainer.job, trainer.items, trainer.eos_token_ids = job, problems, tokens.code_ends
    trainer.prompt_for = lambda posed, _: prompt(tokens, posed, False)
    return job.fit(trainer)


def measure(job: Job) -> Scores:
    """Reflection gain is over the problems that have a golden negative."""

    def accuracy(problems: Sequence[Posed], reflective: bool) -> list[Scores]:
        return score(
            job, problems, job.sample([prompt(job.tokens, p, reflective) for p in problems], job.tokens.code_ends)
        )

    problems = _posed(job, held_out=True) * job.stage.samples
    direct = accuracy(problems, False)
    scores = {"passes": means(direct)["reward"]} if direct else {}
    if paired := [index for index, posed in enumerate(problems) if posed.negative]:
        reflective = means(accuracy([problems[index] for index in paired], True))["reward"]
        scores["reflection gain"] = reflective - means([direct[index] for index in paired])["reward"]
    return scores
