"""ReflexiCoder: one completion of think, answer, reflection and answer, which runs no code."""

from reflexi.agent.events import Reflected, Working
from reflexi.agent.methods.desk import Desk, Draft, Judged, Steps
from reflexi.agent.models import trajectory as tags
from reflexi.agent.models.pool import Pool

THINKING_TOKENS, REFLECTING_TOKENS = 60, 45


def reflexicoder(desk: Desk) -> Steps:
    problem, engine, heat = desk.problem, desk.engine, desk.temperature
    pool, code = Pool(engine, engine.chat(tags.WHOLE_SYSTEM, problem.task), 1, desk.rng), problem.first
    if code is None:
        yield Working("Thinking")
        pool.force(tags.THINK)
        pool.say(THINKING_TOKENS, heat)
        pool.force(tags.THOUGHT + tags.answering(problem.language))
        yield Working("Answering")
        ((_, code),) = desk.codes(pool, heat)
        yield from [Draft(code)] if code else []
    else:
        pool.force(tags.answering(problem.language) + code.removesuffix("\n"))
    for cycle in range(1, tags.MOST_ANSWERS):
        yield Working(f"Reflecting, round {cycle}")
        pool.force(f"\n{tags.FENCE}{tags.ANSWERED}{tags.STATUS}")
        failure = problem.failure * (cycle == 1)
        buggy = bool(failure) or not code or pool.odds(f" {tags.BUG}", f" {tags.NO_BUG}")[0] > 0
        yield from [Judged(code, not buggy)] if code else []
        if not buggy and problem.first is not None:  # The user's code is not rewritten for taste.
            return
        pool.force(f" {tags.BUG if buggy else tags.NO_BUG}\n" + f"{failure}\n" * bool(failure))
        yield Reflected(pool.say(REFLECTING_TOKENS, heat)[0], done=True)
        pool.force(tags.REFLECTED + tags.answering(problem.language))
        before, ((_, code),) = code, desk.codes(pool, heat, code or "")
        yield from [Draft(code, cycle)] if code else []
        if not buggy or code == before:
            return
