"""`reflexi write`."""

import os
from collections.abc import Iterator
from pathlib import Path
from random import Random
from typing import Any

from reflexi.agent.clock import Clock
from reflexi.agent.code.patch import FileChange
from reflexi.agent.compose import Composer, file_desk
from reflexi.agent.errors import UserError
from reflexi.agent.events import EXIT_CODES, Event, Outcome
from reflexi.agent.project import settings
from reflexi.agent.project.project import Project
from reflexi.agent.sandbox.exposure import Allowances
from reflexi.agent.strategy import strategy_named
from reflexi.agent.testing.cases import scratch
from reflexi.cli import models, report
from reflexi.cli.fix import interruptible
from reflexi.cli.progress import Progress

TASK_CHARACTERS = 10_000


def _events(composer: Composer, name: str, clock: Clock) -> Iterator[Event]:
    yield from composer.events()
    loader = composer.desk.loader
    outcome = Outcome("not_fixed", seconds=clock.elapsed, tokens=loader.tokens, model=loader.name)
    if clock.cancelled.is_set():
        outcome.notes.append("Interrupted, so nothing was written.")
    elif not composer.source:
        outcome.notes.append(
            "No draft was finished. What would help: a smaller task, or a larger --time-limit or --model."
        )
    else:
        outcome.status, outcome.origin = "partial" if composer.failures else "suggested", "draft"
        outcome.patch = {name: FileChange(b"", composer.source.data)}
        outcome.edits, outcome.effect = f"Wrote {name}.", composer.account
    yield outcome


def write(task: str, output: Path, as_json: bool, started: float, **flags: Any) -> int:
    if os.path.lexists(output):
        raise UserError(f'{output} exists: name another file, or change this one with reflexi fix {output} -m "...".')
    if not output.parent.is_dir():
        raise UserError(f"The folder {output.parent} does not exist.")
    if not task.strip() or len(task) > TASK_CHARACTERS:
        raise UserError(f"Describe the task in 1 to {TASK_CHARACTERS} characters.")
    project = Project.around(output.resolve().parent)
    chosen = settings.load(project.root, project.folder, **flags)
    clock, strategy = Clock(chosen.time_limit, started), strategy_named(chosen.strategy)
    python = Project(project.root, project.folder, project.tracked, chosen.python).python.executable
    with clock.paused():
        loader = models.ready(chosen)
    loader.start()
    # Drafts run in an empty folder, so they can import what is installed but see none of the user's files.
    with (
        scratch(str(python), Allowances.parse(chosen.allow, sandbox=chosen.sandbox), clock) as sandbox,
        interruptible(clock),
    ):
        desk = file_desk(sandbox, loader, f"solution{output.suffix or '.py'}", task, Random(chosen.seed))
        events = _events(Composer(desk, strategy, chosen.seed), project.name(output.resolve()), clock)
        outcome = Progress(clock).follow(events)
    for change in outcome.patch.values():
        with output.open("xb") as file:
            file.write(change.after)
    if not as_json:
        report.print_diff(outcome)
    report.print_account(outcome, written=True)
    if as_json:
        report.print_json(outcome, applied=bool(outcome.patch))
    return EXIT_CODES[outcome.status]
