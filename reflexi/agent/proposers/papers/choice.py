"""The methods by name."""

from collections.abc import Callable
from contextlib import suppress

from reflexi.agent.models.chat import Full
from reflexi.agent.proposers.papers.codecor import codecor
from reflexi.agent.proposers.papers.ctrl import ctrl
from reflexi.agent.proposers.papers.problem import Author, Steps
from reflexi.agent.proposers.papers.reflexicoder import reflexicoder
from reflexi.agent.proposers.papers.sampling import resample, single

METHODS: dict[str, Callable[[Author], Steps]] = {m.__name__: m for m in (reflexicoder, ctrl, codecor, single, resample)}


def steps(name: str, author: Author) -> Steps:
    """A method that outgrows the context ends with the answer that it had."""
    with suppress(Full):
        yield from METHODS[name](author)
