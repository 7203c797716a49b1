"""Each publisher's columns, in rows of our own."""

import base64
import json
import math
import pickle
import sys
import zlib

import pytest

from reflexi.agent.clock import Clock
from reflexi.agent.errors import UserError
from reflexi.agent.sandbox.exposure import Allowances
from reflexi.agent.testing.cases import scratch
from reflexi.train.data import exercises
from reflexi.train.evaluation.summary import macro_f1
from reflexi.train.evaluation.writing import solves
from tests.train.test_evaluation import ROW, task_file

pytestmark = pytest.mark.slow

STUB, BODY = 'def add(a, b):\n    """Sum."""\n', "    return a + b\n"
SCRIPT, METHOD = "print(sum(map(int, input().split())))\n", "class Solution:\n    def add(self, a, b):\n    " + BODY
UNITTEST = "import unittest\nclass TestCases(unittest.TestCase):\n    def test(self):\n        assert add(1, 2) == 3\n"
IO, NONE = {"input": ["1 2\n"], "output": ["3\n"]}, {"input": [], "output": []}
TACO = {"question": "Add.", "starter_code": "", "solutions": "[]"}


def packed(value):
    return base64.b64encode(zlib.compress(pickle.dumps(value))).decode()


LIVE = {"question_id": "q", "question_content": "Add.", "starter_code": "class Solution:", "public_test_cases": "[]"}
LIVE |= {"metadata": '{"func_name": "add"}', "private_test_cases": packed('[{"input": "1\\n2", "output": "3"}]')}
PROMPTED = {"task_id": "0", "entry_point": "add", "canonical_solution": BODY}
ROWS = {
    "humaneval": (PROMPTED | {"prompt": STUB, "test": "def check(f):\n    assert f(1, 2) == 3\n"}, STUB + BODY),
    "humanevalfix": (ROW | {"fixed": STUB + BODY}, STUB + BODY),
    "bigcodebench": (PROMPTED | {"complete_prompt": STUB, "test": UNITTEST}, STUB + BODY),
    "mbpp": ({"task_id": 1, "text": "Add.", "code": "", "test_list": ["assert add(1, 2) == 3"]}, STUB + BODY),
    "taco": (TACO | {"input_output": json.dumps({"inputs": [["1 2"]], "outputs": [["3"]]})}, SCRIPT),
    "taco calls": (TACO | {"input_output": '{"fn_name": "add", "inputs": [[1, 2]], "outputs": [[3]]}'}, STUB + BODY),
    "codecontests": (
        {"name": "a", "description": "Add.", "public_tests": NONE, "private_tests": IO, "generated_tests": NONE}
        | {"solutions": {"language": [2, 3], "solution": ["int main", SCRIPT]}},
        SCRIPT,
    ),
    "livecodebench": (LIVE, METHOD),
}


@pytest.fixture(scope="module")
def sandbox():
    with scratch(sys.executable, Allowances(), Clock(math.inf)) as sandbox:
        yield sandbox


@pytest.mark.parametrize(("row", "right"), ROWS.values(), ids=ROWS)
def test_only_a_right_answer_solves_it(tmp_path, sandbox, row, right):
    (exercise,) = exercises.load(task_file(tmp_path, row))
    assert solves(sandbox, exercise, right)
    assert "a + b" not in exercise.task
    for wrong in right.replace("+", "-").replace("sum", "max"), "import os\nos._exit(0)\n", "raise SystemExit\n":
        assert not solves(sandbox, exercise, wrong)


def test_a_pickle_may_hold_no_code(tmp_path):
    with pytest.raises(UserError, match=r"would run builtins\.print"):
        exercises.load(task_file(tmp_path, LIVE | {"private_test_cases": packed(print)}))


def test_rows_without_usable_tests_are_left_out(tmp_path):
    huge = TACO | {"url": "huge", "input_output": f'{{"inputs": [{"9" * 5000}], "outputs": [1]}}'}
    assert (
        len(exercises.load(task_file(tmp_path, huge, TACO | {"url": "none", "input_output": ""}, ROWS["taco"][0]))) == 1
    )


def test_macro_f1():
    assert macro_f1([[True, True], [True, False], [False, False], [False, False]]) == pytest.approx((2 / 3 + 4 / 5) / 2)


def test_eval_reports_writing_and_untested_tasks(reflexi, tmp_path):
    fixed = STUB.replace("Sum.", "The sum, so add(2, 3) == 5.") + BODY
    tasks = task_file(tmp_path, ROW | {"fixed": fixed, "buggy": fixed.replace("+", "-")})
    written = json.loads(reflexi("eval", tasks, "--mode", "write", "--strategy", "single", "--json").stdout)["single"]
    assert (written["correct"], written["improved"], written["verdict_f1"]) == (1, 0, None)
    assert json.loads(reflexi("eval", tasks, "--mode", "untested", "--json").stdout)["auto"]["groups"] == {
        "with examples": [1, 1]
    }
