"""Settings. Flags beat the environment, then the project's `[tool.reflexi]`, then the user's own file."""

import math
import os
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from reflexi.agent.errors import UserError
from reflexi.agent.project.home import replace, settings_file

VERSION = 1
# Nothing here can loosen the sandbox, apply a patch, start a download or send code to a server.
PROJECT_KEYS: dict[str, Any] = {"test": str, "model": str, "strategy": str, "time-limit": int | float, "seed": int}
PROJECT_KEYS |= {"hook-time-limit": int | float, "hook-blocks": bool}
USER_KEYS = PROJECT_KEYS | {"server": str, "python": str, "critic": str, "allow": list, "sandbox": bool}


@dataclass(frozen=True)
class Settings:
    test: str | None = None
    model: str | None = None
    server: str | None = None
    critic: str | None = None
    strategy: str = "auto"
    time_limit: float = 120
    seed: int = 0
    hook_time_limit: float = 30
    hook_blocks: bool = False
    python: str | None = None
    allow: list[str] = field(default_factory=list)
    sandbox: bool = True
    may_download: bool = True
    """False where it was the project that named the model."""


def _read(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig")) if path.is_file() else {}
    except (OSError, ValueError) as error:
        raise UserError(f"Cannot read {path}: {error}.") from error


def _checked(table: Any, keys: Mapping[str, Any], place: str) -> dict[str, Any]:
    if not isinstance(table, dict):
        raise UserError(f"{place} must be a table.")
    for key, value in table.items():
        if key not in keys:
            raise UserError(f"{place} cannot set {key}: it takes {', '.join(keys)}.")
        if not isinstance(value, keys[key]) or (key == "allow" and not all(isinstance(word, str) for word in value)):
            raise UserError(f"In {place}, {key} = {value!r} is of the wrong type.")
    return {key.replace("-", "_"): value for key, value in table.items()}


def load(root: Path, folder: Path, **flags: Any) -> Settings:
    """`folder` is the project's own within the work tree at `root`. Flags that are None were not given."""
    path = settings_file()
    user = _read(path)
    if (version := user.pop("version", VERSION)) != VERSION:
        raise UserError(f"{path} has version = {version!r}, and this reflexi reads {VERSION}: correct it, or upgrade.")
    repositories = user.pop("repository", {})
    own = [table for name, table in dict(repositories).items() if Path(name).expanduser().resolve() == root]
    layers = [_checked(table, USER_KEYS, str(path)) for table in [user, *own]]
    project: dict[str, Any] = {}
    for file in dict.fromkeys([root / "pyproject.toml", folder / "pyproject.toml"]):
        project |= _checked(_read(file).get("tool", {}).get("reflexi", {}), PROJECT_KEYS, f"[tool.reflexi] in {file}")
    if str(project.get("model")).endswith(".gguf") and (folder / project["model"]).exists():
        project["model"] = str(folder / project["model"])
    given = {key: os.environ.get(f"REFLEXI_{key.upper()}") or None for key in ("model", "server")} | {
        k: v for k, v in flags.items() if v is not None
    }
    layers += [project, {key: value for key, value in given.items() if value is not None}]
    merged = {key: value for layer in layers for key, value in layer.items()}
    merged["allow"] = [word for layer in layers for word in layer.get("allow", [])]
    settings = Settings(**merged, may_download="model" in layers[-1] or "model" not in project)
    if not all(0 < limit < math.inf for limit in (settings.time_limit, settings.hook_time_limit)):
        raise UserError("The time limit must be a positive number of seconds.")
    return settings


def remember_model(name: str) -> None:
    """Keeps the file's comments and other settings."""
    import tomlkit

    path = settings_file().resolve()
    _read(path)
    document = tomlkit.parse(path.read_text(encoding="utf-8-sig") if path.exists() else f"version = {VERSION}\n")
    document["model"] = name
    path.parent.mkdir(parents=True, exist_ok=True)
    replace(path, tomlkit.dumps(document).encode())
