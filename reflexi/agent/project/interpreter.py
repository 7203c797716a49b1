"""Finds the interpreter that a project's tests run in, without running any file that came with the project."""

from __future__ import annotations

import base64
import hashlib
import json
import os
import shutil
import subprocess
import sys
import tomllib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import platformdirs

from reflexi.agent.errors import UserError
from reflexi.agent.project import git

OLDEST_PYTHON = [3, 8]
ASK_PYTHON = (
    "import sys; del sys.path[0]; import json;"
    "editable = [m for n, m in sys.modules.items() if n.startswith('__editable__')];"
    "mapped = [p + '/..' for m in editable for p in getattr(m, 'MAPPING', {}).values()];"
    "print(json.dumps([sys.version_info[:2], sys.executable, [sys.prefix, sys.base_prefix], sys.path + mapped]))"
)


@dataclass(frozen=True)
class Interpreter:
    executable: Path
    prefixes: list[Path]
    import_paths: list[Path]

    @classmethod
    def ask(cls, program: str, folder: Path) -> Interpreter:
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


def _made_here(venv: Path, root: Path) -> bool:
    """An interpreter is asked about itself outside the sandbox, so one that came with the project is not trusted.

    Git must say that it tracks nothing there. Where it cannot, the environment must record that it was made in this
    very place, and its interpreter must lie outside the project.
    """
    if (root / ".git").exists():
        return git.run(root, "ls-files", "--", f":(icase,literal){venv.relative_to(root)}", literal=False) == b""
    with suppress(OSError):
        outside = not (venv / "bin/python").resolve().is_relative_to(root)
        return outside and os.fsencode(venv) in (venv / "bin/activate").read_bytes()
    return False


def _poetry_environments(folder: Path) -> Iterator[Path]:
    """Poetry names them by a hash of the project's folder. To ask it would run the project's own plugins."""
    settings = {}
    with suppress(OSError, ValueError):
        config = Path(os.environ.get("POETRY_CONFIG_DIR") or platformdirs.user_config_dir("pypoetry", roaming=True))
        settings = tomllib.loads((config / "config.toml").read_text())
    cache = os.environ.get("POETRY_CACHE_DIR") or settings.get("cache-dir") or platformdirs.user_cache_dir("pypoetry")
    home = os.environ.get("POETRY_VIRTUALENVS_PATH") or settings.get("virtualenvs", {}).get("path")
    home = Path((home or "{cache-dir}/virtualenvs").replace("{cache-dir}", cache)).expanduser()
    digest = base64.urlsafe_b64encode(hashlib.sha256(os.fsencode(folder)).digest()).decode()[:8]
    with suppress(OSError, ValueError):  # What `poetry env use` chose.
        chosen = tomllib.loads((home / "envs.toml").read_text())
        yield from (home / f"{name}-py{env['minor']}" for name, env in chosen.items() if name.endswith(digest))
    yield from sorted(home.glob(f"*-{digest}-py*"), key=os.path.getmtime, reverse=True)


def find(root: Path, folder: Path) -> str:
    """The project's own environment, else the active one, else whatever `python` is."""
    above = [place for place in [folder, *folder.parents] if place.is_relative_to(root)]
    name = os.environ.get("UV_PROJECT_ENVIRONMENT")
    found = [place / name for place in above if name and (place / "uv.lock").exists()]
    found += [place / ".venv" for place in above]
    found += [env for place in above if (place / "poetry.lock").exists() for env in _poetry_environments(place)]
    found = [env for env in found if env.exists() and (not env.is_relative_to(root) or _made_here(env, root))]
    found += [Path(os.environ[name]) for name in ("VIRTUAL_ENV", "CONDA_PREFIX") if os.environ.get(name)]
    programs = (shutil.which(str(env / name)) for env in found for name in ("bin/python", "Scripts/python.exe"))
    path = os.pathsep.join(filter(os.path.isabs, os.get_exec_path()))  # "." would be the project.
    on_path = (shutil.which(name, path=path) for name in ("python", "python3"))
    return next(filter(None, [*programs, *on_path]), sys.executable)
