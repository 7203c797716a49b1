"""A small model's way with an instruction. Every harmless fork would pass, so this uses rewrites."""

import math

from reflexi.agent.events import Reflected
from reflexi.agent.models.chat import Prompt, Scorer
from reflexi.agent.models.trajectory import FENCE, Trajectory, clip
from reflexi.agent.models.writing import sentence
from reflexi.agent.proposers.proposer import Proposer, Steps
from reflexi.agent.proposers.rewrites import rewrite
from reflexi.agent.ranking.attempts import Attempt
from reflexi.agent.testing import evidence

DEPARTURES, WISH_TOKENS = 12, 120


class Instruction(Proposer):
    """A greedy rewrite from each of the likeliest first changes."""

    needs = Scorer

    def worth(self) -> float:
        return 0 if self.turns else self.policy.correction_worth

    def further(self, passing: Attempt) -> float:
        return math.inf

    def _fit(self, attempt: Attempt) -> float:
        """How likely the model finds the instruction as a description of the change."""
        engine, focus, edits = self.run.engine, self.site.focus, [edit for _, edit in attempt.patch.edits]
        versions = f"Before:\n{FENCE}\n{focus.text}{FENCE}\nAfter:\n{FENCE}\n{focus.shown_after(edits)}{FENCE}"
        prompt = Prompt("Describe each change to code in one sentence.", versions, "Change:").tokens(engine)
        wish = engine.tokenize(" " + clip(engine, self.run.wish or "", WISH_TOKENS))
        return sum(step.logprob for step in engine.read(prompt + wish, len(wish)))

    def propose(self) -> Steps:
        run, engine, focus, text = self.run, self.run.engine, self.site.focus, ""
        wish, run.ranking.likelihood = clip(engine, run.wish or "", WISH_TOKENS), self._fit
        trajectory = Trajectory.begin(engine, focus.source.language.name, evidence.task_text(focus, None), focus.text)
        reflected = trajectory.reflecting(f"The code must be changed as follows: {wish}", "To do that, I will")
        for text in sentence(engine, reflected, 0, run.rng):
            yield Reflected(text, done=False)
        yield Reflected(text, done=True)
        code, prompt, copied, starts = trajectory.code, trajectory.correcting(reflected), 0.0, []
        for at, forced in enumerate(engine.read(prompt + code, len(code))):
            starts += [(-copied - logprob, at, token) for token, logprob in forced.choices[:3] if token != code[at]]
            copied += forced.logprob / 2
        drop_docstring, clock = bool(focus.unit.doc) or "docstring" not in wish.lower(), run.runner.clock
        for cost, at, token in sorted(starts)[:DEPARTURES]:
            for lines in rewrite(engine, prompt, [*code[:at], token], code, 0, run.rng, drop_docstring):
                yield focus.patch(lines, "rewrite", cost) if lines else None
            harmless = sum(attempt.passes for attempt in run.attempts.tested)
            if harmless >= self.policy.versions_compared or (harmless and clock.elapsed > clock.left / 2):
                return
