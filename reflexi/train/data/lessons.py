"""A checked task in the words that the agent would give the model."""

from __future__ import annotations

import ast
import math
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import asdict, dataclass, replace
from random import Random
from typing import Any

from reflexi.agent.code.examples import Case
from reflexi.agent.code.focus import Focus
from reflexi.agent.code.patch import Patch, edits_between
from reflexi.agent.code.source import Source
from reflexi.agent.code.syntax import tree
from reflexi.agent.errors import UserError
from reflexi.agent.models import cause
from reflexi.agent.models.chat import Vocabulary
from reflexi.agent.testing import evidence
from reflexi.agent.testing.cases import SCRATCH_FILE
from reflexi.agent.testing.judge import Judge
from reflexi.agent.testing.runner import TestRunner
from reflexi.agent.workflows.write import writing_task
from reflexi.train.data.exercises import Exercise
from reflexi.train.data.injection import bugs, one_of_each
from reflexi.train.data.tasks import Task
from reflexi.train.data.workspace import runner_for, workspace

LIMIT = 30  # Sets how long a test may hang.


@dataclass(frozen=True)
class Lesson:
    id: str
    task: str
    right: str
    """The reference, or "" where there is none."""
    exercise: Exercise | None = None
    repair: Task | None = None
    wrong: str = ""
    failure: str = ""
    cause: str = ""
    line: int = 0
    """Where the model's view of a repair is centred."""
    decoy: str = ""
    """A false cause, in the same words as the true one."""

    @classmethod
    def from_json(cls, row: dict[str, Any]) -> Lesson:
        if exercise := row["exercise"]:
            cases: Any = {key: tuple(Case(*case) for case in exercise[key]) for key in ("tests", "examples")}
            exercise = Exercise(**exercise | cases)
        return replace(cls(**row), exercise=exercise, repair=Task(**row["repair"]) if row["repair"] else None)

    def to_json(self) -> dict[str, Any]:
        return asdict(self)


def writing(exercise: Exercise) -> Lesson:
    return Lesson(exercise.id, writing_task("python", exercise.task), exercise.reference or "", exercise)


def focus_on(vocabulary: Vocabulary, source: Source, line: int) -> Focus | None:
    unit = source.unit_at(line)
    return Focus.around(source, unit, line, lambda text: len(vocabulary.tokenize(text))) if unit else None


def _decoy(focus: Focus, true: str, rng: Random) -> str:
    possible = [bug for bug in bugs(focus.source, focus.unit) if bug.edit.start in focus.window]
    causes = (cause.stated(focus, bug.edit) for bug in one_of_each(possible, 2, rng))
    return next((text for text in causes if text != true), "")


@contextmanager
def patient_runner(task: Task, python: str) -> Iterator[TestRunner]:
    """Each test has a time limit and the whole has none, so a run outlives being suspended."""
    with workspace(task) as root, closing(runner_for(root, task.path, task.test, python, LIMIT)) as runner:
        runner.clock.reserve = -math.inf
        yield runner


def repairing(task: Task, vocabulary: Vocabulary, python: str, longest: float = math.inf) -> Lesson | None:
    """None unless the bug fails a test, and the reference mends it within what the model would be shown.

    `longest` limits the tokens of the task and the code together.
    """
    with patient_runner(task, python) as runner:
        source = runner.scope.originals[task.path]
        edits = edits_between(source, Source.decode(task.path, (task.reference or source.text).encode()))
        line = max(0, edits[0].start - (edits[0].start == edits[0].stop)) if edits else 0
        if not (edits and (focus := focus_on(vocabulary, source, line))):
            return None
        if len(vocabulary.tokenize((asked := evidence.task_text(focus, None, tested=True)) + focus.text)) > longest:
            return None
        try:
            report, shown = runner.report({}, brief=True), focus.edits(focus.shown_after(edits).split("\n"))
        except UserError:
            return None
        if not (report.failing and shown and Judge(runner).trial(report, Patch.of(source, shown)).kind == "passes"):
            return None
        true = cause.stated(focus, shown[0])
        facts = focus.text, evidence.failures_at(report, focus)[0], true, line, _decoy(focus, true, Random(task.id))
    return Lesson(task.id, asked, focus.shown_after(shown), None, task, *facts)


def injected(exercise: Exercise, count: int, rng: Random) -> Iterator[Task]:
    """Repair tasks from a writing task that is tested by asserts. Its statement becomes the docstring."""
    asserts = [case.setup or f"assert {case.code} == {case.expected}" for case in exercise.tests if case.stdin is None]
    module, text = tree(exercise.reference or ""), "\n".join(asserts)
    functions = [n for n in (module.body if module else ()) if isinstance(n, ast.FunctionDef) and f"{n.name}(" in text]
    if not (module and functions) or "_reflexi" in text:
        return
    functions[-1].body.insert(0, ast.Expr(ast.Constant(exercise.task.partition("\n")[0])))
    source = Source.decode(SCRATCH_FILE, f"{ast.unparse(module)}\n".encode())
    test = "from solution import *\n\n\ndef test_it():\n" + "".join(f"    {line}\n" for line in text.splitlines())
    possible = [bug for unit in source.units if unit.title == functions[-1].name for bug in bugs(source, unit)]
    for kind, edit in one_of_each(possible, count, rng):
        files = {SCRATCH_FILE: source.edited(edit).text, "test_solution.py": test}
        yield Task(
            f"{exercise.id}#{kind}", SCRATCH_FILE, files, function=functions[-1].name, reference=source.text, group=kind
        )
