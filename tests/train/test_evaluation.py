import json

import pytest

from reflexi.agent.errors import UserError
from reflexi.agent.project.settings import Settings
from reflexi.train.data import datasets
from reflexi.train.evaluation.repair import attempt
from reflexi.train.evaluation.summary import wilson
from tests.samples import BUGGY

pytestmark = pytest.mark.slow

CHECK = "\n\ndef check(candidate):\n    assert candidate(2, 3) == 5\n    assert candidate(4, 4) == 8\n\ncheck(add)"
ROW = {"task_id": "right", "entry_point": "add", "buggy": BUGGY, "test": CHECK, "hidden": [["[1, 9]", "10"]]}


def task_file(folder, *rows, name="tasks.jsonl"):
    (folder / name).write_text("\ufeff" + "".join(json.dumps(row) + "\r\n\r\n" for row in rows), encoding="utf-8")
    return str(folder / name)


def test_eval_grades_on_hidden_cases_and_resumes(reflexi, tmp_path):
    tasks = task_file(tmp_path, ROW, ROW | {"task_id": "wrong", "hidden": [["[1, 9]", "11"]]})
    results = tmp_path / "results.jsonl"
    assert b"1, 100%" in reflexi("eval", tasks, "-o", results, "--every", 2).stdout
    second = reflexi("eval", tasks, "-o", results, "--json")
    summary = json.loads(second.stdout)["auto"]
    assert (summary["fixed"], summary["correct"], summary["wrong"]) == (2, 1, 1)
    assert b"right auto" not in second.stderr
    assert b"other tasks or settings" in reflexi("eval", tasks, "-o", results, "--seed", 1).stderr


def test_a_bug_that_only_the_visible_test_shows_is_not_correct_unfixed(tmp_path, model):
    impossible = CHECK.replace("== 5", "is NotImplemented is None").replace("== 8", "== 0")
    (task,) = datasets.load(task_file(tmp_path, ROW | {"test": impossible, "hidden": [["[1, 0]", "1"]]}))
    result = attempt(task, model, Settings(time_limit=4))
    assert (result.status, result.correct) == ("not_fixed", False)


def test_the_agent_gets_the_check_unsplit_and_nothing_hidden(tmp_path):
    (task,) = datasets.load(task_file(tmp_path, ROW))
    test = task.files["test_solution.py"]
    assert (test.count("def test_"), test.count("    assert candidate"), "\ncheck(add)" in test) == (1, 2, False)
    assert "[1, 9]" in task.hidden["test_hidden.py"]
    assert "[1, 9]" not in str(task.files)


def test_publishers_columns_load(tmp_path):
    pack = {"entry_point": "f", "prompt": "def f():\n", "buggy_solution": "  1\n", "canonical_solution": "  2\n"}
    script = {
        "task_id": "JavaScript/0",
        "prompt": "const f = () => {\n",
        "buggy_solution": "}",
        "test": "console.assert(f())",
    }
    question = {
        "question": "1",
        "description": "Add.",
        "global_code": "",
        "tests": [{"input": "add(1, 2)", "output": "3"}],
    }
    task_file(tmp_path, question, name="refactory-questions.jsonl")
    rows = [pack | {"task_id": "Python/0", "test": CHECK}, pack | script, {"id": "s", "question": "1", "code": BUGGY}]
    python, javascript, student = datasets.load(task_file(tmp_path, *rows))
    assert (python.files["solution.py"], python.reference) == ("def f():\n  1\n", "def f():\n  2\n")
    assert javascript.files["solution.test.js"].endswith("\nassert(f())")
    assert "assert add(1, 2) == 3" in student.files["test_solution.py"]


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ([], "no tasks"),
        ([ROW, ROW], "id of its own"),
        ([ROW, {"name": "x"}], "Row 3"),
        ([[1]], "Line 1"),
        ([{"id": "x", "path": "a.py", "files": {"../a.py": ""}}], "not a file of its own folder"),
        ([{"version": 2, "id": "x", "path": "a.py", "files": {}}], "newer reflexi"),
        ([{"id": "x", "path": "a.py", "files": {"a.py": None}}], "needs the text of a.py"),
    ],
)
def test_a_bad_task_file_names_the_cause(tmp_path, rows, cause):
    with pytest.raises(UserError, match=cause):
        datasets.load(task_file(tmp_path, *rows))


def test_wilson_intervals():
    assert wilson(8, 10) == pytest.approx((0.8, 0.4902, 0.9433), abs=1e-4)
