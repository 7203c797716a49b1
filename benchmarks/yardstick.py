"""Collects labelled patches: python benchmarks/yardstick.py PYTHON PATCHES.jsonl TASKS.jsonl...

Repair tasks need references, and each writing task gets a bug. The default model forks and weighs. It resumes.
"""

import sys
from functools import partial
from pathlib import Path
from random import Random

from reflexi.agent.project.settings import Settings
from reflexi.cli import models
from reflexi.train.data import datasets, exercises, lessons, sources
from reflexi.train.data.tasks import Task
from reflexi.train.doubt.yardstick import collect


def tasks(source: str) -> list[Task]:
    if sources.holds_repairs(source):
        return datasets.load(source)
    usable = (exercise for exercise in exercises.load(source) if not exercise.reserved)
    return [task for exercise in usable for task in lessons.injected(exercise, 1, Random(exercise.id))]


if __name__ == "__main__":
    python, output, *names = sys.argv[1:]
    collect([*map(tasks, names)], models.ready(Settings()), python, Path(output), partial(print, flush=True))
