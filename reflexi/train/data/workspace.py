"""Lays a task out in a folder such as a user would have."""

import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from reflexi.agent.clock import Clock
from reflexi.agent.project import git
from reflexi.agent.project.project import Project
from reflexi.agent.project.scope import Scope
from reflexi.agent.sandbox.exposure import Allowances
from reflexi.agent.testing.runner import TestRunner
from reflexi.train.data.tasks import Task


def write_files(root: Path, files: Mapping[str, bytes]) -> None:
    for name, data in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(data)


@contextmanager
def workspace(task: Task) -> Iterator[Path]:
    """The bug sits inside the repository's only commit, so git does not give it away."""
    with tempfile.TemporaryDirectory(prefix="reflexi-task-") as folder:
        root = Path(folder).resolve()
        if task.project:
            shutil.copytree(
                task.project, root, dirs_exist_ok=True, ignore=shutil.ignore_patterns(".git", "__pycache__", ".venv")
            )
        write_files(root, {name: text.encode() for name, text in task.files.items()})
        author = ["-c", "user.name=reflexi", "-c", "user.email=", "-c", "commit.gpgSign=false"]
        for command in ["init", "-q"], ["add", "-A"], [*author, "commit", "-qnm", "Task"]:
            git.run(root, *command)
        yield root


def scope_of(root: Path, paths: Sequence[str], python: str) -> Scope:
    """Tests import the workspace's code, from `src` too, before any installed copy of it."""
    return Scope.within(Project(root, root, (root / ".git").exists(), python, (root / "src", root)), paths)


def runner_for(root: Path, path: str | None, test: str | None, python: str, limit: float) -> TestRunner:
    return TestRunner(scope_of(root, [path] if path else [], python), test, Allowances(), Clock(limit))
