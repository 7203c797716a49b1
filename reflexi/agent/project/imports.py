"""Which of the project's Python files may import which, judged by the names in their import statements."""

import re
from collections.abc import Callable
from functools import cached_property
from pathlib import PurePosixPath

from reflexi.agent.code.lines import WORD
from reflexi.agent.project.project import Project

IMPORT = re.compile(r"(?m)^[ \t]*(?:lazy +)?(?:from|import) (?:\([^)]*\)|\\\r?\n|[^\n#])*")


def module_name(path: str) -> str:
    """The last part of its dotted name."""
    file = PurePosixPath(path)
    return file.parent.name if file.stem == "__init__" else file.stem


class Imports:
    def __init__(self, project: Project) -> None:
        self._project = project
        self._names: dict[str, set[str]] = {}

    @cached_property
    def _modules(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for path in (path for path in self._project.files if path.endswith(".py")):
            found.setdefault(module_name(path), []).append(path)
        return found

    def names(self, path: str) -> set[str]:
        """The words in a file's import statements."""
        if path not in self._names:
            file = self._project.root / path
            text = file.read_text("utf-8-sig", "replace") if file.is_file() else ""
            self._names[path] = set(WORD.findall(" ".join(IMPORT.findall(text))))
        return self._names[path]

    def lead_to(self, test_file: str, wanted: Callable[[str], bool]) -> bool:
        """Whether a test file, or a conftest.py above it, may import a `wanted` file, directly or not."""
        found = [test_file, *(str(folder / "conftest.py") for folder in PurePosixPath(test_file).parents)]
        seen = set(found)
        for path in found:
            fresh = {other for name in self.names(path) for other in self._modules.get(name, ())} - seen
            if any(map(wanted, fresh)):
                return True
            seen |= fresh
            found += fresh
        return False
