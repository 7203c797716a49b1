"""Runs tests on a candidate by the quickest faithful route: swapped into the warm suite, else imported afresh."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from reflexi.agent.clock import Clock
from reflexi.agent.code.lines import indent
from reflexi.agent.code.patch import Patch
from reflexi.agent.code.source import Source
from reflexi.agent.code.syntax import PYTHON, Unit, standalone
from reflexi.agent.policy import POLICY
from reflexi.agent.project.scope import Scope
from reflexi.agent.project.settings import Settings
from reflexi.agent.sandbox.exposure import Allowances, check_root
from reflexi.agent.sandbox.sandbox import Message, Sandbox
from reflexi.agent.testing.command import Command
from reflexi.agent.testing.discovery import Harness, commands, harness_for, related_tests
from reflexi.agent.testing.order import Order
from reflexi.agent.testing.report import TestReport, hang_limit
from reflexi.agent.testing.reporting import take_report
from reflexi.agent.testing.results import Failure, Planned, Result
from reflexi.agent.testing.setup_faults import Setup
from reflexi.agent.testing.suite import Collected, Suite


def reaching(report: TestReport, patch: Patch, results: Sequence[Result]) -> list[Result]:
    """The results that a patch could affect. Code that runs at import could affect any."""
    spans = [(place.source.path, range(place.unit.start, place.unit.stop)) for place in patch.places]
    for source, unit, _ in patch.places:
        if not report.imported.get(source.path, frozenset()).isdisjoint(range(unit.body, unit.stop)):
            return list(results)
    if not all(place.in_body for place in patch.places):
        return list(results)
    return [result for result in results if any(result.reaches(*span) for span in spans)]


def _swap_request(old: Source, unit: Unit, text: Sequence[str]) -> Message:
    """Only the function is compiled, on its own line numbers, so the cost does not grow with the file."""
    lines = standalone(PYTHON, old.lines, unit, text)
    future = [line for line in old.lines[: min(unit.start, 200)] if line.startswith("from __future__ import ann")][:1]
    padding = [""] * (unit.start - len(future) - len(lines) + len(text))
    source = "\n".join([*future, *padding, *lines, ""])
    return {"path": old.path, "line": unit.start + 1, "names": unit.names, "source": source}


class TestRunner:
    def __init__(self, scope: Scope, command: str | None, allowances: Allowances, clock: Clock) -> None:
        check_root(scope.project, allowances)
        self.scope, self.clock = scope, clock
        self._allowances, self._given = allowances, command
        self._command = command if command is not None else commands(scope)[0]
        self._extra: list[str] = []
        self._order = Order()
        self._warm, self._cold, self._fresh = self.new_harness(), self.new_harness(), self.new_harness()
        self.effort = 0.0
        """What its test runs have cost so far, in the policy's units."""
        self._loaded: TestReport | None = None
        self._swappable: dict[tuple[TestReport, str, Unit], bool] = {}

    @classmethod
    def under(cls, settings: Settings, scope: Scope, clock: Clock) -> TestRunner:
        if settings.python:
            scope = replace(scope, project=replace(scope.project, chosen_python=settings.python))
        return cls(scope, settings.test, Allowances.parse(settings.allow, sandbox=settings.sandbox), clock)

    def with_own_tests(self, scope: Scope | None = None) -> TestRunner:
        """One that runs the project's suite, if this one runs some other command."""
        given = self._given if isinstance(self._warm, Suite) else None
        return TestRunner(scope or self.scope, given, self._allowances, self.clock)

    def new_sandbox(self, hash_seed: int = 0) -> Sandbox:
        return Sandbox(self.scope.project, self._allowances, self.clock, hash_seed)

    def new_harness(self, hash_seed: int = 0) -> Harness:
        return harness_for(self.new_sandbox(hash_seed), self._command, self._extra, self._order)

    def close(self) -> None:
        for harness in self._warm, self._cold, self._fresh:
            harness.sandbox.close()

    def prepare(self, *, fresh: bool = False) -> None:
        """Start the first sandbox, or the one that `fresh` will hand out. It imports the test runner unattended."""
        if isinstance(harness := self._fresh if fresh else self._warm, Suite) and not harness.sandbox.running:
            harness.sandbox.send(op="prepare", runner=harness.runner)

    def fresh(self) -> Harness:
        """One that has run none of the project's code. The caller closes it."""
        harness, self._fresh = self._fresh, self.new_harness()
        return harness

    @property
    def sandbox(self) -> Sandbox:
        return self._warm.sandbox

    @property
    def sealed(self) -> bool:
        """Whether nothing that runs in its sandboxes can act on the world outside."""
        return self._allowances.sandbox and not self._allowances.network

    def turn_to(self, scope: Scope) -> None:
        """Take another request on the same, unchanged project."""
        self.scope, self._loaded, self._swappable = scope, None, {}
        command = self._given if self._given is not None else commands(scope)[0]
        if self._extra or command != self._command:
            self._restart(command, [])

    def _restart(self, command: str | None, extra: list[str]) -> None:
        self.close()
        self._command, self._extra = command, extra
        self._warm, self._cold, self._fresh = self.new_harness(), self.new_harness(), self.new_harness()

    def tolerate(self, findings: Counter[tuple[str, str]]) -> None:
        if isinstance(self._warm, Command):
            self._warm.tolerated = findings

    @property
    def tolerates(self) -> bool:
        return isinstance(self._warm, Command) and bool(self._warm.tolerated)

    def setup(self, report: TestReport) -> Setup:
        return Setup(report, self.sandbox, self.new_harness)

    def _report(self, changed: dict[str, Source], earlier: TestReport | None, brief: bool) -> TestReport:
        self._loaded, report = (
            None,
            TestReport(self.scope, changed, earlier and (earlier.first or earlier), brief=brief),
        )
        take_report(report, self._warm, self.setup(report), earlier)
        self._loaded = report
        return report

    def report(
        self, changed: dict[str, Source], earlier: TestReport | None = None, *, brief: bool = False
    ) -> TestReport:
        """Where the project has several test commands, that of the first that does not pass."""
        report = self._report(changed, earlier, brief)
        if earlier or self._given is not None or self._extra:
            return report
        related = [] if self._command or report.failing or report.only else related_tests(self.scope)
        files = {*report.collected.files.values(), *(error.id for error in report.collected.errors)}
        if related and not any(file.endswith(tuple(related)) or not file.endswith(".py") for file in files):
            self._restart(None, related)  # The project's `testpaths` leaves these out.
            report = self._report(changed, None, brief)
        known, passed = commands(self.scope), []
        for command in known[known.index(self._command) + 1 :]:
            if report.failing or report.unchecked:
                break
            passed.append(report)
            self._restart(command, [])
            report = self._report(changed, None, brief)
        report.also_passed = [other.command for other in passed]
        return report

    def warm(self, report: TestReport) -> Harness:
        if self._loaded is not report:
            self._warm.open(report.files(), 2 * hang_limit(self.clock), True, report.only)
            self._loaded = report
        return self._warm

    def cold(
        self, report: TestReport, patch: Patch, names: Sequence[str], detail: bool = False
    ) -> tuple[Harness, Collected]:
        """The files of the tests `names`, imported afresh over `change`."""
        limit = 2 + 3 * min(report.importing, hang_limit(self.clock))
        self.effort += POLICY.import_effort
        # A command has imported nothing, and its first sandbox holds what it has built.
        harness = self._cold if isinstance(self._cold, Suite) else self._warm
        return harness, harness.open(report.files(*patch.sources), limit, detail, names)

    def _canary_dies(self, report: TestReport, old: Source, unit: Unit) -> bool:
        """A deliberately broken candidate proves that the tests run swapped code."""
        known, span = set(report.collected.tests), range(unit.start, unit.stop)
        near = (r for r in [*report.failing, *report.results.values()] if r.lines and r.reaches(old.path, span))
        plan = [Planned(r.id, max(hang_limit(self.clock), 3 * r.seconds)) for r in near if r.id in known][:1]
        canary = [*old.lines[unit.start : unit.body], indent(old.lines[unit.start]) + "\t__import__('os')._exit(3)"]
        if not (plan and self.warm(report).forkable):
            return False
        results = self._warm.run(plan, swap=[_swap_request(old, unit, canary)])
        return bool(results and results[0].kind == "crash")

    def _swap(self, report: TestReport, patch: Patch) -> list[Message]:
        """Nothing, unless every place can be swapped."""
        for place in patch.places:
            source, unit, _ = place
            if not (place.in_body and source.language is PYTHON and source is report.source(source.path)):
                return []
            if (key := (report, source.path, unit)) not in self._swappable:
                self._swappable[key] = self._canary_dies(report, source, unit)
            if not self._swappable[key]:
                return []
        return [_swap_request(place.source, place.unit, place.lines) for place in patch.places]

    def _run(
        self, report: TestReport, patch: Patch, plan: Sequence[Planned], detail: bool, observe: Message | None
    ) -> list[Result]:
        if not patch:
            return self.warm(report).run(plan, detail=detail, observe=observe) or []
        # Another process would import the file, and never see a swap.
        swap = None if any(report.results[step.id].opaque for step in plan) else self._swap(report, patch)
        if swap and (results := self.warm(report).run(plan, swap=swap, detail=detail, observe=observe)) is not None:
            return results
        names = [step.id for step in plan]
        earlier = (other for name in names for other in self._order.after.get(name, ()))
        harness, collected = self.cold(report, patch, [*names, *earlier], detail and bool(report.misspelt))
        if missing := set(names).difference(collected.tests):
            failure = next((error.failure for error in collected.errors), Failure("crash"))
            return [Result(min(missing), "failed", failure, progress=-1)]
        return harness.run(plan, detail=detail, observe=observe) or []

    def run(
        self,
        report: TestReport,
        patch: Patch,
        plan: Sequence[Planned],
        detail: bool = False,
        observe: Message | None = None,
    ) -> list[Result]:
        results = self._run(report, patch, plan, detail, observe) if plan else []
        hangs = sum(result.kind == "timeout" for result in results)
        self.effort += POLICY.import_effort * bool(plan and not patch and report.collected.commands)
        self.effort += bool(plan) + sum(report.results[r.id].effort for r in results) + hangs * POLICY.hang_effort
        return results
