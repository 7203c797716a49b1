"""Takes a report: runs the tests, and sorts out which failures count."""

import math
import time
from difflib import get_close_matches

from reflexi.agent.clock import Clock
from reflexi.agent.code.syntax import Unit
from reflexi.agent.errors import UserError
from reflexi.agent.policy import POLICY
from reflexi.agent.testing import static
from reflexi.agent.testing.discovery import Harness, related_tests, test_files
from reflexi.agent.testing.report import FLAKY, OLD, UNNAMED, UNRELATED, TestReport, hang_limit
from reflexi.agent.testing.results import Planned, Result
from reflexi.agent.testing.setup_faults import Setup
from reflexi.agent.testing.suite import REPEATS, Suite

MOMENT = 0.2
FIRST_WAIT = 5.0  # A test that takes longer waits until the others have run.
TRACED_EVENTS = 4000  # Tracing this many lines takes as long as a test run.
LAST_WORDS = 1.0  # Seconds kept for saying what did not finish.


def _collect(report: TestReport, harness: Harness, clock: Clock, related: list[str]) -> None:
    limit = 2 * hang_limit(clock)
    collected = harness.open(report.files(), limit, True, report.only)
    if related and not report.only and any(error.kind == "timeout" for error in collected.errors):
        report.only = related
        collected = harness.open(report.files(), limit, True, related)
    if collected.complaint.strip() and not collected.errors:
        raise UserError(f"The tests did not start: {' '.join(collected.complaint.split())[-300:]}")
    for error in collected.errors if not report.changed else ():
        if error.unfinished:
            raise UserError(
                f"Importing the tests took over {limit:.0f} s: raise --time-limit, or narrow them with --test."
            )
    report.collected = collected


