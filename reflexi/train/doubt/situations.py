"""Turns a repair task into situations in which a wrong patch can pass: a weak suite, a wrong test, or a flaky one."""

import ast
import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from random import Random
from typing import NamedTuple

from reflexi.agent.code.examples import literal
from reflexi.agent.code.syntax import tree
from reflexi.agent.project.project import TEST_FILE
from reflexi.agent.testing.results import Failure, Result
from reflexi.train.data.tasks import Task

REAL, WEAK, WRONG, FLAKY = "real bug", "weak suite", "wrong test", "flaky test"
KEPT = (0, 0, 1, 2, 4, 12)  # How many passing tests a weakened suite has.
LOOSENED_SHARE, WRONG_SHARE, FLAKY_SHARE = 0.7, 0.7, 0.15
DICE = "assert __import__('random').random() < 0.1"


class Situation(NamedTuple):
    kind: str
    task: Task
    answer: str
    """The task's file in a version that should pass, whether or not a search finds it."""


class Assertion(NamedTuple):
    """One that fails, on a line of its own."""

    path: str
    lines: list[str]
    row: int
    node: ast.Assert

    @classmethod
    def of(cls, task: Task, failed: Result) -> "Assertion | None":
        for path, row, _ in [frame for frame in failed.frames if TEST_FILE.search(frame.path)][-1:]:
            lines = (task.files.get(path) or Path(task.project or "", path).read_text()).split("\n")
            module = tree(lines[row].strip())
            if module and module.body and isinstance(node := module.body[0], ast.Assert):
                return cls(path, lines, row, node)
        return None

    def ending_with(self, *statements: str) -> dict[str, str]:
        """Its file, with the test cut short at these statements in its place."""
        line = re.sub(r"\S.*", lambda _: "; ".join([*statements, "return"]), self.lines[self.row])
        return {self.path: "\n".join([*self.lines[: self.row], line, *self.lines[self.row + 1 :]])}

    def comparing(self, operator: str, actual: str) -> str | None:
        """The assertion that its subject stands so to what the bug gives."""
        test, module = self.node.test, tree(actual)
        value = literal(getattr(module.body[0], "value", None)) if module and module.body else None
        if value and isinstance(test, ast.Compare) and isinstance(test.ops[0], ast.Eq):
            return f"assert {ast.unparse(test.comparators[0] if literal(test.left) else test.left)} {operator} {value}"
        return None

    def loosened(self, failure: Failure) -> str | None:
        """A check that only says that this very failure is gone."""
        if failure.kind == "assertion":
            return self.comparing("!=", self.actual(failure))
        return ast.unparse(self.node.test)

    def actual(self, failure: Failure) -> str:
        return failure.expected if literal(getattr(self.node.test, "left", None)) else failure.actual


def _running(task: Task, names: Sequence[str], files: dict[str, str]) -> Task:
    return replace(task, files=task.files | files, test=shlex.join(["pytest", *names]))


def situations(task: Task, with_bug: Sequence[Result], rng: Random) -> Iterator[Situation]:
    """`with_bug` are the results of the tests that reach the bug."""
    right, buggy = task.reference or "", task.files[task.path]
    visible = [result for result in with_bug if result.id.partition("::")[0] not in task.hidden]
    if not (failing := [result for result in visible if result.failure and result.kind != "crash"]):
        return
    checks = [(failed, Assertion.of(task, failed)) for failed in rng.sample(failing, len(failing))]
    failed, check = next((pair for pair in checks if pair[1]), checks[0])
    # A test's other parameters would share any change to it.
    passing = [r.id for r in visible if r.passed and r.id.partition("[")[0] != failed.id.partition("[")[0]]
    names = [failed.id, *rng.sample(passing, min(len(passing), rng.choice(KEPT)))]
    if not (check and failed.failure):
        yield Situation(WEAK, _running(task, names, {}), right)
        return
    own, wrong = ast.unparse(check.node), check.comparing("==", check.actual(failed.failure))
    weak = check.loosened(failed.failure) if rng.random() < LOOSENED_SHARE else None
    yield Situation(WEAK, _running(task, names, check.ending_with(weak or own)), right)
    if rng.random() < FLAKY_SHARE:
        yield Situation(FLAKY, _running(task, names, {task.path: right, **check.ending_with(own, DICE)}), right)
    elif wrong and rng.random() < WRONG_SHARE:
        yield Situation(WRONG, _running(task, names, {task.path: right, **check.ending_with(wrong)}), buggy)
