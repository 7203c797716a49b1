"""How true a model's first reflection is: python benchmarks/reflections.py TASKS RESULTS.jsonl MODEL...

The model is shown the faulty function and one failure, as in `fix`, and answers greedily: once freely, and once
about the line that its first reading doubts most, which leads to the correction. The same command resumes.
"""

import json
import re
import statistics
import sys
from contextlib import closing
from pathlib import Path
from random import Random
from typing import Any

from workbench import correct

from reflexi.agent.code.focus import Focus
from reflexi.agent.code.lines import shared_prefix
from reflexi.agent.code.source import Source
from reflexi.agent.models import cause
from reflexi.agent.models.engine import Engine, Forced
from reflexi.agent.models.trajectory import FENCE, Trajectory
from reflexi.agent.models.writing import sentence
from reflexi.agent.proposers.forks import ForkSearch, blend
from reflexi.agent.proposers.rewrites import rewrite
from reflexi.cli import catalog
from reflexi.train.data import datasets, lessons
from reflexi.train.data.lessons import Lesson
from reflexi.train.data.tasks import Task, rows

UNRANKED = 10_000
COUNTED = ["names the line", "names it when guided", "first correction right"]


def names_the_line(focus: Focus, lesson: Lesson, said: str) -> bool:
    """Whether it quotes a line that the reference changes, or code that only such lines hold.

    For a missing statement, the lines above and below count.
    """
    faulty: set[int] = set()
    for edit in focus.edits(lesson.right.split("\n")):
        around = [row for row in focus.rows if row < edit.start][-1:] + [r for r in focus.rows if r >= edit.start][:1]
        faulty |= set(range(edit.start, edit.stop) or around)
    lines = dict(zip(focus.rows, map(str.strip, focus.lines), strict=True))
    for quote in re.findall(r"`([^`]+)`", said):
        holders = {row for row, line in lines.items() if quote in line}
        if any(lines[row] == quote for row in holders & faulty) or (holders and holders <= faulty):
            return True
    return False


def rank(code: list[int], right: list[int], first: list[Forced], second: list[Forced]) -> int:
    """The place of the reference's first new token among all forks, with no help from coverage."""
    forks = [
        (-logprob, at, token)
        for at, readings in enumerate(zip(first, second, strict=True))
        for token, logprob in blend(*(reading.choices for reading in readings)).items()
        if token != code[at]
    ]
    at = shared_prefix(code, right)
    return next((n for n, fork in enumerate(sorted(forks), 1) if fork[1:] == (at, right[at])), UNRANKED)


def measure(engine: Engine, task: Task, lesson: Lesson) -> dict[str, Any]:
    focus = lessons.focus_on(engine, Source.decode(task.path, task.files[task.path].encode()), lesson.line)
    assert focus, "the lesson was made from this view"
    trajectory, rng = Trajectory.begin(engine, "python", lesson.task, lesson.wrong), Random(0)
    code, reflected = trajectory.code, trajectory.reflecting(lesson.failure)
    first = engine.read(trajectory.opening + code, len(code))
    *_, said = "", *sentence(engine, list(reflected), 0, rng)
    begun_with, _ = cause.parts(focus, ForkSearch(engine, focus, code, lambda _: 1).most_doubted(first))
    *_, guided = "", *sentence(engine, reflected, 0, rng, begun_with)
    prompt = trajectory.correcting(reflected)
    second = engine.read(prompt + code, len(code))
    likeliest = [reading.choices[0][0] for reading in second]
    begun = likeliest[: shared_prefix(likeliest, code) + 1]
    written = None if begun == code else next(filter(None, rewrite(engine, prompt, begun, code, 0, rng)), None)
    edits = focus.edits(written) if written else ()
    return {
        "said": said,
        "names the line": names_the_line(focus, lesson, said),
        "names it when guided": names_the_line(focus, lesson, guided),
        "first correction right": bool(edits) and correct(task, focus.source.edited(*edits).data),
        "rank": rank(code, engine.tokenize(lesson.right + FENCE), first, second),
    }


def main() -> None:
    source, results, *models = sys.argv[1:]
    output, tasks, made = Path(results), datasets.load(source), dict[str, Lesson | None]()
    output.touch()
    for name in models:
        done = {row["task"] for _, row in rows(output) if row["model"] == name}
        with closing(Engine(catalog.find(name).path)) as engine:
            for task in (task for task in tasks if task.id not in done):
                if task.id not in made:
                    made[task.id] = lessons.repairing(task, engine, sys.executable)
                if lesson := made[task.id]:
                    with output.open("a") as file:
                        print(json.dumps({"model": name, "task": task.id} | measure(engine, task, lesson)), file=file)
        own = [row for _, row in rows(output) if row["model"] == name]
        counts = [f"{key}: {sum(row[key] for row in own)}" for key in COUNTED]
        print(f"{name}, of {len(own)}", *counts, f"median rank: {statistics.median(r['rank'] for r in own)}", sep="; ")


if __name__ == "__main__":
    main()
