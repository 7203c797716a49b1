"""A small repository, and a bug that even the test model mends."""

import subprocess
import venv
from dataclasses import dataclass
from pathlib import Path
from textwrap import dedent

import pytest

from reflexi.agent.code.patch import Patch
from reflexi.agent.code.source import Edit
from reflexi.agent.testing.judge import Judge
from reflexi.agent.testing.locate import locate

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


def change(report, path, old, new):
    """The change that replaces the one line holding `old`."""
    source = report.source(path)
    (row,) = [row for row, line in enumerate(source.lines) if old in line]
    edit = Edit(row, row + 1, tuple(source.lines[row].replace(old, new).split("\n")))
    return Patch.of(source, [edit])


def assert_judged_rightly(runner, path="calc.py", old="a - b", right="a + b", wrong="a * b"):
    report, judge = runner.report({}), Judge(runner)
    assert report.failing
    assert any(old in s.source.lines[line] for s in locate(report)[:3] for line in s.lines)
    assert judge.trial(report, change(report, path, old, wrong)).kind == "fails"
    assert judge.trial(report, change(report, path, old, right)).kind == "passes"
    after = judge.confirm(report, change(report, path, old, right))
    assert any(result.passed for result in after.values())
    assert not any(result.failure for name, result in after.items() if name not in report.others)
    return report


def bare_venv(folder, *import_paths):
    venv.create(folder, symlinks=True)
    (site,) = folder.glob("lib/python*/site-packages")
    (site / "project.pth").write_text("".join(f"{path}\n" for path in import_paths))
    return site


def other_python(version):
    found = [*Path.home().glob(f".pyenv/versions/{version}.*/bin/python"), *Path("/usr/bin").glob(f"python{version}")]
    return found[0] if found else pytest.skip(f"needs Python {version}")


def module(code, *checks, name="shop", names=None):
    """A module, and a test for each check. A check may be several statements."""
    bodies = ("".join(f"    {line}\n" for line in check.split("\n")) for check in checks)
    titles = names or [f"case_{number}" for number in range(len(checks))]
    tests = "".join(
        f"\n\ndef test_{title}({'tmp_path' * ('tmp_path' in body)}):\n{body}"
        for title, body in zip(titles, bodies, strict=True)
    )
    return {f"{name}.py": dedent(code).lstrip(), f"test_{name}.py": f"import {name}\nfrom {name} import *\n{tests}"}
