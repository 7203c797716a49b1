"""A turn at a place under suspicion, taken by a method that writes whole versions."""

from collections.abc import Iterator
from contextlib import closing, suppress
from random import Random

from reflexi.agent.code.patch import edits_between
from reflexi.agent.events import Event
from reflexi.agent.methods import choice
from reflexi.agent.methods.desk import Draft
from reflexi.agent.methods.placing import stub_desk, versions
from reflexi.agent.methods.sampling import sampled
from reflexi.agent.models.loader import Loader
from reflexi.agent.models.pool import Full
from reflexi.agent.models.trajectory import EVIDENCE_TOKENS, clip
from reflexi.agent.search.candidate import Candidate
from reflexi.agent.search.guess import Guess
from reflexi.agent.search.lead import Lead
from reflexi.agent.testing.runner import TestRunner

POOL, TEMPERATURE = 8, 0.8


def drafted(
    lead: Lead, method: str | None, runner: TestRunner, loader: Loader, rng: Random
) -> Iterator[Candidate | Event | None]:
    """With no method, the place is a stub, and gets a pool of bodies."""
    focus, failure = lead.focus, clip(lead.engine, lead.failure, EVIDENCE_TOKENS)
    heat = TEMPERATURE * bool(lead.rounds)
    lead.rounds += 1
    with closing(runner.new_sandbox()) as sandbox, suppress(Full):
        if method and not lead.stub:
            for step in versions(method, sandbox, loader, focus, lead.task, failure, rng, heat):
                yield lead.vetted(step) if isinstance(step, Guess) else step
            return
        desk = stub_desk(sandbox, loader, focus.source, focus.unit, rng, failure)
        desk.temperature = heat
        drafts = (step.code for step in choice.steps(method, desk) if isinstance(step, Draft)) if method else None
        for source in map(desk.placed, drafts or sampled(desk, [heat, *[TEMPERATURE] * (POOL - 1)])):
            edits = tuple(edits_between(focus.source, source)) if source else ()
            body = [edit for edit in edits if edit.start >= focus.unit.body]
            if body and lead.vetter.is_new(edits) and lead.vetter.acceptable(body):
                yield Candidate(focus, edits, "draft")
