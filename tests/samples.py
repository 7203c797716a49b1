"""A small repository, and a bug that even the test model mends."""

import subprocess
from dataclasses import dataclass
from pathlib import Path

from reflexi.agent.checks.bench import Change
from reflexi.agent.code.source import Edit

BUGGY = 'def add(a, b):\n    """Return the sum of a and b."""\n    return a - b\n'
FIXED = BUGGY.replace("a - b", "a + b")
TEST = "from calc import add\n\n\ndef test_add():\n    assert add(2, 3) == 5\n    assert add(-1, 8) == 7\n"
CALC = {"calc.py": BUGGY, "test_calc.py": TEST}


@dataclass
class Repo:
    root: Path

    def write(self, files):
        for name, content in files.items():
            path = self.root / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content if isinstance(content, bytes) else content.encode())

    def git(self, *args, **options):
        return subprocess.run(["git", *args], cwd=self.root, capture_output=True, check=True, **options).stdout

    def commit(self, files):
        self.write(files)
        self.git("add", "-A")
        self.git("commit", "-qm", "Change")

    def read(self, name):
        return (self.root / name).read_bytes()

    def snapshot(self):
        """Every file, git's own included."""
        return {path: path.read_bytes() for path in self.root.rglob("*") if path.is_file()}


def change(survey, path, old, new):
    """The change that replaces the one line holding `old`."""
    source = survey.source(path)
    (row,) = [row for row, line in enumerate(source.lines) if old in line]
    edit = Edit(row, row + 1, tuple(source.lines[row].replace(old, new).split("\n")))
    return Change.of(source, source.unit_at(row), [edit])
