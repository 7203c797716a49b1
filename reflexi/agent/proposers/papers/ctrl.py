"""CTRL: a critic that sees no test results judges a draft, and a generator revises it."""

from reflexi.agent.events import Reflected, Working
from reflexi.agent.models import critique
from reflexi.agent.proposers.papers.problem import Author, Draft, Judged, Steps
from reflexi.agent.proposers.papers.sampling import sampled

ROUNDS, CRITIQUES, TEMPERATURE = 5, 3, 0.7
ANALYSIS_TOKENS, SUGGESTION_TOKENS = 60, 40
PART_END = r"(?<=\S)\s*(\n\n|``|\n(?:Suggestions?|Verdict)\b)"


def _critiques(author: Author, code: str) -> list[tuple[float, str]]:
    """Each with its log-odds of Correct."""
    with author.model.critic(author.sandbox.clock) as critic:
        prompt, heat = (
            critique.criticising(author.problem.task, author.problem.language, code),
            [TEMPERATURE] * CRITIQUES,
        )
        replies = critic.replies(prompt, CRITIQUES, author.rng, author.sandbox.clock)
        analyses = replies.say(ANALYSIS_TOKENS, heat, PART_END)
        replies.force(critique.SUGGESTIONS)
        suggestions = replies.say(SUGGESTION_TOKENS, heat, PART_END)
        replies.force(critique.VERDICT)
        odds = replies.odds(critique.CORRECT, critique.INCORRECT)
    texts = [f"{critique.ANALYSIS} {a}{critique.SUGGESTIONS} {s}" for a, s in zip(analyses, suggestions, strict=True)]
    return list(zip(odds, texts, strict=True))


def ctrl(author: Author) -> Steps:
    problem, code = author.problem, author.problem.first
    if code is None:
        yield Working("Drafting")
        while not (code := next(sampled(author, [TEMPERATURE]), None)):
            pass
        yield Draft(code)
    for number in range(1, ROUNDS + 1):
        yield Working(f"Criticising, round {number}")
        critiques = _critiques(author, code)
        known_wrong = problem.failure and code == problem.first
        correct = 2 * sum(odds > 0 for odds, _ in critiques) > len(critiques) and not known_wrong
        yield Judged(code, correct)
        if correct:
            return
        text = min(critiques)[1] + critique.VERDICT + critique.INCORRECT
        yield Reflected(" ".join(text.split()), done=True)
        prompt = critique.revising(problem.task, problem.language, code, text)
        ((_, revised),) = author.codes(author.replies(prompt), [0], code)
        code = revised or code
        yield Draft(code, number)
