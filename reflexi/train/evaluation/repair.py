"""Runs the real agent on a task, in a folder such as a user would have, and grades its patch."""

import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from reflexi.agent.clock import Clock
from reflexi.agent.code.functions import examples_of
from reflexi.agent.code.patch import diff
from reflexi.agent.code.source import Originals, Source
from reflexi.agent.errors import UserError
from reflexi.agent.events import Outcome
from reflexi.agent.loop import Repair
from reflexi.agent.models.loader import Loader
from reflexi.agent.project import git
from reflexi.agent.project.project import TEST_FILE, Project
from reflexi.agent.project.scope import Scope
from reflexi.agent.review.inspection import reviewed
from reflexi.agent.sandbox.exposure import Allowances
from reflexi.agent.strategy import strategy_named
from reflexi.agent.testing.runner import TestRunner
from reflexi.train.data.tasks import Task

GRADING_SECONDS = 120


@dataclass(frozen=True)
class Attempt:
    task: str
    strategy: str
    status: str
    correct: bool | None
    """Whether the code that the user ends with passes the hidden tests. None where the task has none."""
    seconds: float
    tokens: int
    candidates: int
    origin: str
    located: int | None
    """The faulty function's place among the suspects, from 1."""
    patch: str
    group: str = ""
    first_correct: bool | None = None
    """For a writing task, whether the first draft was."""
    verdicts: list[list[bool]] = field(default_factory=list)
    """Whether each judged draft was called correct, and whether it was."""
    rounds: int = 0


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


def runner_for(root: Path, path: str | None, test: str | None, python: str, limit: float) -> TestRunner:
    """Tests import the workspace's code, from `src` too, before any installed copy of it."""
    project = Project(root, root, (root / ".git").exists(), python, (root / "src", root))
    return TestRunner(Scope(project, Originals(root), (path,) if path else ()), test, Allowances(), Clock(limit))


def grade(task: Task, root: Path, changed: Mapping[str, bytes], python: str) -> bool:
    """Whether the hidden tests pass. If they cannot run at all, that is an error and not a wrong answer."""
    write_files(root, {**changed, **{name: text.encode() for name, text in task.hidden.items()}})
    with closing(runner_for(root, task.path, f"pytest {' '.join(task.hidden)}", python, GRADING_SECONDS)) as runner:
        report = runner.report({})
    if not (sum(report.counts) or report.unfinished):
        raise UserError(f"No hidden test of {task.id} ran.")
    return not (report.counts.failed or report.unfinished)


def untested(task: Task, *, right: bool) -> Task:
    """The task with its tests hidden, and with `right`, without its bug."""
    tests = {name: text for name, text in task.files.items() if TEST_FILE.search(name)}
    if task.project or task.test or not tests or (right and not task.reference):
        raise UserError(f"Task {task.id} does not suit this mode, which needs Python test files and a reference.")
    code = task.reference if right and task.reference else task.files[task.path]
    source = Source.decode(task.path, code.encode())
    shown = any(examples_of(source, unit) for unit in source.units if unit.title == task.function)
    files = {name: text for name, text in task.files.items() if name not in tests} | {task.path: code}
    return replace(task, files=files, hidden=task.hidden | tests, group="with examples" if shown else "without")


def attempt(task: Task, loader: Loader, strategy: str, limit: float, seed: int, python: str) -> Attempt:
    with workspace(task) as root:
        with closing(runner_for(root, task.path, task.test, python, limit)) as runner:
            *_, outcome = reviewed(Repair(runner, loader, strategy_named(strategy), seed))
        assert isinstance(outcome, Outcome)
        changed = {path: change.after for path, change in outcome.patch.items()}
        # Hidden tests may miss the very bug that the visible ones show.
        mended = outcome.status != "partial" and not outcome.remaining
        correct = mended and grade(task, root, changed, python) if task.hidden else None
    located = next((n for n, name in enumerate(outcome.suspects, 1) if name.endswith(f"({task.function})")), None)
    effort = round(outcome.seconds, 2), outcome.tokens, outcome.tried
    patch = diff(outcome.patch).decode(errors="surrogateescape")
    return Attempt(task.id, strategy, outcome.status, correct, *effort, outcome.origin, located, patch, task.group)
