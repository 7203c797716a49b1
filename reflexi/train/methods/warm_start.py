"""The supervised warm start: verified trajectories, in the very tokens that the agent gives the model."""

from collections.abc import Iterator
from random import Random

from reflexi.agent.code.lines import shared_ends
from reflexi.agent.models import trajectory as tags
from reflexi.agent.models.trajectory import Trajectory
from reflexi.train.data.lessons import Lesson
from reflexi.train.methods import supervised
from reflexi.train.methods.job import Job, Scores
from reflexi.train.methods.supervised import Example
from reflexi.train.policy import Tokens

# Unchanged code keeps some weight, since fork search lives on the choice between keeping and changing.
DECISIVE, CAUSE, PLAIN, UNCHANGED = 3.0, 2.0, 1.0, 0.6
ANCHOR = 0.05  # For the first answer's code before the bug, so that the model's sense of natural code does not drift.
MISLED, CUT_SHORT = 0.35, 0.3  # The shares of repairs that have a false cause, and that end with the true one.
PAST_EDIT = 8
UNAIDED = 0.08  # The share of repairs that are also shown with no failure in view, both wrong and right.
APPROVAL = "The code does what the task asks."
OPENING = tags.answering("python")


def _around_edit(tokens: Tokens, lesson: Lesson) -> tuple[list[int], list[int], list[int]]:
    """The right code before the change, the change, and the rest."""
    old, new = (tokens.tokenize(code + tags.FENCE) for code in (lesson.wrong, lesson.right))
    head, tail = shared_ends(old, new)
    stop = min(len(new), len(new) - tail + 1)  # A deletion is decided at the token after it.
    return new[:head], new[head:stop], new[stop:]


def _corrected(example: Example, tokens: Tokens, lesson: Lesson, *, whole: bool = True) -> Example:
    before, change, after = _around_edit(tokens, lesson)
    example.add(tokens.tokenize(tags.REFLECTED + OPENING), PLAIN).add(before, UNCHANGED).add(change, DECISIVE)
    if not whole:
        return example.add(after[:PAST_EDIT], UNCHANGED)
    return example.add(after, UNCHANGED).add([*tokens.tokenize(tags.ANSWERED), tokens.end], PLAIN)


def _reflected(tokens: Tokens, lesson: Lesson, cause: str, weight: float) -> Example:
    trajectory = Trajectory.begin(tokens, "python", lesson.task, lesson.wrong)
    example = Example().add(trajectory.opening, 0).add(_around_edit(tokens, lesson)[0], ANCHOR)
    example.add(trajectory.reflecting(lesson.failure)[len(example.tokens) :], 0)
    return example.add(tokens.tokenize(f" {cause}"), weight)


def repair(tokens: Tokens, lesson: Lesson, draw: float = 1) -> Example:
    """`draw`, from 0 to 1, picks the form. A model that only ever saw true causes would copy its own false ones."""
    if draw < MISLED and lesson.decoy:
        return _corrected(_reflected(tokens, lesson, lesson.decoy, 0), tokens, lesson, whole=False)
    example = _reflected(tokens, lesson, lesson.cause, CAUSE)
    return example if draw < MISLED + CUT_SHORT else _corrected(example, tokens, lesson)


def _judged(example: Example, tokens: Tokens, status: str, text: str) -> Example:
    example.add(tokens.tokenize(f"\n{tags.FENCE}{tags.ANSWERED}{tags.STATUS}"), PLAIN)
    return example.add(tokens.tokenize(f" {status}\n"), DECISIVE).add(tokens.tokenize(text), PLAIN)


def unaided(tokens: Tokens, lesson: Lesson) -> Iterator[Example]:
    """As `--strategy reflexicoder` reads the user's code when no test fails."""
    wrong, right = (
        Example().add(tokens.chat(tags.WHOLE_SYSTEM, lesson.task) + tokens.tokenize(OPENING + code.rstrip("\n")), 0)
        for code in (lesson.wrong, lesson.right)
    )
    yield _corrected(_judged(wrong, tokens, tags.BUG, f"{tags.CAUSE} {lesson.cause}"), tokens, lesson)
    yield _judged(right, tokens, tags.NO_BUG, APPROVAL).add(tokens.tokenize(tags.REFLECTED), PLAIN)


def written(tokens: Tokens, lesson: Lesson) -> Example:
    """No task comes with reasoning, so the plan only names what is to be written."""
    code, plan = tokens.tokenize(lesson.right.rstrip("\n")), "I will write it directly, then check it."
    example = Example().add(tokens.chat(tags.WHOLE_SYSTEM, lesson.task), 0)
    example.add(
        [token for text in (tags.THINK, plan, tags.THOUGHT + OPENING) for token in tokens.tokenize(text)], PLAIN
    )
    _judged(example.add(code, PLAIN), tokens, tags.NO_BUG, APPROVAL).add(
        tokens.tokenize(tags.REFLECTED + OPENING), PLAIN
    )
    return example.add(code, UNCHANGED).add([*tokens.tokenize(f"\n{tags.FENCE}{tags.ANSWERED}"), tokens.end], PLAIN)


def train(job: Job) -> list[Scores]:
    rng, examples = Random(job.recipe.seed), []
    for lesson in job.lessons():
        examples.append(repair(job.tokens, lesson, rng.random()) if lesson.repair else written(job.tokens, lesson))
        examples += unaided(job.tokens, lesson) if lesson.repair and rng.random() < UNAIDED else []
    return supervised.fit(job, examples)
