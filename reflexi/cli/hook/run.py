"""`reflexi hook run`: judges what is staged. It never writes, asks or downloads."""

from pathlib import Path

from reflexi.agent.project import git
lazy from reflexi.cli.hook.check import check
lazy from reflexi.cli.terminal import say

BLOCKED = 3  # Not 1, which Python gives for a crash.
# Listed here, since importing the parsers to ask them would slow every commit.
SOURCE = (".py", ".js", ".mjs", ".cjs", ".jsx", ".ts", ".tsx", ".rs", ".go")


def run(started: float, **flags: str | None) -> int:
    """Imports little until some source is known to be staged. Its own failure never blocks a commit."""
    try:
        staged = git.names(Path.cwd(), "diff", "--cached", "--name-only", "--no-renames", "--no-relative")
        if changed := [name for name in staged if name.endswith(SOURCE)]:
            return BLOCKED * check(changed, started, **flags)
    except Exception as error:
        say(f"reflexi did not check this commit: {str(error) or 'its time ran out.'}", "yellow")
    return 0
