"""The right code and all its tests, by which a patch is labelled."""

import math
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from reflexi.agent.code.lines import LEXEME
from reflexi.agent.code.patch import Patch
from reflexi.agent.code.source import Source
from reflexi.agent.policy import POLICY
from reflexi.agent.ranking.examining import Examiner, functions_of
from reflexi.agent.testing.behaviour import pairs, steady
from reflexi.agent.testing.judge import Judge
from reflexi.agent.testing.results import Result
from reflexi.agent.testing.runner import reaching
from reflexi.train.data.makers import Reference
from reflexi.train.data.tasks import Task
from reflexi.train.data.workspace import workspace

TESTS = 150


class Truth:
    def __init__(self, start: Callable[[], Reference], task: Task) -> None:
        """The suite is started only if it is needed."""
        self._start, self._task = start, task

    @cached_property
    def _reference(self) -> Reference:
        return self._start()

    def _from_right(self, code: bytes) -> Patch:
        return Patch.between(self._reference.report.scope.originals, [Source.decode(self._task.path, code)])

    def with_bug(self) -> list[Result]:
        """The tests that pass on the right code and reach the bug, as they end with it."""
        bug = self._from_right(self._task.files[self._task.path].encode())
        tests = reaching(self._reference.report, bug, self._reference.passing)
        plan = [
            step._replace(floor=-math.inf) for step in Judge(self._reference.runner).plan(self._reference.report, tests)
        ]
        return self._reference.runner.run(self._reference.report, bug, plan[:: 1 + len(plan) // TESTS], detail=True)

    def vouches_for(self, code: bytes) -> bool:
        """For a version with no known fault. Most that slip past a project's suite are wrong all the same."""
        complete = self._task.hidden or not (self._task.project or self._task.function)
        return bool(complete) or LEXEME.findall(code.decode()) == LEXEME.findall(self._task.reference or "")

    def fault(self, code: bytes) -> str:
        """What shows that this version of the task's file is wrong, if anything does.

        Made-up calls may be outside a function's domain, so they count only where the right code returns, and only
        for a task whose own tests are not meant to be complete.
        """
        if code == (self._task.reference or "").encode() or not (change := self._from_right(code)):
            return ""
        if self._reference.shows(change):
            return "a test fails"
        examiner, functions = (
            Examiner(Judge(self._reference.runner), POLICY),
            functions_of(self._reference.report, change),
        )
        if self._task.hidden or not (
            (self._task.project or self._task.function)
            and (tests := examiner.tests_of(self._reference.report, functions))
        ):
            return ""
        runs = (
            examiner.observe(self._reference.report, patch, functions, tests) for patch in (Patch(), Patch(), change)
        )
        right, again, patched = (results[-1].behaviour for results in runs)
        found = pairs(steady(right, again), patched)
        return next((str(p) for p in found if p.differs and (p.old.kind == "returns" or not p.old.varied)), "")


class Truths:
    """Tasks that were injected into one project share its warm suite."""

    def __init__(self, python: str, stack: ExitStack) -> None:
        self._python, self._stack = python, stack
        self._shared: dict[str, Reference] = {}

    @contextmanager
    def of(self, task: Task) -> Iterator[Truth]:
        if task.project and not task.test:
            if task.project not in self._shared:
                reference = Reference(Path(task.project), self._python)
                self._shared[task.project] = self._stack.enter_context(closing(reference))
            shared = self._shared[task.project]
            yield Truth(lambda: shared, task)
            return
        right = replace(task, files={**task.files, **task.hidden, task.path: task.reference or ""})
        with ExitStack() as own:

            def start() -> Reference:
                root = own.enter_context(workspace(right))
                return own.enter_context(closing(Reference(root, self._python, task.test)))

            yield Truth(start, task)
