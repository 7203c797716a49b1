"""Gathers a recipe's tasks, checks them, drops duplicates and what overlaps a benchmark, and holds some out."""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from pathlib import Path
from random import Random
from typing import Any

from reflexi.agent.code.functions import tidied
from reflexi.agent.code.lines import LEXEME
from reflexi.agent.errors import UserError
from reflexi.agent.models.chat import Vocabulary
from reflexi.agent.project import git
from reflexi.agent.project.project import Project
from reflexi.train.data import datasets, exercises, lessons, makers, sources, starter
from reflexi.train.data.exercises import Exercise
from reflexi.train.data.lessons import Lesson
from reflexi.train.data.tasks import Task, rows
from reflexi.train.data.workspace import workspace
from reflexi.train.grader import Grader
from reflexi.train.recipe import STARTER, Data

TESTS = 12  # For each writing task, since every rollout runs them.
PHRASE = 10  # Words. A task that shares half its phrases with a benchmark's is taken for a copy.
FROM_REPOSITORY = 200


@dataclass(frozen=True)
class Corpus:
    train: list[Lesson]
    held_out: list[Lesson]
    counts: dict[str, int]
    """How many tasks were kept, and how many dropped for each reason."""

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Corpus:
        return cls([*map(Lesson.from_json, data["train"])], [*map(Lesson.from_json, data["held_out"])], data["counts"])

    def to_json(self) -> dict[str, Any]:
        sides = {"train": self.train, "held_out": self.held_out}
        return {"counts": self.counts} | {key: [lesson.to_json() for lesson in side] for key, side in sides.items()}


def _read(source: str) -> list[Task] | list[Exercise]:
    if source == STARTER:
        return list(starter.exercises())
    return datasets.load(source) if sources.holds_repairs(source) else exercises.load(source)


def _statement(item: Task | Exercise) -> str:
    """What makes a task itself: its words, or the function that holds its bug."""
    if isinstance(item, Exercise):
        return item.task
    text = item.reference or item.files[item.path]
    function = item.function and re.search(
        rf"(?ms)^( *)def {re.escape(item.function.split('.')[-1])}\(.*?(?=^\1\w|\Z)", text
    )
    return function[0] if function else text


def _phrases(item: Task | Exercise) -> set[tuple[str, ...]]:
    words = re.findall(r"\w+", _statement(item).lower())
    return {tuple(words[start : start + PHRASE]) for start in range(max(1, len(words) - PHRASE + 1))}


def _unseen[Item: (Task, Exercise)](
    items: Iterable[Item], benchmark: set[tuple[str, ...]], counts: Counter[str]
) -> Iterator[Item]:
    seen = set[tuple[str, ...]]()
    for item in items:
        text = item.task if isinstance(item, Exercise) else item.files[item.path]
        key, phrases = tuple(LEXEME.findall(text)), _phrases(item)
        if getattr(item, "reserved", False) or 2 * len(phrases & benchmark) > len(phrases):
            counts["dropped: overlaps a benchmark"] += 1
        elif key in seen:
            counts["dropped: duplicate"] += 1
        else:
            seen.add(key)
            yield item


def _with_found(task: Task, patches: dict[str, str]) -> Task:
    if task.id not in patches:
        return task
    with workspace(task) as root:
        (root / ".git" / "found.diff").write_bytes(patches[task.id].encode(errors="surrogateescape"))
        git.run(root, "apply", ".git/found.diff")
        return replace(task, reference=(root / task.path).read_bytes().decode())


def _from_repository(root: Path, python: str, count: int, exports: Path, seed: int) -> Iterator[Task]:
    yield from makers.from_accepted(root, python)
    with suppress(UserError):  # It may have no history.
        yield from makers.from_history(root, python, count, exports)
    yield from makers.injected(root, python, count, seed)


def _split(kept: list[Lesson], data: Data, rng: Random) -> tuple[list[Lesson], list[Lesson]]:
    """A writing task and the repairs made from it stay on one side."""
    families = sorted({lesson.id.partition("#")[0] for lesson in kept})
    apart = set(rng.sample(families, min(data.held_out, len(families) // 4)))
    rest = [lesson for lesson in kept if lesson.id.partition("#")[0] not in apart]
    train = [lesson for lesson in rest if not (lesson.repair and lesson.repair.group in data.hold_back)]
    return train, [lesson for lesson in kept if lesson.id.partition("#")[0] in apart]


def python_for(data: Data, default: str) -> str:
    """A repository's tests need its own interpreter."""
    return str(Project.around(Path(data.repository)).python.executable) if data.repository else default


def gather(
    data: Data,
    vocabulary: Vocabulary,
    grader: Grader,
    folder: Path,
    seed: int,
    report: Callable[[str], None],
    longest: float = math.inf,
) -> Corpus:
    """A repair task of more than `longest` tokens is not worth its check."""
    rng, counts = Random(seed), Counter[str]()
    read = [_read(source) for source in data.sources]
    reserved = [item for items in read for item in items if getattr(item, "reserved", False)]
    benchmark = set[tuple[str, ...]]().union(*map(_phrases, [*reserved, *(i for s in data.exclude for i in _read(s))]))
    if data.repository:
        report("Making tasks from the repository")
        count = data.limit or FROM_REPOSITORY
        read.append([*_from_repository(Path(data.repository), grader.python, count, folder / "history", seed)])
    fresh: list[Any] = [i for items in read for i in islice(_unseen(items, benchmark, counts), data.limit or None)]  # type: ignore[type-var]
    written = [
        replace(e, tests=e.tests[:TESTS], reference=tidied(e.reference or "")) for e in fresh if isinstance(e, Exercise)
    ]
    report(f"Checking {len(written)} writing tasks")
    unchecked = [*map(lessons.writing, {exercise.id: exercise for exercise in written}.values())]
    kept = [x for x, passes in zip(unchecked, grader.passes([(x, x.right) for x in unchecked]), strict=True) if passes]
    counts["dropped: no reference passes"] = len(written) - len(kept)
    attempts = [row["attempt"] for name in data.found for _, row in rows(Path(name))]
    patches = {a["task"]: a["patch"] for a in attempts if a["status"] == "fixed" and a["correct"] is not False}
    tasks = [_with_found(task, patches) for task in fresh if isinstance(task, Task)]
    tasks += [task for x in kept if x.exercise for task in lessons.injected(x.exercise, data.bugs, rng)]
    with ThreadPoolExecutor(grader.workers) as pool:
        check = partial(lessons.repairing, vocabulary=vocabulary, python=grader.python, longest=longest)
        for done, lesson in enumerate(pool.map(check, {task.id: task for task in tasks}.values()), 1):
            report(f"Checking repair tasks: {done} of {len(tasks)}")
            kept += [lesson] if lesson else []
            counts["dropped: too long, no bug shown, or none mended"] += not lesson
    train, held_out = _split(kept, data, rng)
    if not train:
        raise UserError(f"No task is left to train on ({', '.join(f'{n} {why}' for why, n in (+counts).items())}).")
    kinds = Counter("repair tasks kept" if lesson.repair else "writing tasks kept" for lesson in train)
    return Corpus(train, held_out, {**kinds, "held out": len(held_out), **+counts})
