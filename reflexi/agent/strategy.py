"""The ways of working that `--strategy` selects."""

from dataclasses import dataclass

from reflexi.agent.errors import UserError


@dataclass(frozen=True)
class Strategy:
    skims: bool = False
    """Whether single edits, then forks off the first answer, are tried at a place before any reflection."""
    forks: bool = False
    reflects: bool = True
    method: str | None = None
    """What writes whole versions in place of the search: a name from `methods`."""


STRATEGIES = {
    "auto": Strategy(skims=True, forks=True),
    "fork": Strategy(forks=True),
    "fork-no-reflection": Strategy(forks=True, reflects=False),
    "rewrite": Strategy(),
    **{name: Strategy(method=name) for name in ["reflexicoder", "ctrl", "codecor", "single", "resample"]},
}


def strategy_named(name: str) -> Strategy:
    if name not in STRATEGIES:
        raise UserError(f"There is no strategy {name}: choose from {', '.join(STRATEGIES)}.")
    return STRATEGIES[name]
