"""Reads repair tasks from reflexi's own task files, and from public datasets in their publishers' columns."""

import ast
import re
from dataclasses import replace
from functools import partial
from pathlib import Path

from reflexi.agent.errors import UserError
from reflexi.train.data import real_bugs, sources
from reflexi.train.data.sources import Row
from reflexi.train.data.tasks import VERSION, Task, checked, rows

HIDDEN_CASES = """\
import math

from solution import {name} as function


def same(got, expected):
    if isinstance(expected, float) and isinstance(got, (int, float)):
        return math.isclose(got, expected, abs_tol=1e-6)
    return got == expected


def test_hidden_cases():
    for arguments, expected in [{cases}]:
        assert same(function(*arguments), expected)
"""


def python_check(row: Row, buggy: str, fixed: str | None) -> Task:
    """The task's `check` stays in one piece, as one pytest test."""
    name, lines = row["entry_point"], row["test"].split("\n")
    calls = [node for node in ast.parse(row["test"]).body if re.match(r"check\(", lines[node.lineno - 1])]
    check = "\n".join(lines[: calls[0].lineno - 1] if calls else lines).strip("\n")
    # Checks also call the task's helper functions, and rely on its imports.
    test = f"from solution import *\n\n\n{check}\n\n\ndef test_{name}():\n    check({name})\n"
    cases = ", ".join(f"({arguments}, {expected})" for arguments, expected in _cases(row))
    hidden = {"test_hidden.py": HIDDEN_CASES.format(name=name, cases=cases)} if cases else {}
    files = {"solution.py": buggy, "test_solution.py": test}
    return Task(row["task_id"], "solution.py", files, hidden=hidden, function=name, reference=fixed)


def _cases(row: Row) -> list[list[str]]:
    cases = row.get("hidden") or []
    return list(ast.literal_eval(cases) if isinstance(cases, str) else cases)


def _javascript_check(row: Row) -> Task:
    """`console.assert` only prints, so the test gets node's own assert in its place."""
    code = row["prompt"] + row["buggy_solution"]
    names = ", ".join(dict.fromkeys(re.findall(r"^(?:const|function|var|let) (\w+)", code, re.M)))
    checks = row["test"].replace("console.assert(", "assert(")
    test = f"const assert = require('node:assert')\nconst {{ {names} }} = require('./solution')\n\n{checks}"
    files = {"solution.js": f"{code.rstrip()}\n\nmodule.exports = {{ {names} }}\n", "solution.test.js": test}
    return Task(row["task_id"], "solution.js", files, test="node solution.test.js", function=row["entry_point"])


def _refactory(row: Row, folder: Path) -> Task:
    """A student's program under its assignment's text. The questions lie in a file beside the programs."""
    questions = (question for _, question in rows(folder / "refactory-questions.jsonl"))
    question = next(question for question in questions if question["question"] == row["question"])
    cases = question["tests"]
    tests = [
        f"def test_{number}():\n    assert {case['input'].strip()} == {case['output'].strip()}\n"
        for number, case in enumerate(ast.literal_eval(cases) if isinstance(cases, str) else cases, 1)
    ]
    test = "\n\n".join([f"{question['global_code']}\nfrom solution import *\n", *tests])
    description = "".join(f"# {line}".rstrip() + "\n" for line in question["description"].strip().splitlines())
    code = "\n".join(filter(None, [description, question["global_code"].strip(), row["code"]]))
    files, reference = {"solution.py": code, "test_solution.py": test}, question.get("reference")
    reference = reference and f"{question['global_code']}\n{reference}"
    return Task(row["id"], "solution.py", files, reference=reference, group=str(row["question"]))


def _task(row: Row, folder: Path) -> Task:
    if "files" in row:
        if row.pop("version", VERSION) > VERSION:
            raise UserError("This task file was made by a newer reflexi: upgrade to use it.")
        task = Task(**row)
        return replace(task, project=task.project and str(folder / task.project))
    if "fix_commit" in row:
        return real_bugs.task(row)
    if "question" in row and "code" in row:
        return _refactory(row, folder)
    if "buggy" in row:
        return python_check(row, row["buggy"], row.get("fixed"))
    language = row["task_id"].partition("/")[0]
    if language == "JavaScript":
        return _javascript_check(row)
    if language != "Python":
        raise UserError(f"HumanEvalPack's {language} tasks are not supported, only Python and JavaScript.")
    return python_check(row, row["prompt"] + row["buggy_solution"], row["prompt"] + row["canonical_solution"])


def load(source: str) -> list[Task]:
    return checked(sources.read(source, partial(_task, folder=Path(source).resolve().parent)))
