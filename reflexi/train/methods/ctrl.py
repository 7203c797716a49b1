"""CTRL: a critic learns from its own hinted critiques, then by GRPO from a frozen generator's revisions."""

import re
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

from reflexi.agent.models import critique
from reflexi.agent.models.trajectory import FENCE, answering_once
from reflexi.agent.proposers.papers.ctrl import ANALYSIS_TOKENS, PART_END, SUGGESTION_TOKENS, TEMPERATURE
from reflexi.agent.testing import cases
from reflexi.train import policy
from reflexi.train.data.lessons import Lesson
from reflexi.train.evaluation.summary import macro_f1
from reflexi.train.methods import grpo, supervised
from reflexi.train.methods.job import Job, Scores, means, stored
from reflexi.train.methods.supervised import Example

APPROVE = "All the tests pass. Say briefly that the solution is right."
SOLUTION = re.compile(rf"{FENCE}|\bdef \w+\(.*\):")


class Drafted(NamedTuple):
    lesson: Lesson
    code: str
    right: bool


def _generator(job: Job) -> Any:
    return policy.frozen(job.stage.teacher or job.recipe.base, job.recipe)


def _drafts(job: Job, *, held_out: bool = False) -> list[Drafted]:
    """The generator's own for writing tasks, and both versions of each repair."""
    lessons, tokens = job.lessons(held_out=held_out), job.tokens
    writing = [lesson for lesson in lessons if lesson.exercise]

    def make() -> list[str]:
        prompts = [answering_once(lesson.task).tokens(tokens) for lesson in writing]
        texts = policy.sample(_generator(job), tokens, prompts, job.stage.max_tokens, TEMPERATURE, tokens.code_ends)
        return [*map(policy.fenced, texts)]

    codes = stored(job.folder / f"drafts{'-held-out' * held_out}.json", make) if writing else []
    pairs = [(lesson, code) for lesson, code in zip(writing, codes, strict=True) if code.strip()]
    drafts = [Drafted(*pair, right) for pair, right in zip(pairs, job.grader.passes(pairs), strict=True)]
    return drafts + [Drafted(x, code, code == x.right) for x in lessons if x.repair for code in (x.wrong, x.right)]


def hint(job: Job, draft: Drafted) -> str:
    if draft.right or not draft.lesson.exercise:
        return APPROVE if draft.right else draft.lesson.failure
    (run,) = job.grader.answers(draft.lesson.exercise, [draft.code])
    failed = [(case, answer) for case, answer in run if not cases.holds(case, answer)]
    lines = draft.code.split("\n")
    if raised := next((answer for _, answer in failed if 0 <= answer.line < len(lines)), None):
        return f"`{lines[raised.line].strip()}` {raised}."
    if len(failed) in (0, len(run)):
        return "Every test fails, so the solution has to start again."
    return f"This fails: {failed[0][0].setup}" if failed[0][0].setup else cases.complaint(*failed[0])


def _prompt(job: Job, draft: Drafted, hinted: bool = False) -> list[int]:
    told = hint(job, draft) if hinted else ""
    return critique.criticising(draft.lesson.task, "python", draft.code, told).tokens(job.tokens)


def _hinted_critiques(job: Job, drafts: Sequence[Drafted]) -> list[list[str]]:
    def part(prompts: Sequence[list[int]], limit: int) -> list[str]:
        texts = policy.sample(job.model, job.tokens, prompts, limit, TEMPERATURE)
        return [re.split(PART_END, text)[0].rstrip() for text in texts]

    prompts = [_prompt(job, draft, hinted=True) for draft in drafts]
    analyses = part(prompts, ANALYSIS_TOKENS)
    prompts = [p + job.tokens.tokenize(text + critique.SUGGESTIONS) for p, text in zip(prompts, analyses, strict=True)]
    return [list(pair) for pair in zip(analyses, part(prompts, SUGGESTION_TOKENS), strict=True)]


def train_on_hints(job: Job) -> list[Scores]:
    """The verdict is the tests' own, since a small model often contradicts its hint."""
    drafts = _drafts(job)[: job.stage.steps * job.stage.batch * job.stage.accumulate]
    critiques, examples = stored(job.folder / "critiques.json", partial(_hinted_critiques, job, drafts)), []
    for draft, (analysis, suggestions) in zip(drafts, critiques, strict=True):
        if not re.search(r"(?i)\bhint", analysis + suggestions) and not SOLUTION.search(analysis + suggestions):
            example = Example().add(_prompt(job, draft), 0)
            for text in analysis, critique.SUGGESTIONS, suggestions, critique.VERDICT:
                example.add(job.tokens.tokenize(text), 1)
            verdict = job.tokens.tokenize(critique.CORRECT if draft.right else critique.INCORRECT)
            examples.append(example.add([*verdict, job.tokens.end], 3))
    return supervised.fit(job, examples)


def score(job: Job, generator: Any, drafts: Sequence[Drafted], texts: Sequence[str]) -> list[Scores]:
    """A verdict of Correct is scored on the unchanged draft, so it has to be true."""
    tokens, critiques = job.tokens, [critique.ANALYSIS + text for text in texts]
    verdicts = [None if SOLUTION.search(text) else critique.verdict(text) for text in critiques]
    wanted = [index for index, verdict in enumerate(verdicts) if verdict is False]
    prompts = [
        critique.revising(drafts[i].lesson.task, "python", drafts[i].code, critiques[i]).tokens(tokens) for i in wanted
    ]
    codes = map(policy.fenced, policy.sample(generator, tokens, prompts, job.stage.max_tokens, 0, tokens.code_ends))
    passed = job.grader.passes([(drafts[index].lesson, code) for index, code in zip(wanted, codes, strict=True)])
    revised, scores = dict(zip(wanted, passed, strict=True)), list[Scores]()
    for index, (draft, verdict) in enumerate(zip(drafts, verdicts, strict=True)):
        last = revised.get(index, draft.right)
        row: Scores = {"reward": verdict is not None and last, "well-formed": verdict is not None}
        row |= {
            "first passes": draft.right,
            "last passes": last,
            "improved": last > draft.right,
            "spoiled": last < draft.right,
        }
        scores.append(row | {"called correct": verdict is not False})
    return [{key: float(value) for key, value in row.items()} for row in scores]


def train(job: Job) -> list[Scores]:
    return grpo.fit(job, _drafts(job), lambda draft, _: _prompt(job, draft), partial(score, job, _generator(job)))


def measure(job: Job) -> Scores:
    drafts = _drafts(job, held_out=True) * job.stage.samples
    scores = score(job, _generator(job), drafts, job.sample([_prompt(job, draft) for draft in drafts]))
    f1 = macro_f1([[bool(row["called correct"]), bool(row["first passes"])] for row in scores])
    return means(scores) | ({} if f1 is None else {"verdict F1": f1})
