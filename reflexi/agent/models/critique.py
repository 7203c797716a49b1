"""CTRL's format: a critic analyses a solution, suggests changes and gives a verdict; a generator revises."""

import re

from reflexi.agent.models.trajectory import FENCE, Vocabulary, answering_once

SYSTEM = "Review the solution. Give an analysis, suggestions without code, and a verdict: Correct or Incorrect."
ANALYSIS, SUGGESTIONS, VERDICT = "Analysis:", "\nSuggestions:", "\nVerdict:"
CORRECT, INCORRECT = " Correct", " Incorrect"


def _shown(task: str, language: str, code: str) -> str:
    return f"{task}\n\nSolution:\n{FENCE}{language}\n{code}{FENCE}"


def criticising(vocabulary: Vocabulary, task: str, language: str, code: str, hint: str = "") -> list[int]:
    """Up to where the critic's own words begin. Only the making of training data gives a `hint`."""
    request = _shown(task, language, code) + f"\n\nHint: {hint}" * bool(hint)
    return vocabulary.chat(SYSTEM, request) + vocabulary.tokenize(ANALYSIS)


def revising(vocabulary: Vocabulary, task: str, language: str, code: str, critique: str) -> list[int]:
    """Up to where the revision's code begins."""
    request = f"{_shown(task, language, code)}\n\nReview:\n{critique}\n\nWrite the corrected solution."
    return answering_once(vocabulary, request, language)


def verdict(critique: str) -> bool | None:
    """Whether it ends by calling the solution correct. None where it gives no verdict."""
    match = re.search(rf"{VERDICT}({CORRECT}|{INCORRECT})\W*$", critique)
    return match[1] == CORRECT if match else None
