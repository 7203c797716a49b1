"""Says whether code solves a lesson, by the agent's own sandboxed runner: in parallel, and once for each code."""

import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from reflexi.agent.clock import Clock
from reflexi.agent.code.examples import Case
from reflexi.agent.models.chat import Vocabulary
from reflexi.agent.sandbox.exposure import Allowances
from reflexi.agent.testing import cases
from reflexi.agent.testing.cases import SCRATCH_FILE, Answer
from reflexi.agent.testing.judge import Judge
from reflexi.agent.testing.vetting import Vetter
from reflexi.train.data.exercises import Exercise
from reflexi.train.data.lessons import Lesson, focus_on, patient_runner
from reflexi.train.data.tasks import Task

SECONDS_A_TEST = 2.0
Pair = tuple[Lesson, str]


class Grader:
    """A sandbox that does not start raises, so it never passes for a wrong answer."""

    def __init__(self, vocabulary: Vocabulary, python: str, workers: int) -> None:
        self._vocabulary, self.python, self.workers = vocabulary, python, workers
        self._known: dict[tuple[str, str], bool] = {}

    def answers(self, exercise: Exercise, codes: Sequence[str]) -> list[list[tuple[Case, Answer]]]:
        with cases.scratch(self.python, Allowances(), Clock(math.inf)) as sandbox:
            runs = [cases.run(sandbox, SCRATCH_FILE, code, exercise.tests, SECONDS_A_TEST) for code in codes]
        return [list(zip(exercise.tests, answers, strict=True)) for answers in runs]

    def _mends(self, task: Task, line: int, codes: Sequence[str]) -> list[bool]:
        """As in `fix`, an edit that only games the tests is no fix."""
        with patient_runner(task, self.python) as runner:
            report, judge = runner.report({}), Judge(runner)
            focus = focus_on(self._vocabulary, runner.scope.originals[task.path], line)
            assert focus, "the lesson was made from this view"
            vetter = Vetter(report)
            patches = (focus.patch(code.split("\n"), "rewrite") for code in codes)
            return [not vetter.objection(patch) and judge.trial(report, patch).kind == "passes" for patch in patches]

    def _grade(self, lesson: Lesson, codes: Sequence[str]) -> None:
        if lesson.exercise:
            verdicts = [all(cases.holds(*pair) for pair in run) for run in self.answers(lesson.exercise, codes)]
        else:
            assert lesson.repair
            verdicts = self._mends(lesson.repair, lesson.line, codes)
        self._known |= {(lesson.id, code): verdict for code, verdict in zip(codes, verdicts, strict=True)}

    def passes(self, pairs: Sequence[Pair]) -> list[bool]:
        lessons, wanted = {lesson.id: lesson for lesson, _ in pairs}, dict[str, dict[str, None]]()
        for lesson, code in pairs:
            if code.strip() and code != lesson.wrong and (lesson.id, code) not in self._known:
                wanted.setdefault(lesson.id, {})[code] = None
        with ThreadPoolExecutor(self.workers) as pool:
            list(pool.map(self._grade, map(lessons.__getitem__, wanted), map(list, wanted.values())))
        return [self._known.get((lesson.id, code), False) for lesson, code in pairs]
