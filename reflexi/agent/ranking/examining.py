"""Gathers the facts about a passing patch, by running it beside the old code in the sandbox."""

import re
from collections.abc import Iterator, Sequence
from functools import cache

from reflexi.agent.code.functions import examples_of
from reflexi.agent.code.lines import words
from reflexi.agent.code.patch import Patch
from reflexi.agent.code.source import Source
from reflexi.agent.code.syntax import PYTHON, Unit
from reflexi.agent.policy import Policy
from reflexi.agent.ranking.attempts import Attempt
from reflexi.agent.ranking.signals import Facts
from reflexi.agent.sandbox.sandbox import Message
from reflexi.agent.testing.behaviour import Behaviour, steady
from reflexi.agent.testing.judge import Judge
from reflexi.agent.testing.report import TestReport
from reflexi.agent.testing.results import Result

CHANCE = re.compile(r"(?i)rand|rng|shuffle|choice|sample|uuid|secrets|fake")
Functions = tuple[tuple[Source, Unit], ...]


def _span(unit: Unit) -> range:
    return range(unit.start, unit.stop)


def functions_of(report: TestReport, patch: Patch) -> Functions:
    """Those that it edits. An edit outside any shows in the file's functions that the failing tests ran."""

    def around(source: Source, unit: Unit) -> Iterator[Unit]:
        if unit.names:
            yield unit
        else:
            ran = (u for u in source.units if u.names and any(r.reaches(source.path, _span(u)) for r in report.failing))
            yield from sorted(ran, key=lambda other: abs(other.start - unit.start))[:3]

    places = (place for place in patch.places if place.source.language is PYTHON)
    return tuple(dict.fromkeys((source, other) for source, unit, _ in places for other in around(source, unit)))


def watching(functions: Functions) -> Message:
    """The worker's instructions. They depend on the old code alone, so that every version meets the same inputs."""
    examples = [case for pair in functions[:1] for case in examples_of(*pair) if case.expected]
    return {
        "targets": [{"path": source.path, "names": unit.names} for source, unit in functions],
        "used": sorted(words(line for source, unit in functions for line in source.lines[unit.start : unit.stop])),
        "examples": [case._asdict() for case in examples],
    }


def _stranded(patch: Patch, before: Sequence[Result], after: Sequence[Result]) -> int:
    (source, unit, edits), *others = patch.places
    if others or not patch.places[0].in_body:
        return 0
    new = patch.sources[0].lines
    ran = {source.lines[n].strip() for result in before for n in result.lines.get(source.path, ()) if n in _span(unit)}
    ran |= {line.strip() for edit in edits for line in edit.lines if not line.endswith(":")}
    runs = {new[n].strip() for result in after for n in result.lines.get(source.path, ()) if n < len(new)}
    return len((ran - runs) & {line.strip() for line in patch.places[0].lines})


def unexamined(patch: Patch) -> Facts:
    return Facts([(place.source.path, place._replace(edits=()).alone, place.alone) for place in patch.places], {}, {})


class Examiner:
    def __init__(self, judge: Judge, policy: Policy) -> None:
        self._judge, self._policy, self._runner = judge, policy, judge.runner
        self._old, self._by_chance = cache(self._old_behaviour), cache(self._passes_by_chance)

    def tests_of(self, report: TestReport, functions: Functions) -> list[Result]:
        """Some that fail, and quick ones that pass, from all over the suite."""

        def watchable(result: Result) -> bool:
            reaches = any(result.reaches(source.path, _span(unit)) for source, unit in functions)
            return reaches and not result.opaque and result.id in report.collected.files

        quick = (r for r in report.results.values() if r.passed and r.seconds < 1 and r.id not in report.others)
        failing, passing = list(filter(watchable, report.failing)), list(filter(watchable, quick))
        room = self._policy.watched_tests
        return [*failing[: room // 3], *passing[:: 1 + len(passing) // (room - room // 3)]]

    def observe(self, report: TestReport, patch: Patch, functions: Functions, tests: Sequence[Result]) -> list[Result]:
        """The last result holds the behaviour. A made-up call is never made where it could reach the outside."""
        plan = [step._replace(floor=0, limit=3 * step.limit) for step in self._judge.plan(report, tests)]
        return self._runner.run(report, patch, plan, True, watching(functions) if self._runner.sealed else None)

    def _old_behaviour(self, report: TestReport, functions: Functions) -> Behaviour:
        tests = [result for result in self.tests_of(report, functions) if result.kind != "timeout"]
        runs = (self.observe(report, Patch(), functions, tests) for _ in range(2))
        return steady(*(results[-1].behaviour for results in runs)) if tests else {}

    def _passes_by_chance(self, report: TestReport) -> bool:
        """The first run repeats a failure too few times to notice one that is only very likely."""
        known = (r for r in report.failing if r.id in report.collected.tests and r.kind != "timeout")
        plan = self._judge.plan(report, [r for r in known if any(map(CHANCE.search, report.names_used(r)))][:1])
        until = self._runner.effort + self._policy.chance_effort
        while plan and self._runner.effort < until:
            if any(result.passed for result in self._runner.run(report, Patch(), plan)):
                return True
        return False

    def examine(self, attempt: Attempt) -> Facts:
        """It lacks what the model and the rivals say."""
        report, patch = attempt.in_all
        tests = self.tests_of(report, functions := functions_of(report, patch))
        after = self.observe(report, patch, functions, tests)
        watched = after and all(result.passed for result in after)
        attempt.calls = [call for result in after for call in result.calls]
        rows = [(source.path, range(edit.start - (edit.start == edit.stop), edit.stop)) for source, edit in patch.edits]
        return Facts(
            unexamined(patch).places,
            self._old(report, functions),
            after[-1].behaviour if watched else {},
            stranded=_stranded(patch, tests, after) if watched else 0,
            by_chance=self._by_chance(report),
            mended=len(report.failing),
            agreeing=sum(r.passed and any(r.reaches(*row) for row in rows) for r in report.results.values()),
            crashed=any(result.kind not in ("assertion", "command") for result in report.failing),
        )
