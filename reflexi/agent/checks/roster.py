"""Keeps tests' ids the same from one process to the next, where their parameters come from a set, a clock or chance."""

from collections import defaultdict
from collections.abc import Sequence


class Roster:
    def __init__(self) -> None:
        self._first: dict[str, list[str]] = {}

    def names(self, collected: Sequence[str]) -> dict[str, str]:
        """Each id as it was first known, with what this process calls it. A new case stands in for one that is gone."""
        cases: defaultdict[str, list[str]] = defaultdict(list)
        for name in collected:
            cases[name.partition("[")[0]].append(name)
        known: dict[str, str] = {}
        for function, now in cases.items():
            first = self._first.setdefault(function, now)
            both = set(first).intersection(now)
            new, gone = ([name for name in side if name not in both] for side in (now, first))
            known |= zip(new, gone, strict=False)
        return {known.get(name, name): name for name in collected}
