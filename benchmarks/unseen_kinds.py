"""Bugs of the kinds that the `cpu` recipe holds back: python benchmarks/unseen_kinds.py MBPP > TASKS.jsonl

They are injected into the first problems of MBPP's test split that allow one, which no recipe trains on.
"""

import sys
from itertools import islice
from random import Random

from reflexi.train import recipe
from reflexi.train.data import exercises, lessons

EACH, ALL_KINDS = 14, 99


def main() -> None:
    unseen = [exercise for exercise in exercises.load(sys.argv[1]) if exercise.reserved]
    for kind in recipe.load("cpu").data.hold_back:
        tasks = (task for exercise in unseen for task in lessons.injected(exercise, ALL_KINDS, Random(0)))
        for task in islice((task for task in tasks if task.group == kind), EACH):
            print(task.to_json())


if __name__ == "__main__":
    main()
