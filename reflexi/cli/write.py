"""`reflexi write`."""

import os
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

from reflexi.agent.clock import Clock
from reflexi.agent.errors import UserError
from reflexi.agent.events import EXIT_CODES
from reflexi.agent.project import settings
from reflexi.agent.project.project import Project
from reflexi.agent.session import Session
from reflexi.cli import models, report
from reflexi.cli.fix import interruptible
from reflexi.cli.progress import Progress

TASK_CHARACTERS = 10_000


def write(task: str, output: Path, as_json: bool, started: float, **flags: Any) -> int:
    if os.path.lexists(output):
        raise UserError(f'{output} exists: name another file, or change this one with reflexi fix {output} -m "...".')
    if not output.parent.is_dir():
        raise UserError(f"The folder {output.parent} does not exist.")
    if not task.strip() or len(task) > TASK_CHARACTERS:
        raise UserError(f"Describe the task in 1 to {TASK_CHARACTERS} characters.")
    project = Project.around(output.resolve().parent)
    chosen = settings.load(project.root, project.folder, **flags)
    clock = Clock(chosen.time_limit, started)
    session, python = Session(chosen, clock), replace(project, chosen_python=chosen.python).python.executable
    with clock.paused():
        model = models.ready(chosen)
    model.start()
    with interruptible(clock), closing(session.write(model, task, project.name(output.resolve()), python)) as events:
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
