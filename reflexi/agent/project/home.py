"""Where reflexi keeps its own files, and how any file is replaced safely."""

import os
import shutil
import tempfile
from pathlib import Path

import platformdirs


def data_folder(name: str) -> Path:
    folder = Path(os.environ.get("REFLEXI_HOME") or platformdirs.user_data_dir("reflexi")).absolute() / name
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder


def settings_file() -> Path:
    return Path(os.environ.get("REFLEXI_HOME") or platformdirs.user_config_dir("reflexi")) / "settings.toml"


def stage(path: Path, data: bytes) -> Path:
    """Write `data` beside `path` with its mode and owner, ready to be renamed over it. New files are private."""
    descriptor, name = tempfile.mkstemp(dir=path.parent, prefix=".reflexi-")
    try:
        with open(descriptor, "wb") as file:
            file.write(data)
            file.flush()
            os.fsync(descriptor)
        if path.exists():
            old, new = path.stat(), os.stat(name)
            if (old.st_uid, old.st_gid) != (new.st_uid, new.st_gid):
                os.chown(name, old.st_uid, old.st_gid)
            shutil.copymode(path, name)
    except BaseException:
        os.unlink(name)
        raise
    return Path(name)


def replace(path: Path, data: bytes) -> None:
    """After a crash or a full disk, `path` is all old or all new."""
    stage(path, data).replace(path)
