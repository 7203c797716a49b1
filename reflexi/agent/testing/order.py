"""What every process that runs a suite must know of its tests: their ids, and which depend on earlier ones."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import takewhile


def _family(name: str) -> str:
    """A test's class, or else its file."""
    return re.sub(r"(::|\.)\w+$", "", name.partition("[")[0])


def earlier_in_family(name: str, collected: Iterable[str]) -> list[str]:
    return [other for other in takewhile(name.__ne__, collected) if _family(other) == _family(name)]


class Order:
    def __init__(self) -> None:
        self._first: dict[str, list[str]] = {}
        self.after: dict[str, Sequence[str]] = {}
        """For a test that ends otherwise when it runs alone, the tests to run first."""

    def names(self, collected: Sequence[str]) -> dict[str, str]:
        """Each id as it was first known, with what this process calls it.

        Parameters may come from a set, a clock or chance, so a new case stands in for one that is gone.
        """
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
