"""`reflexi tasks`."""

import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from reflexi.agent.errors import UserError
from reflexi.cli.terminal import say
from reflexi.train.data.tasks import Task


def write(tasks: Iterable[Task], output: Path) -> None:
    """Each task is written as it is made, so an interrupted run keeps what it found."""
    if output.exists():
        raise UserError(f"{output} exists: remove it, or name another file with --output.")
    count = 0
    for count, task in enumerate(tasks, 1):  # noqa: B007  It is read after the loop.
        project = task.project and os.path.relpath(task.project, output.resolve().parent)
        with output.open("a", encoding="utf-8") as file:
            file.write(replace(task, project=project).to_json() + "\n")
        say(f"{task.id} ({task.group})")
    if not count:
        raise UserError("No task was found: no such bug makes a passing test fail.")
    say(f"Wrote {count} to {output}")
