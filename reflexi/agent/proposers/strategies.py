"""The ways of working that `--strategy` selects. Each is a list of proposers and a policy."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from reflexi.agent.errors import UserError
from reflexi.agent.policy import POLICY, Policy
from reflexi.agent.proposers.advice import Advice
from reflexi.agent.proposers.conditions import Conditions
from reflexi.agent.proposers.corrections import Corrections, Forks
from reflexi.agent.proposers.drafts import Method, Stubs
from reflexi.agent.proposers.guards import GuardForks, Guards
from reflexi.agent.proposers.papers.choice import METHODS
from reflexi.agent.proposers.proposer import Proposer
from reflexi.agent.proposers.reasoning import Reasoning
from reflexi.agent.proposers.rules import Deletions, Evident, Pairs, Repeats, Slips


class Strategy(NamedTuple):
    proposers: Sequence[type[Proposer]]
    policy: Policy = POLICY


FORK: list[type[Proposer]] = [Stubs, Evident, Deletions, Corrections, Repeats]
STRATEGIES = {
    "auto": Strategy(
        [Stubs, Advice, Evident, Slips, Guards, Conditions, Reasoning, GuardForks, Forks, Corrections, Repeats, Pairs]
    ),
    "reason": Strategy([Reasoning], replace(POLICY, always_reasons=True)),
    "fork": Strategy(FORK),
    "fork-no-reflection": Strategy(FORK, replace(POLICY, reflects=False)),
    "rewrite": Strategy([Stubs, Evident, Corrections, Repeats], replace(POLICY, forks=False)),
    **{name: Strategy([Stubs, Method], replace(POLICY, method=name)) for name in METHODS},
}


def strategy_named(name: str) -> Strategy:
    if name not in STRATEGIES:
        raise UserError(f"There is no strategy {name}: choose from {', '.join(STRATEGIES)}.")
    return STRATEGIES[name]
