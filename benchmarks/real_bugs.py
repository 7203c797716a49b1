"""Selects the real bugs: python benchmarks/real_bugs.py MINED.jsonl... > tasks.jsonl

The input is what `reflexi tasks releases` finds between neighbours among a package's last five source distributions.
Packages take turns. Within one, bugs go in the order of their ids' SHA-256, and a function is used once.
The selection is listed on standard error, and in real-bugs.txt.
"""

import hashlib
import sys
from itertools import zip_longest

from reflexi.train.data import datasets
from reflexi.train.data.tasks import Task

PACKAGES = ["cachetools", "cssselect", "humanize", "inflection", "parse", "python-slugify", "semver"]
COUNTS = {range(1, 6): 16, range(6, 16): 4}  # By the lines in the maintainers' fix.


def of_package(tasks: list[Task], package: str, sizes: range) -> list[Task]:
    chosen: dict[str | None, Task] = {}
    for task in sorted(tasks, key=lambda task: hashlib.sha256(task.id.encode()).digest()):
        if task.id.startswith(f"{package}-") and int(task.group.split()[0]) in sizes:
            chosen.setdefault(task.function, task)
    return list(chosen.values())


def main() -> None:
    tasks = [task for name in sys.argv[1:] for task in datasets.load(name)]
    for sizes, count in COUNTS.items():
        turns = zip_longest(*(of_package(tasks, package, sizes) for package in PACKAGES))
        for task in [task for turn in turns for task in turn if task][:count]:
            print(task.to_json())
            print(task.id, task.group, file=sys.stderr)


if __name__ == "__main__":
    main()
