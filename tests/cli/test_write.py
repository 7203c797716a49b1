import json
import runpy

import pytest

pytestmark = pytest.mark.slow

TASK = "a function add(a, b) that returns the sum. add(2, 3) == 5"


def test_write_makes_a_file_that_passes_the_examples_and_never_replaces_one(reflexi, repo):
    done = reflexi("write", TASK, "-o", "my calc.py")
    written = repo.read("my calc.py")
    assert (done.returncode, b"1 of 1" in done.stderr) == (0, True)
    assert runpy.run_path("my calc.py")["add"](2, 3) == 5
    refused = reflexi("write", TASK, "-o", "my calc.py", "--json")
    assert (refused.returncode, json.loads(refused.stdout)["status"]) == (2, "error")
    assert repo.read("my calc.py") == written
    (repo.root / "my calc.py").unlink()
    repo.git("apply", input=done.stdout)
    assert repo.read("my calc.py") == written


def test_a_task_over_the_limit_is_refused(reflexi, repo):
    done = reflexi("write", "1 " * 2000, "-o", "calc.py")
    assert (done.returncode, b"over the limit" in done.stderr, (repo.root / "calc.py").exists()) == (2, True, False)
