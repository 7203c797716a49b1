"""Runs probes, on the user's code or on a patched version."""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, islice, zip_longest

from reflexi.agent.code.source import Source
from reflexi.agent.code.syntax import Unit
from reflexi.agent.probing import seeds
from reflexi.agent.probing.probe import VALUE, Probe, as_files
from reflexi.agent.probing.variants import variants
from reflexi.agent.testing.report import TestReport, hang_limit
from reflexi.agent.testing.results import Planned, Result
from reflexi.agent.testing.runner import TestRunner
from reflexi.agent.testing.suite import Suite

SEEDS, PROBES, SECONDS = 12, 300, 0.5


def value_of(result: Result) -> str | None:
    """The `repr` of what a probe's call returned. None if it did not."""
    message = result.failure.message if result.failure else ""
    return message.removeprefix(f"{VALUE}: ") if message.startswith(f"{VALUE}: ") else None


def account_of(result: Result) -> str:
    failure = result.failure and (result.failure.message.partition("\n")[0] or result.failure.kind)
    return f"returns {value}" if (value := value_of(result)) else f"raises {failure}"


def around(probes: Sequence[Probe], hints: Sequence[object]) -> list[Probe]:
    """The probes, and then their variants by turns."""
    rounds = chain.from_iterable(zip_longest(*(variants(probe, hints) for probe in probes)))
    return list(islice(dict.fromkeys([*probes, *filter(None, rounds)]), PROBES))


class Prober:
    def __init__(self, runner: TestRunner, report: TestReport) -> None:
        self._runner, self._report, self._harness = runner, report, runner.new_harness()

    def close(self) -> None:
        self._harness.sandbox.close()

    def seeds(self, *functions: tuple[Source, Unit]) -> Iterator[list[Probe]]:
        """Those from the tests of each function, and then those made up, from the last function back.

        There are none where a call could reach the outside.
        """
        if isinstance(self._harness, Suite) and self._runner.sealed:
            tested = (sorted(seeds.from_tests(self._report, *f), key=lambda p: len(p.body))[:SEEDS] for f in functions)
            plain = self._harness.runner != "pytest"
            made_up = ([*seeds.made_up(self._report, *function, unittest=plain)] for function in reversed(functions))
            yield from map(list, dict.fromkeys(map(tuple, filter(None, chain(tested, made_up)))))

    def run(self, probes: Sequence[Probe], changed: Mapping[str, Source] = {}) -> dict[Probe, Result]:
        files = as_files((probe, f"probe_{n}", f"raise {VALUE}(repr({{}}))") for n, probe in enumerate(probes))
        project, clock = self._report.scope.project, self._runner.clock
        only = [path.removeprefix(f"{project.name(project.folder)}/") for path in files]
        collected = self._harness.open(self._report.files(*changed.values()) | files, hang_limit(clock), True, only)
        found = ((name, re.search(r"\btest_probe_(\d+)\b", name)) for name in collected.tests)
        own = {name: probes[int(match[1])] for name, match in found if match}
        results, end = list[Result](), clock.elapsed + hang_limit(clock)
        while len(results) < len(own) and clock.elapsed < end:
            plan = [Planned(name, SECONDS, -1) for name in own][len(results) :]
            results += self._harness.run(plan, detail=True, budget=end - clock.elapsed) or []
        by_probe = {own[result.id]: result for result in results}
        return {probe: by_probe[probe] for probe in probes if probe in by_probe}
