"""Git as small functions. Plumbing only: `status` and `diff` would rewrite the user's index."""

import os
import re
import shutil
from pathlib import Path


def run(folder: Path, *args: str) -> bytes | None:
    """Git's output, or None if it fails, as outside a repository, or is not installed."""
    if not shutil.which("git"):
        return None
    from git.cmd import Git

    command = ["git", "--literal-pathspecs", "-c", "core.quotePath=false", *args]
    status, output, _ = Git(folder).execute(
        command,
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
