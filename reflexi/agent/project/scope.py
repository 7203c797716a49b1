"""What the user's PATH arguments ask for: which files may change, and which tests matter."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from reflexi.agent.code.source import Originals
from reflexi.agent.code.syntax import LANGUAGES, PYTHON
from reflexi.agent.errors import UserError
from reflexi.agent.project.imports import Imports
from reflexi.agent.project.project import TEST_FILE, Project

FOLDER_FILES = 40  # A larger folder gets static checks only on its lately edited files.


@dataclass(frozen=True)
class Scope:
    project: Project
    originals: Originals
    files: tuple[str, ...] = ()
    folders: tuple[str, ...] = ()
    tests: tuple[str, ...] = ()
    """Test files, folders and ids, from the root."""
    only: tuple[str, ...] = ()
    """The test files to import, if not all."""
    known: frozenset[str] = frozenset()
    """Checks that failed before the change in question."""
    failing: frozenset[str] = frozenset()
    """Checks that were seen to fail since, and so go first."""
    hint: str = ""
    """What the user said. Whatever it names is missing on purpose."""

    @classmethod
    def of(cls, arguments: Sequence[str]) -> Scope:
        paths = []
        for argument in arguments:
            name, mark, test = (argument, "", "") if os.path.lexists(argument) else argument.partition("::")
            if not os.path.exists(name):
                raise UserError(f"{name} does not exist.")
            if not (os.path.isfile(name) or os.path.isdir(name)):
                raise UserError(f"{name} is not a regular file.")
            paths.append((Path(name).resolve(), mark + test))
        project = Project.around(paths[0][0] if paths else Path.cwd())
        return cls.within(project, [project.name(path) + "/" * path.is_dir() + test for path, test in paths])

    @classmethod
    def within(cls, project: Project, names: Sequence[str]) -> Scope:
        """`names` are from the root, and those of folders end with a slash."""
        originals, tests = Originals(project.root), [name for name in names if "::" in name or TEST_FILE.search(name)]
        folders = [name.removeprefix("./") for name in names if name.endswith("/") and name not in tests]
        files = (originals[name].path for name in names if not name.endswith("/") and name not in tests)
        return cls(project, originals, tuple(dict.fromkeys(files)), tuple(folders), tuple(tests))

    def editable(self, path: str) -> bool:
        if self.files or self.folders:
            return path in self.files or (path.startswith(self.folders) and not TEST_FILE.search(path))
        return not TEST_FILE.search(path)

    def selects(self, test_id: str) -> bool:
        """Ids start at the test runner's folder, which may lie below the root. unittest's are dotted."""

        def parts(name: str) -> str:
            name = re.sub(r"\.py(?=::|$)", "", name)
            return "/" + name.replace("::", "/").replace(".", "/").replace("[", "/[").strip("/") + "/"

        own = parts(test_id)
        for name in self.tests:
            path, mark, test = name.partition("::")
            tails = [parts(path.split("/", cut)[-1] + mark + test) for cut in range(path.rstrip("/").count("/") + 1)]
            if not test_id or any(own.startswith(tail) or tail.startswith(own) for tail in tails):
                return True
        return not self.tests

    @cached_property
    def imports(self) -> Imports:
        return Imports(self.project)

    @cached_property
    def data_files(self) -> list[str]:
        """The named files that a Python test can only open, and not import."""
        return [path for path in self.files if (s := self.originals.readable(path)) and s.language is not PYTHON]

    @property
    def sources(self) -> list[str]:
        """Every source file that may change."""
        known = (path for path in self.project.files if Path(path).suffix in LANGUAGES and self.editable(path))
        return list(dict.fromkeys([*self.files, *(known if self.folders or not self.files else ())]))

    @property
    def inspected(self) -> list[str]:
        """The files to check for syntax errors and undefined names."""
        if self.tests:
            return list(self.files)
        sources = self.sources
        chosen = sources if len(sources) <= FOLDER_FILES else filter(self.editable, self.project.touched[:FOLDER_FILES])
        return [path for path in dict.fromkeys([*self.files, *chosen]) if self.originals.readable(path)]
