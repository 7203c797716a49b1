"""ReflexiCoder: GRPO with a reward for the whole trajectory."""

from collections.abc import Sequence
from functools import partial
from itertools import islice

from reflexi.agent.models import trajectory as tags
from reflexi.agent.models.trajectory import Parsed, Trajectory
from reflexi.train import rewards
from reflexi.train.data.lessons import Lesson
from reflexi.train.methods import grpo
from reflexi.train.methods.job import Job, Scores, means
from reflexi.train.policy import Tokens

# Stands for a repair's prompt, whose own text may hold a tag or a fence.
GIVEN = f"{tags.answering('python')}{tags.FENCE}{tags.ANSWERED}{tags.STATUS} {tags.BUG}\n"


def prompt(tokens: Tokens, lesson: Lesson) -> list[int]:
    if lesson.repair:
        return Trajectory.begin(tokens, "python", lesson.task, lesson.wrong).reflecting(lesson.failure)
    return tokens.chat(tags.WHOLE_SYSTEM, lesson.task)


def _parsed(lesson: Lesson, text: str) -> Parsed | None:
    return tags.parse(GIVEN + text, thinks=False) if lesson.repair else tags.parse(text)


def score(job: Job, lessons: Sequence[Lesson], texts: Sequence[str]) -> list[Scores]:
    parsed, scores = list(map(_parsed, lessons, texts)), list[Scores]()
    pairs = [(lesson, code) for lesson, found in zip(lessons, parsed, strict=True) if found for code in found.answers]
    verdicts = iter(job.grader.passes(pairs))
    for found in parsed:
        row: Scores = {"reward": 0, "well-formed": bool(found), "first passes": 0, "last passes": 0}
        if found:
            passed = [int(verdict) for verdict in islice(verdicts, len(found.answers))]
            terms = (rewards.paper if job.stage.reward == "paper" else rewards.default)(passed, found.statuses)
            row |= {
                "reward": terms.total,
                "first passes": passed[0],
                "last passes": passed[-1],
                "cycles": len(passed) - 1,
            }
            row |= {f"term: {name}": value for name, value in terms._asdict().items()}
        scores.append(row)
    return scores


def train(job: Job) -> list[Scores]:
    return grpo.fit(job, job.lessons(), lambda lesson, _: prompt(job.tokens, lesson), partial(score, job))


def measure(job: Job) -> Scores:
    lessons = job.lessons(held_out=True) * job.stage.samples
    scores = means(score(job, lessons, job.sample([prompt(job.tokens, lesson) for lesson in lessons])))
    return {key: value for key, value in scores.items() if not key.startswith("term")}
