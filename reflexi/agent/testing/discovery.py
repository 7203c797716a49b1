"""Chooses how a project's tests are run, and which of them to run first."""

import json
import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

from reflexi.agent.code.syntax import language_of
from reflexi.agent.errors import UserError
from reflexi.agent.project.imports import module_name
from reflexi.agent.project.project import TEST_FILE
from reflexi.agent.project.scope import Scope
from reflexi.agent.sandbox.sandbox import Sandbox
from reflexi.agent.testing.command import Command
from reflexi.agent.testing.order import Order
from reflexi.agent.testing.suite import Suite

Harness = Suite | Command
# The project's interpreter is already the one that uv or Poetry would run.
PYTHON_RUNNER = re.compile(
    r"\s*(?:(?:uv|poetry) +run +)?(?:(?:python3? +-m +)?(pytest)|python3? +-m +(unittest)"
    r"|(?:python3? +)?(\S*manage\.py) +test)(?: +([^|&;<>$`*\n]*))?"
)
# Each project file, with the command that runs its tests and the languages that those cover.
TOOLS = {
    "manage.py": ("python {} test", ["python"]),
    "package.json": ("npm test", ["javascript", "typescript", "vue", "svelte", "json"]),
    "Cargo.toml": ("cargo test", ["rust"]),
    "go.mod": ("go test ./...", ["go"]),
}
PYTEST_SETTINGS = ["pytest.ini", "pytest.toml", "pyproject.toml", "tox.ini", "setup.cfg", "conftest.py"]
SAMPLES = re.compile(r"(^|/)(examples?|samples?|docs?|vendor|third_party|node_modules|fixtures|templates?)/")


def harness_for(sandbox: Sandbox, command: str | None, extra: list[str], order: Order) -> Harness:
    """A plain pytest, unittest or Django command keeps the speed and the evidence of a warm suite."""
    if command is None:
        return Suite(sandbox, None, extra, order)
    if not command.strip():
        raise UserError("The test command is empty.")
    if match := PYTHON_RUNNER.fullmatch(command):
        try:
            arguments = [match[3]] * bool(match[3]) + shlex.split(match[4] or "")
        except ValueError as error:
            raise UserError(f"The test command cannot be read: {error}.") from error
        return Suite(sandbox, match[1] or match[2] or "django", arguments, order)
    return Command(sandbox, command)


def _text(path: Path) -> str:
    return path.read_text("utf-8-sig", "replace") if path.is_file() else ""


def _runs_tests(file: Path, folder: Path) -> bool:
    if file.name == "manage.py":  # With pytest-django, the project's tests are pytest's.
        settings = [place / name for place in (file.parent, folder) for name in PYTEST_SETTINGS]
        own = any(re.search(r"DJANGO_SETTINGS_MODULE|--ds\b|django\.setup", _text(path)) for path in settings)
        return "django" in _text(file) and not own
    if file.name == "package.json":
        with suppress(ValueError, KeyError, TypeError):
            return "no test specified" not in json.loads(_text(file))["scripts"]["test"]
        return False
    return True


def _tools(scope: Scope) -> Iterator[tuple[str, list[str]]]:
    """The commands of the outermost project files, from the tests' folder."""
    project, found = scope.project, list[PurePosixPath]()
    prefix = f"{project.name(project.folder)}/".removeprefix("./")
    names = (
        path.removeprefix(prefix) for path in project.files if path.endswith(tuple(TOOLS)) and path.startswith(prefix)
    )
    for file in sorted(map(PurePosixPath, names), key=lambda file: len(file.parts)):
        inner = any(other.name == file.name and file.is_relative_to(other.parent) for other in found)
        aside = inner or SAMPLES.search(str(file)) or TEST_FILE.search(str(file))
        if file.name in TOOLS and not aside and _runs_tests(project.folder / file, project.folder):
            found.append(file)
            command, languages = TOOLS[file.name]
            moving = f"cd {shlex.quote(str(file.parent))} && " * (len(file.parts) > 1 and "{}" not in command)
            yield moving + command.format(shlex.quote(str(file))), languages


def commands(scope: Scope) -> list[str | None]:
    """The project's own test commands that concern the scope. None stands for pytest, or else unittest."""
    named = [*scope.files, *(name.partition("::")[0] for name in scope.tests if not name.endswith("/"))]
    named += scope.sources if scope.folders else []
    tools, wanted = dict(_tools(scope)), {language_of(path).name for path in named}
    found: list[str | None] = [tool for tool, languages in tools.items() if not wanted or wanted & set(languages)]
    django = any("python" in languages for languages in tools.values())
    python = not django and (("python" in wanted) if wanted else bool(test_files(scope)))
    return [None] * (python or not found) + found


def test_files(scope: Scope) -> list[str]:
    folder = scope.project.name(scope.project.folder)
    within = (path for path in scope.project.files if folder == "." or path.startswith(folder + "/"))
    return [path for path in within if path.endswith(".py") and TEST_FILE.search(PurePosixPath(path).name)]


def related_tests(scope: Scope, *, widely: bool = False) -> list[str]:
    """Test files named for the files in scope, else those that import them, as paths from the tests' folder.

    `widely` takes both, and those that import the files' packages.
    """
    stems = {module_name(path).strip("_") for path in [*scope.files, *scope.folders]} - {""}
    named = [path for path in test_files(scope) if any(stem in PurePosixPath(path).stem for stem in stems)]
    found = [name.split("::")[0] for name in scope.tests if not name.endswith("/")] + named
    if stems and (widely or not found):
        stems |= {part for path in scope.files for part in PurePosixPath(path).parts[:-1] if widely}
        found += [path for path in test_files(scope) if stems & {n.strip("_") for n in scope.imports.names(path)}]
    prefix = scope.project.name(scope.project.folder) + "/"
    return [path.removeprefix(prefix) for path in dict.fromkeys(found) if not path.endswith("conftest.py")]
