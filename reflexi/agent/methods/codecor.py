"""CodeCoR: plans, tests, code and repair advice, each made as a pool and pruned, then ranked."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from reflexi.agent.code import examples
from reflexi.agent.events import Reflected, Working
from reflexi.agent.methods.desk import Desk, Draft, Steps
from reflexi.agent.models.pool import Pool
from reflexi.agent.models.trajectory import FENCE, answering
from reflexi.agent.testing.cases import Case, complaint

SYSTEM = "You plan, test, write and repair code."
PLANS, TESTS, REPAIRS, TEMPERATURE = 3, 5, 3, 0.8
PLAN_TOKENS, TEST_TOKENS, ADVICE_TOKENS = 70, 45, 40
MARKS = ["clear", "relevant to the task", "concise", "enough, given the context"]


@dataclass(frozen=True)
class Version:
    code: str
    repairs: int = 0


def _pool(desk: Desk, request: str, size: int) -> Pool:
    return Pool(desk.engine, desk.engine.chat(SYSTEM, f"{desk.problem.task}\n\n{request}"), size, desk.rng)


def _marks(pool: Pool, subject: str, size: int) -> list[int]:
    """How many of the four questions about what each row has just written get a yes."""
    totals = [0] * size
    for mark in MARKS:
        pool.force(f"\nIs this {subject} {mark}, Yes or No?")
        said = [odds > 0 for odds in pool.odds(" Yes", " No")]
        pool.force([" Yes" if yes else " No" for yes in said])
        totals = [total + yes for total, yes in zip(totals, said, strict=True)]
    return totals


def _plans(desk: Desk) -> list[str]:
    pool = _pool(desk, "Do not write code yet. Give a short plan, step by step.", PLANS)
    pool.force("1.")
    plans = [f"1. {plan}" for plan in pool.say(PLAN_TOKENS, TEMPERATURE, r"\s*(\n\n(?!\d)|``)")]
    marks = _marks(pool, "plan", PLANS)
    kept = [plan for plan, mark in zip(plans, marks, strict=True) if mark == len(MARKS)]
    return kept or [plans[marks.index(max(marks))]]


def generated_tests(desk: Desk, name: str, plan: str = "") -> list[Case]:
    """Asserts written without seeing any code. Only a whole call with a plain result is kept."""
    pool = _pool(desk, f"{plan}\nWrite asserts that test {desk.problem.head or name} on new inputs.".lstrip(), TESTS)
    pool.force(f"{FENCE}python\nassert {name}(")
    lines = [f"{name}({text}" for _, text, whole in pool.finishing(TEST_TOKENS, r"\n", 1.0) if whole]
    found = dict.fromkeys(case for line in lines for case in examples.find(line, name))
    return [case for case in found if case.code not in {example.code for example in desk.problem.examples}]


def function_name(desk: Desk, draft: str = "") -> str | None:
    """What the tests should call. A script that reads its input has nothing."""
    problem = desk.problem
    called = "\n".join(f"def {case.code}" for case in problem.examples if case.stdin is None)
    match = re.search(r"(?m)^def (\w+)\(", "\n".join([problem.head, problem.first or "", called, draft]))
    return match[1] if match and problem.language == "python" else None


def _written(desk: Desk, pool: Pool, size: int) -> list[str | None]:
    pool.force("\n" + answering(desk.problem.language))
    codes = dict(desk.codes(pool, TEMPERATURE))
    return [codes[row] for row in range(size)]


def _repaired(desk: Desk, failing: Sequence[tuple[str, str]]) -> tuple[list[str | None], str]:
    """A rewrite of each code, given what fails in it, and one piece of the advice."""
    shown = [f"{FENCE}{desk.problem.language}\n{code}{FENCE}\nThis is wrong: {failure}" for code, failure in failing]
    pool = _pool(desk, "Find the mistake in an earlier answer, and correct it.", len(failing))
    pool.force([f"{text}\nAdvice:" for text in shown])
    advice = pool.say(ADVICE_TOKENS, TEMPERATURE)
    marks = _marks(pool, "advice", len(failing))
    kept = [f"\nAdvice: {text}" * (mark == len(MARKS)) for text, mark in zip(advice, marks, strict=True)]
    pool = _pool(desk, "Find the mistake in an earlier answer, and correct it.", len(failing))
    pool.force([f"{text}{extra}\nCorrected:" for text, extra in zip(shown, kept, strict=True)])
    return _written(desk, pool, len(failing)), advice[marks.index(max(marks))]


def codecor(desk: Desk) -> Steps:
    problem = desk.problem
    yield Working("Planning")
    plans = _plans(desk)
    yield Working("Writing tests")
    tests = generated_tests(desk, name, plans[0]) if (name := function_name(desk)) else []
    yield Working("Writing code")
    pool = _pool(desk, "Give a plan, then the code.", len(plans))
    pool.force(plans)
    codes = [code for code in [problem.first, *_written(desk, pool, len(plans))] if code]
    # One wrong assert would push right code into repair, so a test counts only as far as candidates agree with it.
    weights = {
        test: sum(test not in desk.failures(code, tests) for code in codes) / max(1, len(codes)) for test in tests
    }
    trusted = [*problem.examples, *(test for test in tests if weights[test] >= 0.5)]

    def rank(version: Version) -> tuple[int, float, int]:
        known_wrong = bool(problem.failure) and version.code == problem.first
        lost = sum(weights[test] for test in desk.failures(version.code, tests))
        return len(desk.failures(version.code)) + known_wrong, lost, version.repairs

    def failure(code: str) -> str:
        found = [complaint(*pair) for pair in desk.failures(code, trusted).items()]
        return next(iter(found), problem.failure * (code == problem.first))

    versions, live = [Version(code) for code in codes], list(dict.fromkeys(codes))
    for repairs in range(REPAIRS + 1):
        if versions:
            yield Draft(min(versions, key=rank).code, repairs)
        if repairs == REPAIRS or not (live := [code for code in live if failure(code)]):
            return
        yield Working(f"Repairing, round {repairs + 1}")
        rewrites, advice = _repaired(desk, [(code, failure(code)) for code in live])
        yield Reflected(advice, done=True)
        pairs = [(old, new) for old, new in zip(live, rewrites, strict=True) if new]
        versions += [Version(new, repairs + 1) for _, new in pairs]
        live = [new for old, new in pairs if desk.failures(new, trusted).keys() != desk.failures(old, trusted).keys()]
