"""Has the project's own formatter lay out the functions that a patch changes."""

import re
import shlex
from collections.abc import Sequence
from contextlib import closing, suppress

from reflexi.agent.code.patch import Patch, Place
from reflexi.agent.code.source import Edit
from reflexi.agent.code.syntax import PYTHON
from reflexi.agent.project.project import Project
from reflexi.agent.sandbox.sandbox import Sandbox
from reflexi.agent.testing.runner import TestRunner

CONFIGS = ("pyproject.toml", ".pre-commit-config.yaml", "ruff.toml", ".ruff.toml")
FORMATTERS = {"black": ["black", "--quiet"], "ruff": ["ruff", "format", "--quiet", "--no-cache"]}
SECONDS, CHARACTERS = 3, 8000


def _named(project: Project) -> list[list[str]]:
    text = ""
    for name in CONFIGS:
        with suppress(OSError):
            text += f"{(project.root / name).read_text(errors='replace')} {name}\n"
    return [command for name, command in FORMATTERS.items() if re.search(rf"\b{name}\b", text)]


def _format(sandbox: Sandbox, formatter: list[str], path: str, lines: Sequence[str]) -> list[str] | None:
    """Through standard input, under the file's name, so that the project's settings for it hold."""
    python, text = str(sandbox.project.python.executable), "\n".join(lines).rstrip()
    words = [python, "-m", *formatter, "--stdin-filename", str(sandbox.view / path), "-"]
    command = f"printf '%s\\n' {shlex.quote(text)} | {shlex.join(words)} 2>/dev/null"
    sandbox.send(op="command", command=command, limit=SECONDS, detail=False, variables={})
    reply = sandbox.receive(2 * SECONDS)
    return reply["output"].split("\n")[:-1] if reply and not reply["code"] else None


def _laid_out(sandbox: Sandbox, formatter: list[str], place: Place) -> Edit | None:
    """None unless the formatter leaves the old function as it is. That shows that the project keeps to it."""
    (source, unit, _), old = place, place._replace(edits=()).alone
    if source.language is not PYTHON or not unit.names or len("".join(place.alone)) > CHARACTERS:
        return None
    if _format(sandbox, formatter, source.path, old) != old:
        return None
    new = _format(sandbox, formatter, source.path, place.alone)
    return Edit(unit.start, unit.stop, tuple(new[len(place.alone) - len(place.lines) :])) if new else None


def formatted(runner: TestRunner, patch: Patch) -> Patch:
    with closing(sandbox := runner.new_sandbox()):
        for formatter in _named(runner.scope.project):
            sandbox.start()
            edits = {place: _laid_out(sandbox, formatter, place) for place in patch.places}
            if any(edits.values()):
                kept = ((p.source, edit) for p, whole in edits.items() for edit in ([whole] if whole else p.edits))
                return Patch.between({source.path: source for source in patch.files}, Patch(tuple(kept)).sources)
    return patch
