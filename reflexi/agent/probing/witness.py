"""Finds an input on which a patch does otherwise than the old code, so that a user can judge it at a glance."""

from collections.abc import Sequence
from typing import NamedTuple

from reflexi.agent.code.lines import LEXEME
from reflexi.agent.code.patch import Patch
from reflexi.agent.probing.probe import Probe
from reflexi.agent.probing.prober import Prober, account_of, around, value_of
from reflexi.agent.ranking.examining import functions_of
from reflexi.agent.testing.report import TestReport


class Witness(NamedTuple):
    probe: Probe
    before: str
    after: str
    value: str | None
    mentioned: bool
    """Whether its input holds a value that the user mentioned."""

    def __str__(self) -> str:
        return f"{self.probe} {self.before}. With the patch it {self.after}."


def witnesses(prober: Prober, report: TestReport, patch: Patch, hints: Sequence[object]) -> list[Witness]:
    """The best first."""
    found, spelled = list[Witness](), {*map(repr, hints), *(f"{hint}.0" for hint in hints)}
    for seeds in prober.seeds(*functions_of(report, patch)[:2]):
        old = prober.run(probes := around(seeds, hints))
        for probe, new in prober.run(probes, {source.path: source for source in patch.sources}).items():
            if (
                probe in old
                and " at 0x" not in account_of(new)
                and (sides := (account_of(old[probe]), account_of(new)))[0] != sides[1]
            ):
                found.append(Witness(probe, *sides, value_of(new), not spelled.isdisjoint(LEXEME.findall(probe.body))))
        if any(witness.mentioned or not hints for witness in found):
            break
    return sorted(found, key=lambda w: (not w.mentioned, w.value is None, "raises" in w.before, len(w.probe.body)))
