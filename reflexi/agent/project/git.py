"""Git as small functions. Plumbing only: `status` and `diff` would rewrite the user's index."""

import os
import re
import shutil
from pathlib import Path

LOCATING = ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE"]


def _environment(folder: Path) -> dict[str, str | None]:
    """A hook is told where its repository is in terms of the folder that it starts in. Said so that any folder may ask.

    With GIT_DIR alone, git would take whichever folder it runs in for the top of the work tree.
    """
    told = {name: os.path.abspath(os.environ[name]) for name in LOCATING if os.environ.get(name)}
    if not told:
        return {}
    top = told.get("GIT_WORK_TREE", os.getcwd())
    if not folder.resolve().is_relative_to(os.path.realpath(top)):
        return dict.fromkeys(LOCATING)
    return {**told, "GIT_WORK_TREE": top} if "GIT_DIR" in told else {**told}


def run(folder: Path, *args: str, literal: bool = True) -> bytes | None:
    """Git's output, or None if it fails, as outside a repository, or is not installed."""
    if not shutil.which("git"):
        return None
    from git.cmd import Git

    command = ["git", *["--literal-pathspecs"] * literal, "-c", "core.quotePath=false", *args]
    status, output, _ = Git(folder).execute(
        command,
        env=_environment(folder),
        with_extended_output=True,
        with_exceptions=False,
        stdout_as_string=False,
        strip_newline_in_stdout=False,
    )
    return None if status else bytes(output)


def line(folder: Path, *args: str) -> str | None:
    output = run(folder, *args)
    return None if output is None else os.fsdecode(output).removesuffix("\n")


def names(folder: Path, command: str, *args: str) -> list[str]:
    return [os.fsdecode(name) for name in (run(folder, command, "-z", *args) or b"").split(b"\0") if name]


def changed_lines(root: Path, path: str, since: str, staged: bool) -> set[int]:
    """The lines of `path` in the work tree or the index, from 0, that differ from revision `since`."""
    options = ["-p", "-U0", "--diff-filter=M", "--no-ext-diff", *["--cached"] * staged]
    diff = run(root, "diff-index", *options, since, "--", path) or b""
    lines: set[int] = set()
    for start, count in re.findall(rb"^@@ \S+ \+(\d+)(?:,(\d+))? @@", diff, re.M):
        # A deletion has no line of its own, so it marks both neighbours.
        lines.update(range(int(start) - 1, int(start) - 1 + (int(count or 1) or 2)))
    return lines


def content(root: Path, revision: str, path: str) -> bytes | None:
    """As a checkout would write it, with its line ends. The revision "" is the index."""
    return run(root, "cat-file", "--filters", f"{revision}:{path}")
