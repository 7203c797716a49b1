"""The project around a path: its root, its files, and the interpreter that its tests run in."""

import json
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from reflexi.agent.errors import UserError
from reflexi.agent.repository import git

OLDEST_PYTHON = [3, 8]
MARKERS = ["pyproject.toml", "pytest.ini", "pytest.toml", "tox.ini", "setup.cfg", "setup.py"]
MARKERS += ["package.json", "Cargo.toml", "go.mod"]
TEST_FILE = re.compile(r"(^|/)(tests?|__tests__)/|(^|/)(test_[^/]*|tests?|conftest|[^/]*(_tests?|\.test|\.spec))\.\w+$")
UNTRACKED_FOLDERS = re.compile(r"\..*|__pycache__|node_modules|target|.*\.egg-info")
ASK_PYTHON = (
    "import sys; del sys.path[0]; import json;"
    "editable = [m for n, m in sys.modules.items() if n.startswith('__editable__')];"
    "mapped = [p + '/..' for m in editable for p in getattr(m, 'MAPPING', {}).values()];"
    "print(json.dumps([sys.version_info[:2], sys.executable, [sys.prefix, sys.base_prefix], sys.path + mapped]))"
)


def _marked(folder: Path) -> bool:
    return any((folder / name).is_file() for name in MARKERS)


@dataclass(frozen=True)
class Interpreter:
    executable: Path
    prefixes: list[Path]
    import_paths: list[Path]

    @classmethod
    def ask(cls, program: str, folder: Path) -> "Interpreter":
        # A relative PYTHONPATH would let the project's sitecustomize run outside the sandbox.
        env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        try:
            done = subprocess.run(
                [program, "-B", "-c", ASK_PYTHON], capture_output=True, timeout=20, cwd=folder, env=env
            )
            version, executable, prefixes, paths = json.loads(done.stdout.splitlines()[-1])
        except (OSError, ValueError, IndexError, subprocess.TimeoutExpired) as error:
            raise UserError(f"{program} does not run as a Python 3 interpreter: name one with --python.") from error
        if version < OLDEST_PYTHON:
            raise UserError(f"{program} is older than Python 3.8, the oldest supported: name another with --python.")
        paths += [folder / path for path in os.environ.get("PYTHONPATH", "").split(os.pathsep) if path]
        return cls(Path(executable), [Path(path) for path in prefixes], [Path(path).resolve() for path in paths])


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
    def around(cls, path: Path) -> "Project":
        start, cwd, home = path if path.is_dir() else path.parent, Path.cwd(), Path.home().resolve()
        top = git.line(start, "rev-parse", "--show-toplevel")
        if top and (Path(top) == start or not home.is_relative_to(top)):  # A repository of dotfiles is no project.
            return cls(Path(top), Path(top), True).nearest(start)
        above = [start, *(folder for folder in start.parents if not home.is_relative_to(folder))]
        root = next(filter(_marked, above), cwd if cwd in above else start)
        return cls(root, root, False)

    def nearest(self, path: Path) -> "Project":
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

    def _find_python(self) -> str:
        if self.chosen_python:
            return os.path.abspath(shutil.which(self.chosen_python) or self.chosen_python)
        own = [folder / ".venv" for folder in [self.folder, *self.folder.parents] if folder.is_relative_to(self.root)]
        # The interpreter is asked about itself outside the sandbox, so one that came with a clone is not trusted.
        own = [venv for venv in own if venv.exists() and not git.names(venv.parent, "ls-files", "--", ".venv")]
        active = [Path(os.environ[name]) for name in ("VIRTUAL_ENV", "CONDA_PREFIX") if os.environ.get(name)]
        programs = [str(venv / name) for venv in own + active for name in ("bin/python", "Scripts/python.exe")]
        return next(filter(None, map(shutil.which, [*programs, "python", "python3"])), sys.executable)

    @cached_property
    def python(self) -> Interpreter:
        return Interpreter.ask(self._find_python(), self.folder)
