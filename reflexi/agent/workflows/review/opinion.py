"""The model's own disagreement with a function: versions that it finds far likelier than what is written."""

from reflexi.agent.code.patch import Patch
from reflexi.agent.models.reading import Reading
from reflexi.agent.policy import Policy
from reflexi.agent.proposers.forks import ForkSearch

GUESSES = 40


def surprises(reading: Reading, policy: Policy) -> list[Patch]:
    """Forks from the places where the model was most surprised."""
    steps = [
        step._replace(
            choices=[(t, odds - step.logprob) for t, odds in step.choices if odds - step.logprob > policy.surprise]
        )
        for step in reading.steps
    ]
    search = ForkSearch(reading.engine, reading.focus, reading.code, lambda _: 1)
    search.plant(len(reading.opening), steps, steps)
    versions = [version for _ in range(policy.opinion_batches) if search.cheapest < 0 for version in search.advance()]
    return [reading.focus.patch(lines, "fork", cost) for cost, lines in sorted(versions)[:GUESSES]]


def confidence(reading: Reading, patch: Patch) -> float:
    """In nats. Shorter or more familiar code is likelier, right or not, so a change's size counts against it."""
    return reading.likelihood(tuple(edit for _, edit in patch.edits)).gain - patch.size - 2 * patch.lost[0]
