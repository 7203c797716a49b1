"""The project around a path: its root, its files, and the interpreter that its tests run in."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from reflexi.agent.errors import UserError
from reflexi.agent.project import git, interpreter
from reflexi.agent.project.interpreter import Interpreter

MARKERS = ["pyproject.toml", "pytest.ini", "pytest.toml", "tox.ini", "setup.cfg", "setup.py"]
MARKERS += ["package.json", "Cargo.toml", "go.mod", "manage.py"]
TEST_FILE = re.compile(r"(^|/)(tests?|__tests__)/|(^|/)(test_[^/]*|tests?|conftest|[^/]*(_tests?|\.test|\.spec))\.\w+$")
UNTRACKED_FOLDERS = re.compile(r"\..*|__pycache__|node_modules|target|.*\.egg-info")


def _marked(folder: Path) -> bool:
    return any((folder / name).is_file() for name in MARKERS)


@dataclass(frozen=True)
class Project:
    root: Path
    """The top of the work tree. Paths in patches and results start here."""
    folder: Path
    """Where tests run: the nearest folder with a project's settings."""
    tracked: bool
    chosen_python: str | None = None
    import_first: tuple[Path, ...] = ()
    """Folders to put ahead of whatever the interpreter has installed."""
    overlay: Mapping[str, bytes | None] = field(default_factory=dict)
    """Files that tests see in place of those on disk. None stands for a missing one."""
    staged: bool = False
    """Whether a commit is being judged, rather than the work tree."""

    @classmethod
    def around(cls, path: Path) -> Project:
        start, cwd, home = path if path.is_dir() else path.parent, Path.cwd(), Path.home().resolve()
        top = git.line(start, "rev-parse", "--show-toplevel")
        if top and (Path(top) == start or not home.is_relative_to(top)):  # A repository of dotfiles is no project.
            return cls(Path(top), Path(top), True).nearest(start)
        above = [start, *(folder for folder in start.parents if not home.is_relative_to(folder))]
        root = next(filter(_marked, above), cwd if cwd in above else start)
        return cls(root, root, False)

    def nearest(self, path: Path) -> Project:
        """The project that `path` belongs to, in a work tree that may hold several."""
        above = (folder for folder in [path, *path.parents] if folder.is_relative_to(self.root))
        return replace(self, folder=next(filter(_marked, above), self.root))

    def name(self, path: Path) -> str:
        if not path.is_relative_to(self.root):
            raise UserError(f"{path} is outside the project at {self.root}: fix one project at a time.")
        return path.relative_to(self.root).as_posix()

    @cached_property
    def _walked(self) -> tuple[list[str], list[str]]:
        files, ignored = [], []
        for folder, folders, names in os.walk(self.root):
            skipped = [f for f in folders if UNTRACKED_FOLDERS.fullmatch(f) or Path(folder, f, "pyvenv.cfg").exists()]
            folders[:] = set(folders) - set(skipped)
            prefix = "" if folder == str(self.root) else self.name(Path(folder)) + "/"
            files += [prefix + name for name in names]
            ignored += [prefix + name for name in skipped]
        return sorted(files), ignored

    @cached_property
    def listing(self) -> dict[str, str]:
        """git's tag for each file: ? if it is untracked, C if it has unstaged changes."""
        entries = git.names(self.root, "ls-files", "-t", "--cached", "--modified", "--others", "--exclude-standard")
        return {entry[2:]: entry[0] for entry in entries}

    @cached_property
    def files(self) -> list[str]:
        return list(self.listing) if self.tracked else self._walked[0]

    @cached_property
    def touched(self) -> list[str]:
        """Python files that may have been edited a moment ago."""
        names = [name for name, tag in self.listing.items() if tag in "?C"] if self.tracked else self.files
        return [name for name in names if name.endswith(".py")]

    @cached_property
    def ignored_folders(self) -> list[str]:
        if not self.tracked:
            return self._walked[1]
        ignored = git.names(self.root, "ls-files", "--others", "--ignored", "--exclude-standard", "--directory")
        folders = [name for name in ignored if name.endswith("/")]
        return [".git", *(name for name in folders if not any(name != f and name.startswith(f) for f in folders))]

    @cached_property
    def git_folders(self) -> list[Path]:
        """A linked work tree or a submodule keeps its repository outside itself."""
        common = (self.root / ".git").is_file() and git.line(self.root, "rev-parse", "--git-common-dir")
        return [(self.root / common).resolve()] if common else []

    @cached_property
    def all_own(self) -> bool:
        """Whether each of its folders has this process's user and group."""
        folders = {os.path.dirname(name) for name in self.files}
        statuses = (path.stat() for path in map(self.root.joinpath, {"", *folders}) if path.exists())
        return all((status.st_uid, status.st_gid) == (os.getuid(), os.getgid()) for status in statuses)

    @cached_property
    def python(self) -> Interpreter:
        chosen = self.chosen_python and os.path.abspath(shutil.which(self.chosen_python) or self.chosen_python)
        return Interpreter.ask(chosen or interpreter.find(self.root, self.folder), self.folder)
