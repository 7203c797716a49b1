"""Runs `reflexi fix` on each task, as a user would: python benchmarks/whole_commands.py TASKS RESULTS.jsonl

Each run is a process of its own, under breakdown.py. The same command resumes.
"""

import json
import statistics
import sys
from collections import Counter
from pathlib import Path
from typing import Any

from workbench import correct, timed

from reflexi.train.data import datasets
from reflexi.train.data.tasks import Task, rows
from reflexi.train.data.workspace import workspace

FIX = [sys.executable, str(Path(__file__).resolve().with_name("breakdown.py")), "fix", "--apply", "--json"]
LIMIT = 60


def measure(task: Task) -> dict[str, Any]:
    with workspace(task) as root:
        seconds, done = timed([*FIX, task.path, f"--time-limit={LIMIT}", f"--python={sys.executable}"], root)
        code = (root / task.path).read_bytes()
    outcome, spent = json.loads(done.stdout), json.loads(done.stderr.splitlines()[-1])
    result = {"task": task.id, "seconds": round(seconds, 2), "correct": correct(task, code), "spent": spent}
    return result | {key: outcome[key] for key in ("status", "origin", "patch")}


def main() -> None:
    source, output = sys.argv[1], Path(sys.argv[2])
    output.touch()
    done = {row["task"] for _, row in rows(output)}
    for task in (task for task in datasets.load(source) if task.id not in done):
        with output.open("a") as file:
            print(json.dumps(measure(task)), file=file)
    results = [row for _, row in rows(output)]
    right, seconds = [row for row in results if row["correct"]], [row["seconds"] for row in results]
    wrong = sum(row["status"] == "fixed" and not row["correct"] for row in results)
    print(f"{len(right)} of {len(results)} correct, {wrong} wrong; by {dict(Counter(row['origin'] for row in right))}")
    print(f"median {statistics.median(seconds):.1f} s; {sum(seconds) / max(1, len(right)):.1f} s a fix")
    for label, total in sum((Counter(row["spent"]) for row in results), Counter[str]()).items():
        print(f"mean {label}: {total / len(results):.2f}")


if __name__ == "__main__":
    main()
