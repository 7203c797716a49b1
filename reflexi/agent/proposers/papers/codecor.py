"""CodeCoR: plans, tests, code and repair advice, each made as a pool and pruned, then ranked."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from reflexi.agent.code import examples
from reflexi.agent.code.examples import Case
from reflexi.agent.events import Reflected, Working
from reflexi.agent.models.chat import Prompt, Replies
from reflexi.agent.models.trajectory import FENCE, answering
from reflexi.agent.proposers.papers.problem import Author, Draft, Steps
from reflexi.agent.testing.cases import complaint

SYSTEM = "You plan, test, write and repair code."
PLANS, TESTS, REPAIRS, TEMPERATURE = 3, 5, 3, 0.8
PLAN_TOKENS, TEST_TOKENS, ADVICE_TOKENS = 70, 45, 40
MARKS = ["clear", "relevant to the task", "concise", "enough, given the context"]


@dataclass(frozen=True)
class Version:
    code: str
    repairs: int = 0


def _replies(author: Author, request: str, size: int) -> Replies:
    return author.replies(Prompt(SYSTEM, f"{author.problem.task}\n\n{request}"), size)


def _marks(replies: Replies, subject: str, size: int) -> list[int]:
    """How many of the four questions about what each row has just written get a yes."""
    totals = [0] * size
    for mark in MARKS:
        replies.force(f"\nIs this {subject} {mark}, Yes or No?")
        said = [odds > 0 for odds in replies.odds(" Yes", " No")]
        replies.force([" Yes" if yes else " No" for yes in said])
        totals = [total + yes for total, yes in zip(totals, said, strict=True)]
    return totals


def _plans(author: Author) -> list[str]:
    replies = _replies(author, "Do not write code yet. Give a short plan, step by step.", PLANS)
    replies.force("1.")
    plans = [f"1. {plan}" for plan in replies.say(PLAN_TOKENS, [TEMPERATURE] * PLANS, r"\s*(\n\n(?!\d)|``)")]
    marks = _marks(replies, "plan", PLANS)
    kept = [plan for plan, mark in zip(plans, marks, strict=True) if mark == len(MARKS)]
    return kept or [plans[marks.index(max(marks))]]


def generated_tests(author: Author, name: str, plan: str = "") -> list[Case]:
    """Asserts written without seeing any code. Only a whole call with a plain result is kept."""
    replies = _replies(
        author, f"{plan}\nWrite asserts that test {author.problem.head or name} on new inputs.".lstrip(), TESTS
    )
    replies.force(f"{FENCE}python\nassert {name}(")
    lines = [f"{name}({text}" for _, text, _, whole in replies.finishing(TEST_TOKENS, r"\n", [1.0] * TESTS) if whole]
    found = dict.fromkeys(case for line in lines for case in examples.find(line, name))
    return [case for case in found if case.code not in {example.code for example in author.problem.examples}]


def function_name(author: Author, draft: str = "") -> str | None:
    """What the tests should call. A script that reads its input has nothing."""
    problem = author.problem
    called = "\n".join(f"def {case.code}" for case in problem.examples if case.stdin is None)
    match = re.search(r"(?m)^def (\w+)\(", "\n".join([problem.head, problem.first or "", called, draft]))
    return match[1] if match and problem.language == "python" else None


def _written(author: Author, replies: Replies, size: int) -> list[str | None]:
    replies.force("\n" + answering(author.problem.language))
    codes = dict(author.codes(replies, [TEMPERATURE] * size))
    return [codes[row] for row in range(size)]


def _repaired(author: Author, failing: Sequence[tuple[str, str]]) -> tuple[list[str | None], str]:
    """A rewrite of each code, given what fails in it, and one piece of the advice."""
    shown = [f"{FENCE}{author.problem.language}\n{code}{FENCE}\nThis is wrong: {failure}" for code, failure in failing]
    replies = _replies(author, "Find the mistake in an earlier answer, and correct it.", len(failing))
    replies.force([f"{text}\nAdvice:" for text in shown])
    advice = replies.say(ADVICE_TOKENS, [TEMPERATURE] * len(failing))
    marks = _marks(replies, "advice", len(failing))
    kept = [f"\nAdvice: {text}" * (mark == len(MARKS)) for text, mark in zip(advice, marks, strict=True)]
    replies = _replies(author, "Find the mistake in an earlier answer, and correct it.", len(failing))
    replies.force([f"{text}{extra}\nCorrected:" for text, extra in zip(shown, kept, strict=True)])
    return _written(author, replies, len(failing)), advice[marks.index(max(marks))]


def codecor(author: Author) -> Steps:
    problem = author.problem
    yield Working("Planning")
    plans = _plans(author)
    yield Working("Writing tests")
    tests = generated_tests(author, name, plans[0]) if (name := function_name(author)) else []
    yield Working("Writing code")
    replies = _replies(author, "Give a plan, then the code.", len(plans))
    replies.force(plans)
    codes = [code for code in [problem.first, *_written(author, replies, len(plans))] if code]
    # One wrong assert would push right code into repair, so a test counts only as far as candidates agree with it.
    weights = {
        test: sum(test not in author.failures(code, tests) for code in codes) / max(1, len(codes)) for test in tests
    }
    trusted = [*problem.examples, *(test for test in tests if weights[test] >= 0.5)]

    def rank(version: Version) -> tuple[int, float, int]:
        known_wrong = bool(problem.failure) and version.code == problem.first
        lost = sum(weights[test] for test in author.failures(version.code, tests))
        return len(author.failures(version.code)) + known_wrong, lost, version.repairs

    def failure(code: str) -> str:
        found = [complaint(*pair) for pair in author.failures(code, trusted).items()]
        return next(iter(found), problem.failure * (code == problem.first))

    versions, live = [Version(code) for code in codes], list(dict.fromkeys(codes))
    for repairs in range(REPAIRS + 1):
        if versions:
            yield Draft(min(versions, key=rank).code, repairs)
        if repairs == REPAIRS or not (live := [code for code in live if failure(code)]):
            return
        yield Working(f"Repairing, round {repairs + 1}")
        rewrites, advice = _repaired(author, [(code, failure(code)) for code in live])
        yield Reflected(advice, done=True)
        pairs = [(old, new) for old, new in zip(live, rewrites, strict=True) if new]
        versions += [Version(new, repairs + 1) for _, new in pairs]
        live = [
            new for old, new in pairs if author.failures(new, trusted).keys() != author.failures(old, trusted).keys()
        ]
