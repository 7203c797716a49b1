"""Runs the real agent on a task, in a folder such as a user would have, and grades its patch."""

import sys
from collections.abc import Mapping
from contextlib import closing
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

from reflexi.agent.code.functions import examples_of
from reflexi.agent.code.patch import diff
from reflexi.agent.code.source import Source
from reflexi.agent.errors import UserError
from reflexi.agent.events import Outcome
from reflexi.agent.models.chat import Chat
from reflexi.agent.project.project import TEST_FILE
from reflexi.agent.project.settings import Settings
from reflexi.agent.session import Request, Session
from reflexi.train.data.tasks import Task
from reflexi.train.data.workspace import runner_for, scope_of, workspace, write_files
from reflexi.train.evaluation import replay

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


def attempt(task: Task, model: Chat, chosen: Settings, *, locate: bool = False, trace: Path | None = None) -> Attempt:
    """With `locate`, the agent is not told the file."""
    python, strategy, paths = chosen.python or sys.executable, chosen.strategy, [] if locate else [task.path]
    with workspace(task) as root:
        # Nothing that the user allows their own projects is allowed a task.
        settings = Settings(test=task.test, strategy=strategy, time_limit=chosen.time_limit, seed=chosen.seed)
        with closing(Session(settings)) as session:
            if replayed := isinstance(model, replay.Recording) and model.request:
                session.strategy, paths, python = (
                    replay.STRATEGY,
                    replayed["paths"],
                    chosen.python or replayed["python"],
                )
            request = Request(inspects=not replayed, trace=trace)
            *_, outcome = session.fix(scope_of(root, paths, python), model, request, task=asdict(task))
        assert isinstance(outcome, Outcome)
        changed = {path: change.after for path, change in outcome.patch.items()}
        # Hidden tests may miss the very bug that the visible ones show.
        mended = outcome.status != "partial" and not outcome.remaining
        correct = mended and grade(task, root, changed, python) if task.hidden else None
    located = next((n for n, name in enumerate(outcome.suspects, 1) if name.endswith(f"({task.function})")), None)
    effort = round(outcome.seconds, 2), outcome.tokens, outcome.tried
    patch = diff(outcome.patch).decode(errors="surrogateescape")
    return Attempt(task.id, strategy, outcome.status, correct, *effort, outcome.origin, located, patch, task.group)
