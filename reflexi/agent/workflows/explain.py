"""Answers a question from the evidence. It proposes nothing."""

import re
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from dataclasses import replace
from random import Random

from reflexi.agent.clock import Stopped
from reflexi.agent.code.lines import words
from reflexi.agent.code.patch import Patch, sources_of
from reflexi.agent.events import Checked, Event, Outcome, Status, Working
from reflexi.agent.models.chat import Full, Prompt, Unavailable
from reflexi.agent.testing import evidence
from reflexi.agent.testing.report import TestReport
from reflexi.agent.workflows import instruct
from reflexi.agent.workflows.fix import Repair

QUESTION = re.compile(
    r"(?is)(please |(can|could|would) you (please )?)?(why(?! not| don)|explain|tell me)\b.*"
    r"|(?!.*\b(why not|(can|could|would) you|you (can|could))\b)"
    r"(.*\bwhy|what|where|which|who|how(?! about)|is|are|does|did|do(?! it))\b.*\?"
)
SYSTEM = "Answer the question about this code in one or two sentences."
SECONDS, FAILURES, WORDS, CODE_LINES = 20, 3, 70, 60


def is_question(text: str) -> bool:
    return bool(QUESTION.fullmatch(text.strip()))


def _cause(first: TestReport, found: Outcome) -> Iterator[str]:
    """An edit that makes the tests pass is the best evidence of what is wrong."""
    if found.origin == "following":
        yield from [found.edits.partition(" This patch")[0]] * bool(found.edits) or found.notes
    elif found.patch and found.after and not found.remaining:
        patch, hedge = Patch.between(first.scope.originals, sources_of(found.patch).values()), bool(found.doubts)
        for source, unit, edits in patch.places:
            change = "; ".join(evidence.edit_text(source.lines[e.start : e.stop], e.lines) for e in edits)
            yield f"The cause {'may be' if hedge else 'is'} in {unit.title} ({source.path}:{edits[0].start + 1})."
            yield f"The tests pass with this change: {change}."
    elif found.suspects:
        yield f"The code that only the failing tests run points to {', then '.join(found.suspects[:3])}."


def _about_code(repair: Repair, first: TestReport, question: str) -> Iterator[str]:
    for suspect in instruct.places(first, question):
        source, unit, span = suspect.source, suspect.unit, range(suspect.unit.start, suspect.unit.stop)
        tests = sum(result.reaches(source.path, span) for result in first.results.values())
        others = ((s, u) for s in filter(None, map(first.source, first.scope.sources[:200])) for u in s.units)
        users = [u.title for s, u in others if u.names and words(s.lines[u.body : u.stop]) & {*unit.names[-1:]}]
        yield f"{unit.title} is at {source.path}:{unit.start + 1}. Tests that run it: {tests}." + (
            f" It is named in {', '.join(users[:8])}." * bool(users)
        )
        code, clock = "\n".join(source.lines[unit.start : unit.stop][:CODE_LINES]), repair.runner.clock
        with suppress(Stopped, Full, Unavailable):
            replies = repair.model.replies(
                Prompt(SYSTEM, f"```\n{code}\n```\n\n{question}"), 1, Random(repair.seed), clock
            )
            yield f"The model's reading, which nothing has checked: {replies.say(WORDS, [0])[0]}"


def explained(repair: Repair, question: str) -> Iterator[Event]:
    clock, failing = repair.runner.clock, dict[str, str]()
    searching, found = replace(repair, wish=None), Outcome("unchecked")
    with ExitStack() as shortened:
        for event in searching.events():
            if isinstance(event, Checked):
                failing = event.failing
                shortened.enter_context(clock.granting(SECONDS))
                yield Working("Looking for the cause")
            elif isinstance(event, Outcome):
                found = event
    if not (first := searching.first):
        yield found
        return
    asked = [name for name in failing if words([name.rpartition("::")[2]]) & words([question])] or [*failing]
    parts = [
        f"{name or 'Importing the tests'} fails. {evidence.failure_text(first, first.results[name])}"
        for name in asked[:FAILURES]
    ]
    on_failure = bool(re.search(r"(?i)\b(fail|break|broke|wrong|red|error|bug|crash|pass)|^why", question))
    if failing and on_failure:
        parts.append(" ".join(_cause(first, found)))
    else:
        parts = ["No test fails."] * (on_failure and not first.others) + [*_about_code(repair, first, question)]
    status: Status = "not_fixed" if failing else "unchecked" if first.unchecked else "clean"
    answer = "\n\n".join(filter(None, parts)) or "There is no code here to ask about."
    yield Outcome(
        status, answer=answer, before=first.counts, others=first.others, seconds=clock.elapsed, model=found.model
    )
