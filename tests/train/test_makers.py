import shutil
import subprocess
import sys

import pytest

from reflexi.agent.code.source import Source
from reflexi.agent.project.store import Store
from reflexi.train.data import datasets, makers
from reflexi.train.data.workspace import workspace
from tests.samples import BUGGY, FIXED, TEST

pytestmark = pytest.mark.slow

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
    assert (task.function, task.group, repo.snapshot()) == ("add", "variable", before)
    assert task.files["calc.py"] != task.reference == FIXED + UNTESTED.format(1)
    assert task.files["calc.py"].endswith(UNTESTED.format(1))


@pytest.mark.parametrize("maker", ["releases", "history"])
def test_real_bugs_put_back_one_function(repo, reflexi, tmp_path, maker):
    repo.commit({"calc.py": BUGGY + UNTESTED.format(1)})
    earlier = shutil.copytree(repo.root, tmp_path / "earlier")
    repo.commit({"calc.py": FIXED + UNTESTED.format(2), "test_calc.py": TEST})
    done = reflexi("tasks", maker, *[earlier] * (maker == "releases"), ".", "-o", tmp_path / "tasks.jsonl")
    assert done.returncode == 0, done.stderr
    task = only_task(tmp_path / "tasks.jsonl")
    assert (task.files, task.group) == ({"calc.py": BUGGY + UNTESTED.format(2)}, "1 lines")


def test_an_accepted_patch_becomes_a_task(repo, fix):
    repo.commit({"calc.py": BUGGY, "test_calc.py": TEST})
    store = Store(repo.root)
    store.apply(store.save(fix("calc.py")))
    (task,) = makers.from_accepted(repo.root, sys.executable)
    assert (task.files, task.reference) == ({"calc.py": BUGGY}, FIXED)


@pytest.mark.parametrize("earlier", [BUGGY.replace("a, b", "a, c"), BUGGY.replace("a - b", "gone(a, b)")])
def test_a_new_parameter_or_a_vanished_helper_is_no_bug(earlier):
    fixed, buggy, other = (Source.decode("calc.py", text.encode()) for text in (FIXED, BUGGY, earlier))
    assert makers.is_fix(fixed, buggy, ("add",))
    assert not makers.is_fix(fixed, other, ("add",))
