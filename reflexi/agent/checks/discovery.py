"""Chooses how a project's tests are run, and which of them to run first."""

import re
import shlex
from pathlib import PurePosixPath

from reflexi.agent.checks.command import Command
from reflexi.agent.checks.roster import Roster
from reflexi.agent.checks.sandbox import Sandbox
from reflexi.agent.checks.suite import Suite
from reflexi.agent.errors import UserError
from reflexi.agent.repository.project import TEST_FILE
from reflexi.agent.repository.scope import Scope

Runner = Suite | Command
PYTHON_RUNNER = re.compile(r"\s*(?:python3? +-m +(pytest|unittest)|(pytest))(?: +([^|&;<>$`*\n]*))?")


def runner_for(sandbox: Sandbox, command: str | None, extra: list[str], roster: Roster) -> Runner:
    """A plain pytest or unittest command keeps the speed and the evidence of a warm suite."""
    if command is None:
        return Suite(sandbox, None, extra, roster)
    if not command.strip():
        raise UserError("The test command is empty.")
    if match := PYTHON_RUNNER.fullmatch(command):
        try:
            return Suite(sandbox, match[1] or match[2], shlex.split(match[3] or ""), roster)
        except ValueError as error:
            raise UserError(f"The test command cannot be read: {error}.") from error
    return Command(sandbox, command)


def test_files(scope: Scope) -> list[str]:
    folder = scope.project.name(scope.project.folder)
    within = (path for path in scope.project.files if folder == "." or path.startswith(folder + "/"))
    return [path for path in within if path.endswith(".py") and TEST_FILE.search(PurePosixPath(path).name)]


def related_tests(scope: Scope, *, widely: bool = False) -> list[str]:
    """Test files named for the files in scope, else those that import them, as paths from the tests' folder.

    `widely` takes both, and those that import the files' packages.
    """
    paths = map(PurePosixPath, [*scope.files, *scope.folders])
    stems = {(path.parent.name if path.stem == "__init__" else path.stem).strip("_") for path in paths} - {""}
    named = [path for path in test_files(scope) if any(stem in PurePosixPath(path).stem for stem in stems)]
    found = [name.split("::")[0] for name in scope.tests if not name.endswith("/")] + named
    if stems and (widely or not found):
        stems |= {part for path in scope.files for part in PurePosixPath(path).parts[:-1] if widely}
        mention = re.compile(rf"^\s*(from|import) .*\b_?({'|'.join(map(re.escape, stems))})\b".encode(), re.M)
        present = [path for path in test_files(scope) if (scope.project.root / path).is_file()]
        found += [path for path in present if mention.search((scope.project.root / path).read_bytes())]
    prefix = scope.project.name(scope.project.folder) + "/"
    return [path.removeprefix(prefix) for path in dict.fromkeys(found) if not path.endswith("conftest.py")]