class FirstRun:
    """Likely tests first. Once something fails, the rest get little time and no tracing: the search needs it more."""

    def __init__(self, report: TestReport, harness: Harness, clock: Clock, earlier: TestReport | None) -> None:
        self._report, self._harness, self._clock, self._earlier = report, harness, clock, earlier
        self._limit, self._start = hang_limit(clock), time.monotonic()
        self._hung: set[tuple[str, Unit | None]] = set()
        self._found, self._traced = False, 0.0

    @property
    def _traces(self) -> bool:
        """Passing tests show which lines are innocent, so some are traced even once a failure has shown."""
        worth = self._traced < POLICY.traced_effort and time.monotonic() - self._start < self._limit / 2
        return worth or not (self._found or self._report.brief)

    def _likely(self, related: list[str]) -> set[str]:
        report, earlier, scope, tests = self._report, self._earlier, self._report.scope, self._report.collected.tests
        if earlier:
            touched = [r.id for r in earlier.results.values() if not r.passed or r.lines.keys() & report.changed.keys()]
            lost = tuple(error.id for error in earlier.collected.errors)
            return {*touched, *(name for name in tests if name.startswith(lost))}
        if scope.failing or scope.tests:
            return set(scope.failing or filter(scope.selects, tests))
        return {name for name, file in report.collected.files.items() if file.endswith(tuple(related))}

    def _places(self, result: Result) -> set[tuple[str, Unit | None]]:
        sources = ((self._report.source(f.path), f) for f in result.frames if self._report.scope.editable(f.path))
        return {(frame.path, source.unit_at(frame.line)) for source, frame in sources if source}

    def _take(self, result: Result) -> None:
        report = self._report
        # What is slow only with a patch is that patch's fault, and what stops where another test hangs, hangs too.
        if result.unfinished and not (self._earlier or self._hung & self._places(result)):
            report.unfinished[result.id] = result
            return
        report.unfinished.pop(result.id, None)
        report.results[result.id] = result
        self._found |= bool(result.failure and report.scope.selects(result.id) and report.involves_scope(result))
        if result.kind == "timeout" and not self._hung and (places := self._places(result)):
            self._hung, self._start = places, time.monotonic() - 0.3 * self._limit

    def _planned(self, name: str, last: bool) -> Planned:
        if self._hung:
            return Planned(name, MOMENT)
        if old := self._earlier and self._earlier.results.get(name):
            return Planned(name, max(self._limit, 3 * old.seconds))
        waits = last and not (self._found or self._earlier or self._report.brief)
        return Planned(
            name, max(MOMENT, min(self._clock.left - LAST_WORDS, self._clock.limit if waits else FIRST_WAIT))
        )

    def _untraced(self, plan: list[Planned]) -> list[Result]:
        """Tracing slows tests severalfold. This stops at a failure, and runs that again for its evidence."""
        harness = self._harness
        *results, last = harness.run([step._replace(floor=math.inf) for step in plan], budget=1) or []
        if last.failure and not last.unfinished:
            (again,) = harness.run([plan[len(results)]], detail=True) or [last]
            last = again if again.failure else harness.polluted(last.id, self._limit) or again
        return [*results, last]

    def _run(self, names: list[str], share: float) -> None:
        """While nothing fails they run in one process, as they would for the user."""

        def enough(result: Result) -> bool:
            self._take(result)
            late = self._clock.left < LAST_WORDS + max(MOMENT, 2 * result.seconds)
            self._traced += result.effort + result.events / TRACED_EVENTS
            return late or (not self._traces and not self._hung)

        while names and self._clock.left > LAST_WORDS + MOMENT:
            if self._found and time.monotonic() - self._start > share * self._limit:
                return
            plan = [self._planned(name, name == names[-1] and not self._report.unfinished) for name in names]
            if not (self._traces or self._hung):
                for result in (results := self._untraced(plan)):
                    self._take(result)
            else:
                results = self._harness.run(plan, detail=True, until=enough) or []
            names = names[len(results) :]

    def run(self, related: list[str]) -> None:
        report, tests, likely = self._report, self._report.collected.tests, self._likely(related)
        first, rest = [name for name in tests if name in likely], [name for name in tests if name not in likely]
        if earlier := self._earlier:
            report.results |= {name: earlier.results[name] for name in rest if name in earlier.results}
            self._run(first, 1)
            return
        if first + rest == tests:
            self._run(tests, 0.6 if rest else 1)
        else:
            self._run(first, 1)
            # A test may fail only after others, so where all has passed, the quick ones run again in their place.
            quick = {name for name in first if name in report.results and report.results[name].seconds < 1}
            self._run(rest if self._found else [name for name in tests if name in quick or name not in likely], 0.6)
        for name, slow in list(report.unfinished.items()):
            worth = report.may_concern(name) and self._clock.left > LAST_WORDS + slow.seconds
            if worth and not (self._found or report.brief):
                self._harness.run([self._planned(name, True)], detail=True, until=self._take)


def _may_lack_state(report: TestReport, alone: Result) -> bool:
    """Whether it fails as if an earlier test had set something up: in another place, or by an error in the tests."""
    in_tests = alone.kind == "exception" and not any(report.scope.editable(frame.path) for frame in alone.frames)
    return bool(alone.failure) and (in_tests or alone.ending != report.results[alone.id].ending)


def _drop_flaky(report: TestReport, harness: Harness, clock: Clock) -> None:
    """A failure counts only if it comes back. Alone, it also shows its true cost and what a cache had hidden."""
    known, start = set(report.collected.tests), time.monotonic()
    for repeat in range(REPEATS):
        again = [r for r in report.failing if r.id in known and r.kind != "timeout" and r.seconds < clock.left / 5]
        plan = [Planned(result.id, max(hang_limit(clock), 3 * result.seconds)) for result in again]
        results = {result.id: result for result in harness.run(plan, detail=True, budget=clock.limit / 30) or []}
        for name in [name for name, result in results.items() if not result.failure]:
            if repeat == 0 and (polluted := harness.polluted(name, hang_limit(clock))):
                results[name] = report.results[name] = polluted
            else:
                report.others[name] = FLAKY
        alone = results if repeat == 0 else {}
        ordered = harness.dependent([r for r in alone.values() if _may_lack_state(report, r)], hang_limit(clock))
        report.results |= ordered
        latest = (ordered.get(r.id) or alone.get(r.id, r) for r in report.failing if r.id not in report.others)
        report.failing = [result for result in latest if result.failure]
        if time.monotonic() - start > 0.3:
            return


