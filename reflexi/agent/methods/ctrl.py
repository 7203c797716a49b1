"""CTRL: a critic that sees no test results judges a draft, and a generator revises it."""

from __future__ import annotations

from random import Random
from typing import TYPE_CHECKING

from reflexi.agent.events import Reflected, Working
from reflexi.agent.methods.desk import Desk, Draft, Judged, Steps
from reflexi.agent.methods.sampling import sampled
from reflexi.agent.models import critique
from reflexi.agent.models.pool import Pool

if TYPE_CHECKING:
    from reflexi.agent.models.engine import Engine

ROUNDS, CRITIQUES, TEMPERATURE = 5, 3, 0.7
ANALYSIS_TOKENS, SUGGESTION_TOKENS = 60, 40
PART_END = r"(?<=\S)\s*(\n\n|``|\n(?:Suggestions?|Verdict)\b)"


def leaning(critic: Engine, task: str, language: str, code: str) -> float:
    """The log-odds of Correct before any analysis, which costs only a reading of the code."""
    pool = Pool(critic, critique.criticising(critic, task, language, code), 1, Random(0))
    pool.force(critique.VERDICT)
    return pool.odds(critique.CORRECT, critique.INCORRECT)[0]


def _critiques(desk: Desk, code: str) -> list[tuple[float, str]]:
    """Each with its log-odds of Correct."""
    with desk.loader.critic(desk.sandbox.clock) as critic:
        prompt = critique.criticising(critic, desk.problem.task, desk.problem.language, code)
        pool = Pool(critic, prompt, CRITIQUES, desk.rng)
        analyses = pool.say(ANALYSIS_TOKENS, TEMPERATURE, PART_END)
        pool.force(critique.SUGGESTIONS)
        suggestions = pool.say(SUGGESTION_TOKENS, TEMPERATURE, PART_END)
        pool.force(critique.VERDICT)
        odds = pool.odds(critique.CORRECT, critique.INCORRECT)
    texts = [f"{critique.ANALYSIS} {a}{critique.SUGGESTIONS} {s}" for a, s in zip(analyses, suggestions, strict=True)]
    return list(zip(odds, texts, strict=True))


def ctrl(desk: Desk) -> Steps:
    problem, code = desk.problem, desk.problem.first
    if code is None:
        yield Working("Drafting")
        while not (code := next(sampled(desk, [TEMPERATURE]), None)):
            pass
        yield Draft(code)
    for number in range(1, ROUNDS + 1):
        yield Working(f"Criticising, round {number}")
        critiques = _critiques(desk, code)
        known_wrong = problem.failure and code == problem.first
        correct = 2 * sum(odds > 0 for odds, _ in critiques) > len(critiques) and not known_wrong
        yield Judged(code, correct)
        if correct:
            return
        text = min(critiques)[1] + critique.VERDICT + critique.INCORRECT
        yield Reflected(" ".join(text.split()), done=True)
        prompt = critique.revising(desk.engine, problem.task, problem.language, code, text)
        ((_, revised),) = desk.codes(Pool(desk.engine, prompt, 1, desk.rng), 0, code)
        code = revised or code
        yield Draft(code, number)
