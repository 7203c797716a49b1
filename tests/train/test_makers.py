import shutil
import subprocess
import sys

import pytest

from reflexi.train.data import datasets
from reflexi.train.evaluate import workspace
from tests.samples import BUGGY, FIXED, TEST

UNTESTED = "\n\ndef untested(x):\n    return x + {}\n"


def only_task(path):
    """The task in a file, checked as a user would check it."""
    (task,) = datasets.load(str(path))
    with workspace(task) as root:
        for text, code in (task.files[task.path], 1), (task.reference, 0):
            (root / task.path).write_text(text)
            assert (
                subprocess.run([sys.executable, "-B", "-m", "pytest"], cwd=root, capture_output=True).returncode == code
            )
        assert subprocess.check_output(["git", "rev-list", "--count", "HEAD"], cwd=root) == b"1\n"
    return task


def test_injected_bugs_are_in_tested_code(repo, reflexi, tmp_path):
    repo.commit({"calc.py": FIXED + UNTESTED.format(1), "test_calc.py": TEST})
    before = repo.snapshot()
    assert reflexi("tasks", "inject", ".", "-o", tmp_path / "tasks.jsonl").returncode == 0
    task = only_task(tmp_path / "tasks.jsonl")
    assert (task.function, task.group, repo.snapshot()) == ("add", "operator", before)


@pytest.mark.parametrize("maker", ["releases", "history"])
def test_real_bugs_put_back_one_function(repo, reflexi, tmp_path, maker):
    repo.commit({"calc.py": BUGGY + UNTESTED.format(1)})
    earlier = shutil.copytree(repo.root, tmp_path / "earlier")
    repo.commit({"calc.py": FIXED + UNTESTED.format(2), "test_calc.py": TEST})
    done = reflexi("tasks", maker, *[earlier] * (maker == "releases"), ".", "-o", tmp_path / "tasks.jsonl")
    assert done.returncode == 0, done.stderr
    task = only_task(tmp_path / "tasks.jsonl")
    assert (task.files, task.group) == ({"calc.py": BUGGY + UNTESTED.format(2)}, "1 lines")
