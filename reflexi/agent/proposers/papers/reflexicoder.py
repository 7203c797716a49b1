"""ReflexiCoder: one completion of think, answer, reflection and answer, which runs no code."""

from reflexi.agent.events import Reflected, Working
from reflexi.agent.models import trajectory as tags
from reflexi.agent.models.chat import Prompt
from reflexi.agent.proposers.papers.problem import Author, Draft, Judged, Steps

THINKING_TOKENS, REFLECTING_TOKENS = 60, 45


def reflexicoder(author: Author) -> Steps:
    problem, heat = author.problem, [author.temperature]
    replies, code = author.replies(Prompt(tags.WHOLE_SYSTEM, problem.task)), problem.first
    if code is None:
        yield Working("Thinking")
        replies.force(tags.THINK)
        replies.say(THINKING_TOKENS, heat)
        replies.force(tags.THOUGHT + tags.answering(problem.language))
        yield Working("Answering")
        ((_, code),) = author.codes(replies, heat)
        yield from [Draft(code)] if code else []
    else:
        replies.force(tags.answering(problem.language) + code.removesuffix("\n"))
    for cycle in range(1, tags.MOST_ANSWERS):
        yield Working(f"Reflecting, round {cycle}")
        replies.force(f"\n{tags.FENCE}{tags.ANSWERED}{tags.STATUS}")
        failure = problem.failure * (cycle == 1)
        buggy = bool(failure) or not code or replies.odds(f" {tags.BUG}", f" {tags.NO_BUG}")[0] > 0
        yield from [Judged(code, not buggy)] if code else []
        if not buggy and problem.first is not None:  # The user's code is not rewritten for taste.
            return
        replies.force(f" {tags.BUG if buggy else tags.NO_BUG}\n" + f"{failure}\n" * bool(failure))
        yield Reflected(replies.say(REFLECTING_TOKENS, heat)[0], done=True)
        replies.force(tags.REFLECTED + tags.answering(problem.language))
        before, ((_, code),) = code, author.codes(replies, heat, code or "")
        yield from [Draft(code, cycle)] if code else []
        if not buggy or code == before:
            return
