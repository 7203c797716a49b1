"""The hook's work once some source is staged: find what the commit breaks, and suggest a patch."""

from contextlib import closing
from pathlib import Path

from reflexi.agent.clock import Clock
from reflexi.agent.repository.project import Project
from reflexi.agent.repository.staged import Commit
from reflexi.agent.storage import settings


def check(changed: list[str], started: float) -> bool:
    """Whether to block the commit."""
    project = Project.around(Path.cwd())
    project = project.nearest(project.root / changed[0])
    chosen = settings.load(project.root, project.folder)
    if not chosen.test and not any(name.endswith(".py") for name in changed):
        return False
    commit = Commit(project, changed, chosen, Clock(chosen.hook_time_limit - 0.5, started))
    if not (found := commit.new_failures()):
        return False
    from reflexi.cli.hook.advice import advise

    failures, bench = found
    with closing(bench):
        return advise(commit, failures, bench) and chosen.hook_blocks
