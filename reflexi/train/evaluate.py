"""Runs the real agent on a task, in a folder such as a user would have, and grades its patch."""

import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from reflexi.agent import git
from reflexi.agent.checks.bench import Bench
from reflexi.agent.checks.exposure import Allowances
from reflexi.agent.clock import Clock
from reflexi.agent.code.patch import diff
from reflexi.agent.code.source import Originals
from reflexi.agent.errors import UserError
from reflexi.agent.events import Outcome
from reflexi.agent.loop import Repair
from reflexi.agent.model.loader import Loader
from reflexi.agent.project import Project
from reflexi.agent.scope import Scope
from reflexi.agent.search.lead import strategy_named
from reflexi.train.tasks import Task

GRADING_SECONDS = 120


@dataclass(frozen=True)
class Attempt:
    task: str
    strategy: str
    status: str
    correct: bool | None
    """Fixed, and passing the hidden tests too. None where the task has none."""
    seconds: float
    tokens: int
    candidates: int
    origin: str
    located: int | None
    """The faulty function's place among the suspects, from 1."""
    patch: str
    group: str = ""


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
                task.project, root, dirs_exist_ok=True, ignore=shutil.ignore_patterns(".git", "__pycache__")
            )
        write_files(root, {name: text.encode() for name, text in task.files.items()})
        author = ["-c", "user.name=reflexi", "-c", "user.email=", "-c", "commit.gpgSign=false"]
        for command in ["init", "-q"], ["add", "-A"], [*author, "commit", "-qnm", "Task"]:
            git.run(root, *command)
        yield root


def bench_for(root: Path, path: str | None, test: str | None, python: str, limit: float) -> Bench:
    """Tests import the workspace's code, from `src` too, before any installed copy of it."""
    project = Project(root, root, (root / ".git").exists(), python, (root / "src", root))
    return Bench(Scope(project, Originals(root), (path,) if path else ()), test, Allowances(), Clock(limit))


def grade(task: Task, root: Path, changed: Mapping[str, bytes], python: str) -> bool:
    """Whether the hidden tests pass. If they cannot run at all, that is an error and not a wrong answer."""
    write_files(root, {**changed, **{name: text.encode() for name, text in task.hidden.items()}})
    with closing(bench_for(root, task.path, f"pytest {' '.join(task.hidden)}", python, GRADING_SECONDS)) as bench:
        counts = bench.survey({}).counts
    if not counts.passed + counts.failed:
        raise UserError(f"No hidden test of {task.id} ran.")
    return not counts.failed


def attempt(task: Task, loader: Loader, strategy: str, limit: float, seed: int, python: str) -> Attempt:
    with workspace(task) as root:
        with closing(bench_for(root, task.path, task.test, python, limit)) as bench:
            *_, outcome = Repair(bench, loader, strategy_named(strategy), seed).events()
        assert isinstance(outcome, Outcome)
        changed = {path: change.after for path, change in outcome.patch.items()}
        correct = outcome.status == "fixed" and grade(task, root, changed, python) if task.hidden else None
    located = next((n for n, name in enumerate(outcome.suspects, 1) if name.endswith(f"({task.function})")), None)
    effort = round(outcome.seconds, 2), outcome.tokens, outcome.tried
    patch = diff(outcome.patch).decode(errors="surrogateescape")
    return Attempt(task.id, strategy, outcome.status, correct, *effort, outcome.origin, located, patch, task.group)
