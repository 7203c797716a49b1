"""Proposers that write whole versions: of a stub's body, or by one of the papers' methods."""

from contextlib import closing, suppress

from reflexi.agent.code.functions import is_stub
from reflexi.agent.code.patch import Patch, edits_between
from reflexi.agent.models.chat import Chat, Full
from reflexi.agent.proposers.papers import choice
from reflexi.agent.proposers.papers.placing import stub_author, versions
from reflexi.agent.proposers.papers.problem import Draft
from reflexi.agent.proposers.papers.sampling import TEMPERATURE, sampled
from reflexi.agent.proposers.proposer import Proposer, Steps
from reflexi.agent.testing import evidence

POOL, FAILURE_CHARACTERS = 8, 800


class Method(Proposer):
    """The policy's method, with the user's code as its first answer."""

    needs = Chat
    thorough = True

    @property
    def stub(self) -> bool:
        return is_stub(self.site.focus.source, self.site.focus.unit, needed=True)

    @property
    def failure(self) -> str:
        texts = evidence.failures_at(self.site.report, self.site.focus, not self.run.model.remote)
        return texts[self.turns % len(texts)][:FAILURE_CHARACTERS]

    def worth(self) -> float:
        return self.policy.correction_worth * (not self.stub)

    def propose(self) -> Steps:
        run, focus, heat = self.run, self.site.focus, TEMPERATURE * bool(self.turns)
        assert self.policy.method
        with closing(run.runner.new_sandbox()) as sandbox:
            task = evidence.task_text(focus, run.wish)
            yield from versions(self.policy.method, sandbox, run.model, focus, task, self.failure, run.rng, heat)


class Stubs(Method):
    """Bodies for a function that has none: by the policy's method, or else a pool of them."""

    def worth(self) -> float:
        return self.policy.evident_worth * (1 + self.turns) * self.stub

    def propose(self) -> Steps:
        run, focus, method = self.run, self.site.focus, self.policy.method
        with closing(run.runner.new_sandbox()) as sandbox, suppress(Full):
            author = stub_author(sandbox, run.model, focus.source, focus.unit, run.rng, self.failure)
            author.temperature = TEMPERATURE * bool(self.turns)
            drafts = (step.code for step in choice.steps(method, author) if isinstance(step, Draft)) if method else None
            for new in filter(
                None, map(author.placed, drafts or sampled(author, [author.temperature, *[TEMPERATURE] * (POOL - 1)]))
            ):
                yield Patch.of(focus.source, edits_between(focus.source, new), "draft", 0, self.policy.evident_credit)
