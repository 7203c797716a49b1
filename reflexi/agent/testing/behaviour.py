"""What a version of some functions does on the calls that tests make to them, and on calls near those."""

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple


class Observation(NamedTuple):
    call: str
    kind: Literal["returns", "raises", "acts", "is slow"]
    """A call that `acts` was stopped as it tried to change something outside its process."""
    text: str
    value: str
    """A digest of the result, or of the exception's type."""
    type: str = ""
    change: str = ""
    """A digest of what it changed in its arguments and its module, if anything."""
    failing: bool = False
    """Whether it was made for an assertion that failed, or is a variation of such a call."""
    varied: bool = False
    holds: bool | None = None
    """For a docstring's example, whether the result is the one that it gives."""

    @property
    def outcome(self) -> tuple[str, ...]:
        return self.kind, self.value, self.change

    @property
    def said(self) -> str:
        verbs = {"acts": "tries to", "is slow": "takes much time or memory"}
        return f"{verbs.get(self.kind, self.kind)} {self.text}".strip()

    def __str__(self) -> str:
        return f"`{self.call}` {self.said} with the patch"


Behaviour = Mapping[str, Observation]
"""By a digest of the input."""


class Pair(NamedTuple):
    old: Observation
    new: Observation

    @property
    def differs(self) -> bool:
        return self.old.outcome != self.new.outcome

    def __str__(self) -> str:
        old, new = self
        if old.said != new.said:
            return f"`{old.call}` {old.said} without the patch, and {new.said} with it"
        if old.value != new.value:
            return f"`{old.call}` {old.said}, which differs inside with the patch"
        how = "no longer changes" if not new.change else "makes another change to" if old.change else "now changes"
        return f"`{old.call}` {how} its object, its arguments or its module"


def pairs(old: Behaviour, new: Behaviour) -> list[Pair]:
    """On the inputs that both have met. Real calls come first, and then the shortest."""
    found = (Pair(old[key], new[key]) for key in old if key in new)
    return sorted(found, key=lambda pair: (pair.old.varied, pair.old.said == pair.new.said, len(pair.old.call)))


def steady(first: Behaviour, second: Behaviour) -> Behaviour:
    """What two runs of one version agree on. The rest depends on the time or on chance."""
    return {key: seen for key, seen in first.items() if key in second and second[key].outcome == seen.outcome}


def alike(one: Behaviour, other: Behaviour) -> bool:
    shared = pairs(one, other)
    return any(pair.old.kind == "returns" for pair in shared) and not any(pair.differs for pair in shared)


def support(answers: Sequence[Sequence[object]]) -> list[float]:
    """For each voter, the share of voters with it on the disputed inputs, less the mean.

    None stands for a crash, which nobody sides with.
    """
    disputed = [row for row in zip(*answers, strict=True) if len(set(row)) > 1]
    agreeing = (sum(row.count(row[at]) for row in disputed if row[at] is not None) for at in range(len(answers)))
    shares = [count / len(answers) / max(1, len(disputed)) for count in agreeing]
    return [share - sum(shares) / len(shares) for share in shares]


def ballots(voters: Sequence[Behaviour]) -> list[list[object]]:
    keys = [key for key in voters[0] if all(key in voter for voter in voters)] if voters else []
    return [[voter[key].outcome if voter[key].kind == "returns" else None for key in keys] for voter in voters]
