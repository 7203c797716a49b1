"""The methods by name."""

from collections.abc import Callable
from contextlib import suppress

from reflexi.agent.methods.codecor import codecor
from reflexi.agent.methods.ctrl import ctrl
from reflexi.agent.methods.desk import Desk, Steps
from reflexi.agent.methods.reflexicoder import reflexicoder
from reflexi.agent.methods.sampling import resample, single
from reflexi.agent.models.pool import Full

METHODS: dict[str, Callable[[Desk], Steps]] = {m.__name__: m for m in (reflexicoder, ctrl, codecor, single, resample)}


def steps(name: str, desk: Desk) -> Steps:
    """A method that outgrows the context ends with the answer that it had."""
    with suppress(Full):
        yield from METHODS[name](desk)
