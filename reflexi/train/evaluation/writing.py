"""Runs the real writer on an exercise, and grades each of its drafts and verdicts."""

import math
import sys
from functools import cache
from random import Random

from reflexi.agent.code.patch import FileChange, diff
from reflexi.agent.code.source import Source
from reflexi.agent.models.chat import Chat
from reflexi.agent.project.settings import Settings
from reflexi.agent.proposers.papers.placing import stub_author
from reflexi.agent.proposers.papers.problem import Author
from reflexi.agent.sandbox.exposure import Allowances
from reflexi.agent.sandbox.sandbox import Sandbox
from reflexi.agent.session import Session
from reflexi.agent.testing import cases
from reflexi.agent.testing.cases import SCRATCH_FILE
from reflexi.agent.workflows.write import TooLong, file_author
from reflexi.train.data.exercises import Exercise
from reflexi.train.evaluation.repair import Attempt

SECONDS_A_TEST = 6.0


def solves(sandbox: Sandbox, exercise: Exercise, program: str) -> bool:
    """The first test goes alone, since most wrong answers fail it."""
    groups = exercise.tests[:1], exercise.tests[1:]
    return all(all(map(cases.holds, g, cases.run(sandbox, SCRATCH_FILE, program, g, SECONDS_A_TEST))) for g in groups)


def _author(exercise: Exercise, sandbox: Sandbox, model: Chat, rng: Random) -> Author:
    if not exercise.stub:
        return file_author(sandbox, model, SCRATCH_FILE, exercise.task, rng, list(exercise.examples))
    source = Source.decode(SCRATCH_FILE, f"{exercise.task.rstrip()}\n".encode())
    unit = next(unit for unit in reversed(source.units) if unit.title == exercise.stub)
    return stub_author(sandbox, model, source, unit, rng)


def attempt(exercise: Exercise, model: Chat, chosen: Settings) -> Attempt:
    session, strategy, before = Session(chosen), chosen.strategy, model.tokens
    clock = session.clock
    with cases.scratch(chosen.python or sys.executable, Allowances(), clock) as sandbox:
        author = _author(exercise, sandbox, model, Random(chosen.seed))
        composer = session.composer(author)
        try:
            list(composer.events())
        except TooLong:
            return Attempt(exercise.id, strategy, "error", False, 0, 0, 0, "", None, "")
        effort = round(clock.elapsed, 2), model.tokens - before, len(composer.drafts)
        clock.limit = math.inf

        @cache
        def right(code: str) -> bool:
            return bool((source := author.placed(code)) and solves(sandbox, exercise, source.text))

        if not composer.source:
            return Attempt(exercise.id, strategy, "not_fixed", False, *effort, "", None, "", first_correct=False)
        status, correct = (
            "partial" if composer.failures else "suggested",
            solves(sandbox, exercise, composer.source.text),
        )
        patch = diff({SCRATCH_FILE: FileChange(b"", composer.source.data)}).decode()
        verdicts = [[verdict.correct, right(verdict.code)] for verdict in composer.verdicts]
        rounds = max(composer.drafts[-1].rounds, len(verdicts))
        first = right(composer.drafts[0].code)
    return Attempt(exercise.id, strategy, status, correct, *effort, "draft", None, patch, "", first, verdicts, rounds)
