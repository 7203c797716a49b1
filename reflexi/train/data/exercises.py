"""Writing tasks, read from public datasets in their publishers' columns."""

import ast
import base64
import io
import json
import pickle
import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NoReturn

from reflexi.agent.code import examples
from reflexi.agent.code.examples import Case
from reflexi.agent.errors import UserError
from reflexi.train.data import sources
from reflexi.train.data.datasets import python_check
from reflexi.train.data.sources import Row

PYTHON_3 = 3  # CodeContests' number for it.
MBPP_TEST_SPLIT = range(11, 511)
READS_INPUT = "\n\nRead the input from standard input, and print the answer."
RUN_UNITTEST = """
import unittest
_result = unittest.TestResult()
unittest.defaultTestLoader.loadTestsFromTestCase(TestCases).run(_result)
assert _result.testsRun and _result.wasSuccessful()
"""


@dataclass(frozen=True)
class Exercise:
    id: str
    task: str
    """In words, or with `stub`, a file in which that function has a docstring and no body."""
    tests: tuple[Case, ...]
    """What judges an answer. The agent never sees these."""
    examples: tuple[Case, ...] = ()
    reference: str | None = None
    stub: str | None = None
    reserved: bool = False
    """Whether it belongs to a benchmark, and so must not be trained on."""


def _humaneval(row: Row) -> Exercise:
    name, reference = row["entry_point"], row.get("fixed") or row["prompt"] + row["canonical_solution"]
    function = next(node for node in ast.parse(reference).body if getattr(node, "name", "") == name)
    docstring = next(node for node in getattr(function, "body", []) if isinstance(node, ast.Expr))
    prompt = row.get("prompt") or "".join(reference.splitlines(keepends=True)[: docstring.end_lineno])
    task = python_check(row, reference, reference)
    checks = [
        f"{task.files['test_solution.py']}\ntest_{name}()",
        *(f"{t}\ntest_hidden_cases()" for t in task.hidden.values()),
    ]
    return Exercise(row["task_id"], prompt, tuple(Case(setup=text) for text in checks), (), reference, name, True)


def _bigcodebench(row: Row) -> Exercise:
    prompt, tests = row["complete_prompt"], (Case(setup=row["test"] + RUN_UNITTEST),)
    return Exercise(row["task_id"], prompt, tests, (), prompt + row["canonical_solution"], row["entry_point"], True)


def _mbpp(row: Row) -> Exercise:
    """The first assert is shown, since nothing else gives the function's name."""
    setup, shown = "\n".join([row.get("test_setup_code", ""), *row.get("test_imports", [])]), row["test_list"][0]
    tests = [Case(setup=f"{setup}\n{test}".strip()) for test in [*row["test_list"], *filter(None, [row.get("test")])]]
    task = f"{row.get('text') or row['prompt']}\nIt must pass: {shown}"
    reserved = row["task_id"] in MBPP_TEST_SPLIT or "test" in row
    return Exercise(
        f"MBPP/{row['task_id']}", task, tuple(tests), tuple(examples.find(shown)), row["code"], None, reserved
    )


def _fed(inputs: Iterable[Any], outputs: Iterable[Any]) -> tuple[Case, ...]:
    def text(value: Any) -> str:
        return "\n".join(map(str, value)) + "\n" if isinstance(value, list) else str(value)

    return tuple(Case(expected=text(out), stdin=text(given)) for given, out in zip(inputs, outputs, strict=False))


def _called(starter: str, name: str, arguments: list[Any], expected: Any) -> Case:
    """Some publishers wrap each expected value in a list."""
    call = f"{'Solution().' * ('class Solution' in starter)}{name}(*{arguments!r})"
    check = f"assert alike(_got := {call}, _wanted := {expected!r}) or alike([_got], _wanted)"
    return Case(setup=f"from math import inf, nan\nfrom _reflexi_worker.values import alike\n{check}")


def _stated(question: str, starter: str) -> str:
    return question.strip() + (f"\n\nStart from:\n{starter.strip()}" if starter.strip() else READS_INPUT)


def _taco(row: Row) -> Exercise:
    """APPS has the same columns. A row with no tests, or with integers too long for Python to read, has none here."""
    starter, name = (
        row["starter_code"],
        str(row.get("problem_id") or row.get("url") or zlib.crc32(row["question"].encode())),
    )
    try:
        pairs = json.loads(row["input_output"])
        given, wanted = pairs["inputs"], pairs["outputs"]
    except (ValueError, KeyError):
        pairs, given, wanted = {}, [], []
    function = pairs.get("fn_name")
    tests = (
        [_called(starter, function, *p) for p in zip(given, wanted, strict=False)] if function else _fed(given, wanted)
    )
    reference = next(iter(json.loads(row["solutions"] or "[]")), None)
    return Exercise(name, _stated(row["question"], starter), tuple(tests), (), reference)


def _codecontests(row: Row) -> Exercise:
    public, private, generated = (
        _fed(row[f"{kind}_tests"]["input"], row[f"{kind}_tests"]["output"])
        for kind in ("public", "private", "generated")
    )
    solutions = zip(row["solutions"]["language"], row["solutions"]["solution"], strict=True)
    reference = next((code for language, code in solutions if language == PYTHON_3), None)
    return Exercise(row["name"], _stated(row["description"], ""), public + private + generated, public, reference)


class _PlainUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> NoReturn:
        raise ValueError(f"its private tests would run {module}.{name}")


def _livecodebench(row: Row) -> Exercise:
    starter, name = row["starter_code"], json.loads(row["metadata"]).get("func_name")

    def cases(text: str) -> tuple[Case, ...]:
        if not text.lstrip().startswith("["):
            text = _PlainUnpickler(io.BytesIO(zlib.decompress(base64.b64decode(text)))).load()
        pairs = [(case["input"], case["output"]) for case in json.loads(text)]
        if name:
            return tuple(_called(starter, name, [*map(json.loads, a.splitlines())], json.loads(b)) for a, b in pairs)
        return _fed(*zip(*pairs, strict=True)) if pairs else ()

    public, task = cases(row["public_test_cases"]), _stated(row["question_content"], starter)
    return Exercise(str(row["question_id"]), task, public + cases(row["private_test_cases"]), public, reserved=True)


def _exercise(row: Row) -> Exercise:
    readers = {"complete_prompt": _bigcodebench, "entry_point": _humaneval, "test_list": _mbpp, "input_output": _taco}
    readers |= {"public_tests": _codecontests, "question_content": _livecodebench}
    return next(reader for column, reader in readers.items() if column in row)(row)


def load(source: str) -> list[Exercise]:
    """Rows with no usable test are left out."""
    if not (found := {exercise.id: exercise for exercise in sources.read(source, _exercise) if exercise.tests}):
        raise UserError(f"{source} holds no writing task that has tests.")
    return list(found.values())