def _sort_failures(report: TestReport, setup: Setup, first: bool) -> None:
    scope, failed = report.scope, [result for result in report.results.values() if result.failure]
    chosen = {r.id for r in failed if r.static or r.id in report.collected.commands or scope.selects(r.id)}
    faults = {result.id: cause for result in failed if result.id not in scope.known and (cause := setup.cause(result))}
    ours = [r for r in failed if r.id in chosen - faults.keys() - scope.known and report.involves_scope(r)]
    faults |= setup.swallowed(ours)
    report.failing = [result for result in ours if result.id not in faults]
    for name in (result.id for result in failed if result not in report.failing):
        report.others[name] = (
            OLD if name in scope.known else faults.get(name) or (UNRELATED if name in chosen else UNNAMED)
        )
    if first and faults and not (report.failing or scope.project.staged or report.brief):
        reached = any(result.passed and report.involves_scope(result) for result in report.results.values())
        for name in (name for name in faults if name in chosen and (not reached or report.may_concern(name))):
            raise UserError(f"{name or 'The suite'} failed because {faults[name]}.")


def _check_readable(report: TestReport) -> None:
    """A failure in a file that cannot be read gets the reason, and not a search that has nowhere to look."""
    ran = (path for result in report.failing for path in [*result.lines, *(frame.path for frame in result.frames)])
    paths = [path for path in dict.fromkeys(ran) if report.scope.editable(path)]
    if paths and not any(map(report.source, paths)):
        report.scope.originals[paths[0]]


def _check_reach(report: TestReport, harness: Harness) -> None:
    """Silence from tests that never saw the code must not pass for `clean`."""
    scope, collected, python = report.scope, report.collected, report.scope.project.python.executable
    for path in scope.files:
        if path not in report.imported and not any(path in result.lines for result in report.results.values()):
            for copy in collected.installed:
                if f"/{path}".endswith("/" + copy.partition("-packages/")[2]):
                    raise UserError(f"The tests import {copy}, not {path}: install the project with pip install -e.")
    opened = {path for result in report.results.values() for path in [*result.read, *["*"] * result.opaque]}
    for path in (path for path in scope.data_files if not (opened & {path, "*"} or scope.hint or report.unfinished)):
        raise UserError(f"No test runs or reads {path}, so it cannot be checked: name a command that does with --test.")
    if collected.tests or report.failing or not isinstance(harness, Suite):
        if scope.tests and not (report.failing or collected.commands or any(map(scope.selects, collected.tests))):
            near = "".join(f" Did you mean {name}?" for name in get_close_matches(scope.tests[0], collected.tests, 1))
            raise UserError(f"No test matches {scope.tests[0]}.{near}")
    elif collected.errors:
        error = collected.errors[0]
        raise UserError(f"The tests cannot be imported: {error.failure and (error.failure.message or error.kind)}")
    elif harness.runner == "unittest" and test_files(scope):
        raise UserError(f"{python} has no pytest to run the tests with: install it there, or pass --python or --test.")
    elif scope.tests:
        raise UserError(f"No Python test matches {scope.tests[0]}: name the command that runs it with --test.")


def take_report(report: TestReport, harness: Harness, setup: Setup, earlier: TestReport | None) -> None:
    """Fill `report` in. With an `earlier` one, only the tests that the change could affect run again."""
    scope, clock, start = report.scope, harness.sandbox.clock, time.monotonic()
    report.only, report.harmless = (earlier.only, earlier.harmless) if earlier else (list(scope.only), set())
    report.command, related = harness.command, related_tests(scope)
    for source in filter(None, map(report.source, dict.fromkeys([*scope.inspected, *report.changed]))):
        report.results |= {result.id: result for result in static.faults(harness.sandbox, source)}
    _collect(report, harness, clock, related)
    report.importing = time.monotonic() - start
    report.results |= {error.id: error for error in report.collected.errors}
    FirstRun(report, harness, clock, earlier).run(related)
    report.seconds = time.monotonic() - start
    _sort_failures(report, setup, not earlier)
    _drop_flaky(report, harness, clock)
    if not earlier and not scope.project.staged:
        _check_reach(report, harness)
        _check_readable(report)
