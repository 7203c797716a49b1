"""`reflexi hook install` and `uninstall`."""

import os
import re
import shlex
import sys
from pathlib import Path

from reflexi.agent.errors import UserError
from reflexi.agent.project import git
from reflexi.agent.project.home import stage
from reflexi.cli.hook.run import BLOCKED
from reflexi.cli.terminal import say

MARK = b"# Installed by reflexi. `reflexi hook uninstall` restores what was here.\n"
KEPT = ".before-reflexi"


def _hook() -> Path:
    """Git's own answer covers core.hooksPath and linked work trees."""
    if not (folder := git.line(Path.cwd(), "rev-parse", "--path-format=absolute", "--git-path", "hooks")):
        raise UserError("This is not a git repository, so it can have no hook.")
    return Path(folder) / "pre-commit"


def _ours(hook: Path) -> bool:
    return hook.is_file() and MARK in hook.read_bytes()


def _script(earlier: Path) -> bytes:
    run_earlier = f'"$0{KEPT}" "$@"'
    shell = (
        earlier.is_file()
        and not earlier.is_symlink()
        and re.match(rb"#! *(.*\b(?:ba|da|z)?sh\b.*)", earlier.read_bytes())
    )
    if shell:  # Hook managers' scripts choose what to do by their own name, so it must stay the same.
        run_earlier = f"""{os.fsdecode(shell[1])} -c '. "$0{KEPT}"' "$0" "$@\""""
    body = (
        f'if [ -x "$0{KEPT}" ]; then {run_earlier} || exit; fi\n'
        f"{shlex.quote(sys.executable)} -P -m reflexi hook run\n"
        f"[ $? -ne {BLOCKED} ]\n"
    )
    return b"#!/bin/sh\n" + MARK + os.fsencode(body)


def install() -> None:
    hook = _hook()
    kept, foreign = Path(f"{hook}{KEPT}"), os.path.lexists(hook) and not _ours(hook)
    if foreign and os.path.lexists(kept):
        raise UserError(f"Both {hook} and {kept.name} exist: remove the one that is not needed.")
    hook.parent.mkdir(parents=True, exist_ok=True)
    script = stage(hook, _script(hook if foreign else kept))
    script.chmod(0o755)
    if foreign:
        hook.rename(kept)
    script.replace(hook)
    say(f"Installed {hook}." + " The hook that was there still runs first." * os.path.lexists(kept))


def uninstall() -> None:
    hook = _hook()
    if not _ours(hook):
        raise UserError(f"{hook} was not installed by reflexi, so it was left alone.")
    if os.path.lexists(kept := Path(f"{hook}{KEPT}")):
        kept.replace(hook)
    else:
        hook.unlink()
    say("Uninstalled the hook.")
