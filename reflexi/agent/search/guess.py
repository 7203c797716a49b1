"""What every way of searching produces."""

from typing import Literal, NamedTuple

Origin = Literal["edit", "history", "reflection", "fork", "rewrite", "deletion", "import", "draft"]


class Guess(NamedTuple):
    """A new version of the shown lines. Lower costs, roughly in nats, are tested sooner."""

    cost: float
    lines: tuple[str, ...]
    origin: Origin
