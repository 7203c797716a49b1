"""What the benchmark scripts share: throwaway repositories, the installed command, and grading."""

import subprocess
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from reflexi.train.data.tasks import Task
from reflexi.train.data.workspace import workspace
from reflexi.train.evaluation.repair import grade

REFLEXI = [sys.executable, "-P", "-m", "reflexi"]
COMMIT = ["git", "-c", "user.name=reflexi", "-c", "user.email=", "commit", "-qam", "Change"]


@contextmanager
def repository(files: Mapping[str, str], project: str | None = None) -> Iterator[Path]:
    with workspace(Task("", "", dict(files), project)) as root:
        yield root


def timed(command: list[str], folder: Path | None = None) -> tuple[float, subprocess.CompletedProcess[str]]:
    start = time.perf_counter()
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, stdin=subprocess.DEVNULL, check=False)
    return time.perf_counter() - start, done


def correct(task: Task, code: bytes) -> bool:
    """By the visible tests and the hidden ones, whatever an agent did to other files."""
    tests = {name: text for name, text in task.files.items() if name != task.path}
    with workspace(task) as root:
        return grade(replace(task, hidden=task.hidden | tests), root, {task.path: code}, sys.executable)
