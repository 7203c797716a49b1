"""Runs Python that no test suite covers, on cases: for drafts, docstring examples, evaluation and rewards."""

import ast
import math
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from reflexi.agent.clock import Clock
from reflexi.agent.code.examples import Case
from reflexi.agent.project.project import Project
from reflexi.agent.sandbox.exposure import Allowances
from reflexi.agent.sandbox.sandbox import Sandbox
from reflexi.agent.sandbox.worker.values import alike
from reflexi.agent.testing.suite import PATIENCE

LOADING = 5.0
SCRATCH_FILE = "solution.py"


class Answer(NamedTuple):
    value: str | None = None
    """None where there is an error, or the value has no short literal."""
    error: str = ""
    line: int = -1
    """Where the error was raised, if that was in the program."""
    loaded: bool = True

    def __str__(self) -> str:
        if self.error:
            return {"timeout": "never finishes", "crash": "ends the interpreter"}.get(
                self.error, f"raises {self.error}"
            )
        return f"returns {(self.value or 'an object')[:200]}"


def _same_word(got: str, expected: str) -> bool:
    try:
        return got == expected or (
            "." in expected and math.isclose(float(got), float(expected), rel_tol=1e-6, abs_tol=1e-6)
        )
    except ValueError:
        return False


def holds(case: Case, answer: Answer) -> bool:
    if answer.error or case.expected is None:
        return not answer.error
    if case.stdin is not None:
        got, expected = (answer.value or "").split(), case.expected.split()
        return len(got) == len(expected) and all(map(_same_word, got, expected))
    try:
        return alike(ast.literal_eval(answer.value or ""), ast.literal_eval(case.expected))
    except (ValueError, SyntaxError):  # Such as nan, which has no literal.
        return False


def complaint(case: Case, answer: Answer) -> str:
    if case.stdin is None:
        return f"`{case.code}` {answer}" + f", but should return {case.expected}" * (case.expected is not None)
    result = answer if answer.error else f"prints {(answer.value or '')[:100]!r}"
    return f"Given {case.stdin[:100]!r}, it {result}, but should print {(case.expected or '')[:100]!r}"


def module_of(project: Project, path: str) -> tuple[str, str]:
    """The folder that a file is imported from, and its dotted name there."""
    file = PurePosixPath(path)
    base = next((f for f in file.parents if not (project.root / f / "__init__.py").exists()), PurePosixPath())
    return str(base), ".".join(file.relative_to(base).with_suffix("").parts).removesuffix(".__init__")


def run(sandbox: Sandbox, path: str, program: str, cases: Sequence[Case], limit: float = 0.5) -> list[Answer]:
    """One answer a case, with `program` standing in for the file at `path`. `sandbox` must hold no open suite."""
    if not cases:
        return []
    base, module = module_of(sandbox.project, path)
    total = LOADING + limit * len(cases)
    place = {"path": path, "base": base, "module": module}
    sandbox.send(op="cases", source=program, cases=[c._asdict() for c in cases], limit=limit, total=total, **place)
    reply = sandbox.receive(total + PATIENCE) or {"error": "crash"}
    if "answers" not in reply:
        return [Answer(**reply, loaded=False)] * len(cases)
    return [Answer(**answer) for answer in reply["answers"]]


@contextmanager
def scratch(python: str | None, allowances: Allowances, clock: Clock) -> Iterator[Sandbox]:
    """A sandbox on an empty folder, for code that belongs to no project."""
    with tempfile.TemporaryDirectory(prefix="reflexi-") as folder:
        root = Path(folder).resolve()
        with closing(Sandbox(Project(root, root, False, python), allowances, clock)) as sandbox:
            yield sandbox
