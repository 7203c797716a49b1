"""Lets the user edit a patch's result in their own editor, on copies."""

import os
import shlex
import subprocess
import tempfile
from pathlib import Path

from reflexi.agent.code.patch import Changes, FileChange
from reflexi.agent.errors import UserError


def edited(patch: Changes) -> Changes:
    editor = os.environ.get("VISUAL") or os.environ.get("EDITOR") or "vi"
    with tempfile.TemporaryDirectory(prefix="reflexi-") as folder:
        copies = {path: Path(folder, path) for path in patch}
        for path, copy in copies.items():
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_bytes(patch[path].after)
        if code := subprocess.run(
            f"{editor} {shlex.join(map(str, copies.values()))}", shell=True, check=False
        ).returncode:
            raise UserError(f"{editor} ended with exit code {code}: set EDITOR to the editor that you use.")
        return {path: FileChange(patch[path].before, copy.read_bytes()) for path, copy in copies.items()}
