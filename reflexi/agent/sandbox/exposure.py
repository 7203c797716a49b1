"""What the sandbox lets tests see: folders, and environment variables."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass
from pathlib import Path

from reflexi.agent.errors import UserError
from reflexi.agent.project.project import Project

SYSTEM = ["/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/etc", "/sys", "/nix/store", "/snap", "/System"]
SYSTEM += ["/Library/Developer", "/Library/Frameworks", "/opt/homebrew", "/etc/resolv.conf"]
# Named one by one, because ~/.cargo and ~/.local also hold credentials.
TOOLCHAIN_PARTS = ["bin", "lib", "lib64", "libexec", "include", "versions", "version", "plugins", "pyenv.d"]
TOOLCHAIN_PARTS += ["pyvenv.cfg", "registry", "git", "pkg", "api", "go.env", "VERSION"]
# Where databases listen. Other sockets, such as Docker's, give far more than the network does.
DATABASE_SOCKETS = [
    "run/postgresql",
    "run/mysqld",
    "run/redis",
    "tmp/.s.PGSQL.*",
    "tmp/mysql.sock",
    "tmp/mongodb-*.sock",
]
DATABASE_SOCKETS += ["var/run/postgresql", "var/run/mysqld", "var/run/redis"]
# A list of what may pass: no pattern could recognise every secret.
VARIABLES = re.compile(
    r"PATH|HOME|USER|LOGNAME|SHELL|TERM|TZ|LANG(UAGE)?|LC_\w+|CI|NO_COLOR|(DY)?LD_LIBRARY_PATH|SYSTEMROOT|PATHEXT"
    r"|PYTHON(PATH|HOME|UTF8|HASHSEED|WARNINGS|IOENCODING|NOUSERSITE|USERBASE)|PYTEST_(ADDOPTS|PLUGINS|DISABLE_\w+)"
    r"|VIRTUAL_ENV|CONDA_PREFIX|PYENV_(ROOT|VERSION)|DJANGO_SETTINGS_MODULE|NODE_(PATH|ENV|OPTIONS)|JAVA_HOME"
    r"|CARGO_HOME|RUSTUP_(HOME|TOOLCHAIN)|RUSTFLAGS|GO(ROOT|PATH|FLAGS|MODCACHE)|COMSPEC|(OPENBLAS|OMP|MKL)_\w+"
)


@dataclass(frozen=True)
class Allowances:
    """What the user has let through. A repository's own settings never get here."""

    sandbox: bool = True
    network: bool = False
    variables: tuple[str, ...] = ()
    paths: tuple[str, ...] = ()
    memory: int = 2 * 2**30
    shm: bool = False
    """Whether to share /dev/shm, where tests cannot have one of their own."""

    @classmethod
    def parse(cls, words: list[str], *, sandbox: bool = True) -> Allowances:
        found: dict[str, list[str]] = {"env": [], "read": [], "memory": []}
        for word in words:
            kind, _, value = word.partition(":")
            if kind in found and value and (kind != "memory" or value.isdecimal()):
                found[kind].append(value)
            elif word not in ("network", "shm"):
                raise UserError(f"Cannot allow {word}: use network, shm, env:NAME, read:PATH or memory:GIGABYTES.")
        paths = tuple(os.path.abspath(os.path.expanduser(path)) for path in found["read"])
        memory = max((int(size) * 2**30 for size in found["memory"]), default=cls.memory)
        return cls(sandbox, "network" in words, tuple(found["env"]), paths, memory, "shm" in words)


def environment(allowances: Allowances) -> dict[str, str]:
    def passes(name: str) -> bool:
        allowed = not allowances.sandbox or name in allowances.variables or VARIABLES.fullmatch(name)
        return bool(allowed) and not name.startswith(("GIT_", "REFLEXI_API_KEY"))

    # With no bytecode written, none can go stale between two candidates of one length.
    return {name: value for name, value in os.environ.items() if passes(name)} | {"PYTHONDONTWRITEBYTECODE": "1"}


def withheld(allowances: Allowances) -> list[str]:
    """Variables that a test could have needed. Those that only locate a private folder have stand-ins."""
    harmless = re.compile(r"GIT_.*|REFLEXI_API_KEY|XDG_.*|PYTEST_.*|TMPDIR|TE?MP|(OLD)?PWD|SHLVL|_|COLUMNS|LINES")
    return [name for name in os.environ.keys() - environment(allowances).keys() if not harmless.fullmatch(name)]


def check_root(project: Project, allowances: Allowances) -> None:
    """Tests see the whole project, so it must not hold the home folder."""
    holds_home = Path.home().resolve().is_relative_to(project.root)
    if holds_home and allowances.sandbox and str(project.root) not in allowances.paths:
        raise UserError(
            f"Tests would see all of {project.root}: move the code to its own folder, or --allow read:{project.root}."
        )


def sockets(allowances: Allowances) -> list[str]:
    """Where tests may connect to Unix sockets."""
    databases = [str(path) for pattern in DATABASE_SOCKETS for path in Path("/").glob(pattern)]
    return [path for path in [*databases, *allowances.paths] if os.path.exists(path)] if allowances.network else []


def readable(project: Project, allowances: Allowances) -> list[str]:
    home = Path.home()
    python = project.python
    paths = [*map(Path, SYSTEM), Path(__file__).parent / "worker", *python.import_paths, *project.git_folders]
    paths += [Path(os.environ.get("RUSTUP_HOME", home / ".rustup")), home / "go/pkg/mod"]
    programs = [Path(folder) for folder in os.get_exec_path() if os.path.isabs(folder)]
    programs += [python.executable.parent, python.executable.resolve().parent, *(p / "bin" for p in python.prefixes)]
    for folder in programs:
        paths.append(folder)
        if folder.name in ("bin", "shims") and folder.parent != home:
            paths += [folder.parent / part for part in TOOLCHAIN_PARTS]
            if (folder / "go").exists():
                paths += [(folder / "go").resolve().parent.parent / part for part in ("src", *TOOLCHAIN_PARTS)]
    # An environment keeps data, such as time zones and certificates, beside its programs.
    environments = [p for p in python.prefixes if (p / "conda-meta").is_dir() or (p / "pyvenv.cfg").is_file()]
    paths += [*(p / part for p in environments for part in ("share", "ssl")), *map(Path, sockets(allowances))]
    # A link's target is needed as well as the link.
    present = {
        Path(form(path)) for path in paths if os.path.exists(path) for form in (os.path.abspath, os.path.realpath)
    }
    chosen = {str(path) for path in present if not home.is_relative_to(path) or str(path) in SYSTEM} - {"/tmp"}
    return sorted(chosen | {path for path in allowances.paths if os.path.exists(path)})
