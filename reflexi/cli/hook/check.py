"""The hook's work once some source is staged: find what the commit breaks, and suggest a patch."""

from pathlib import Path

from reflexi.agent.clock import Clock
from reflexi.agent.project import settings
from reflexi.agent.project.project import Project
from reflexi.agent.workflows.commit import Commit
lazy from reflexi.cli.hook.advice import advise
lazy from reflexi.cli.terminal import say

VERDICTS = [
    "reflexi: nothing is known to be this commit's fault, and it goes ahead.",
    "reflexi: this commit breaks something, but goes ahead.",
    "reflexi: this commit is blocked. git commit --no-verify skips the check.",
]


def check(changed: list[str], started: float, **flags: str | None) -> bool:
    """Whether to block the commit."""
    project = Project.around(Path.cwd())
    project = project.nearest(project.root / changed[0])
    chosen = settings.load(project.root, project.folder, **flags)
    commit = Commit(project, changed, chosen, Clock(chosen.hook_time_limit - 0.5, started))
    if not (found := commit.new_failures()):
        return False
    blamed = advise(commit, *found)
    say(VERDICTS[blamed + (blamed and chosen.hook_blocks)], "bold")
    return blamed and chosen.hook_blocks
