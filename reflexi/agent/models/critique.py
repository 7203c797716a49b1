"""CTRL's format: a critic analyses a solution, suggests changes and gives a verdict; a generator revises."""

import re
from random import Random

from reflexi.agent.clock import Clock
from reflexi.agent.models.chat import Chat, Prompt
from reflexi.agent.models.trajectory import FENCE, answering_once

SYSTEM = "Review the solution. Give an analysis, suggestions without code, and a verdict: Correct or Incorrect."
ANALYSIS, SUGGESTIONS, VERDICT = "Analysis:", "\nSuggestions:", "\nVerdict:"
CORRECT, INCORRECT = " Correct", " Incorrect"


def _shown(task: str, language: str, code: str) -> str:
    return f"{task}\n\nSolution:\n{FENCE}{language}\n{code}{FENCE}"


def criticising(task: str, language: str, code: str, hint: str = "") -> Prompt:
    """Up to where the critic's own words begin. Only the making of training data gives a `hint`."""
    request = _shown(task, language, code) + f"\n\nHint: {hint}" * bool(hint)
    return Prompt(SYSTEM, request, ANALYSIS)


def revising(task: str, language: str, code: str, critique: str) -> Prompt:
    """Up to where the revision's code begins."""
    request = f"{_shown(task, language, code)}\n\nReview:\n{critique}\n\nWrite the corrected solution."
    return answering_once(request, language)


def leaning(critic: Chat, task: str, language: str, code: str, clock: Clock) -> float:
    """The log-odds of Correct before any analysis, which costs only a reading of the code."""
    replies = critic.replies(criticising(task, language, code), 1, Random(0), clock)
    replies.force(VERDICT)
    return replies.odds(CORRECT, INCORRECT)[0]


def verdict(critique: str) -> bool | None:
    """Whether it ends by calling the solution correct. None where it gives no verdict."""
    match = re.search(rf"{VERDICT}({CORRECT}|{INCORRECT})\W*$", critique)
    return match[1] == CORRECT if match else None
