"""The one place where code is judged: quickly for each candidate, and in a fresh process for the winner."""

import math
import os
import time
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, Literal

from reflexi.agent.clock import Stopped
from reflexi.agent.code.patch import Patch
from reflexi.agent.testing.discovery import Harness
from reflexi.agent.testing.report import FLAKY, TestReport, hang_limit
from reflexi.agent.testing.results import Planned, Result
from reflexi.agent.testing.runner import TestRunner, reaching
from reflexi.agent.testing.static import faults as static_faults
from reflexi.agent.testing.suite import Collected

PROBES = 3
HASH_SEEDS = 4


@dataclass(frozen=True)
class Verdict:
    kind: Literal["refused", "fails", "breaks", "further", "mends", "passes"]
    """`further` and `mends` break nothing, but leave failures: all of them, or some."""
    mended: int = 0
    progress: int = 0
    against: Result | None = None
    """A check that does not pass."""

    @property
    def helps(self) -> bool:
        return self.kind not in ("refused", "fails", "breaks")


def _gain(old: Result | None, new: Result) -> float:
    if new.passed:
        return math.inf
    if not old:
        return 0
    if new.outcome == "skipped":
        return -1
    return min(new.progress - old.progress, 0 if new.kind == "timeout" else math.inf)


def _varied(failing: Sequence[Result]) -> list[Result]:
    """The quickest of each test file first. The few that are probed must not all fail for some other reason."""
    seen: Counter[str] = Counter()
    ranked: list[tuple[bool, int, int, Result]] = []
    for result in sorted(failing, key=lambda result: result.effort):
        seen[file := result.id.split("::")[0]] += 1
        ranked.append((result.kind == "timeout", seen[file], len(ranked), result))
    return [entry[-1] for entry in sorted(ranked)]


class Judge:
    def __init__(self, runner: TestRunner) -> None:
        self.runner, self.clock = runner, runner.clock
        self._waited = 0.0
        self.patience = 1.0
        """Scales each candidate's time limit. It grows when quick rounds have found nothing."""

    def plan(self, report: TestReport, results: Iterable[Result]) -> list[Planned]:
        """Time limits scale from the first run. A test that does worse than before ends the plan."""
        base = 0.5 if report.collected.commands else 0.12
        # In a new fork, a test may have to build fixtures that an earlier one had paid for.
        fixtures = 1 + 2 * max((r.seconds for r in report.failing if r.kind != "timeout"), default=1)

        def limit(result: Result) -> float:
            usual = base if result.kind == "timeout" else 4 * result.seconds
            return self.patience * (base + usual + fixtures * result.passed)

        return [Planned(r.id, limit(r), math.inf if r.passed else r.progress) for r in results]

    def static(self, report: TestReport, patch: Patch) -> list[Result]:
        """Static checks on the changed files, with those that no longer fail as passes."""
        results: dict[str, Result] = {}
        for source in patch.sources:
            faults = static_faults(self.runner.sandbox, source)
            if not any(fault.kind == "syntax" for fault in faults):
                before = [r for r in report.failing if r.static and r.frames[0].path == source.path]
                results |= {result.id: Result(result.id, "passed") for result in before}
            results |= {fault.id: fault for fault in faults}
        return list(results.values())

    def _adds_static_fault(self, report: TestReport, results: Iterable[Result]) -> bool:
        for result in (result for result in results if result.static and result.id not in report.results):
            old = report.source(result.frames[0].path)
            # A syntax error hides whatever undefined names the file already had.
            had = static_faults(self.runner.sandbox, old) if old else []
            if not any(fault.id == result.id or fault.kind == "syntax" for fault in had):
                return True
        return False

    def _retry_imports(self, report: TestReport, patch: Patch, errors: Sequence[Result]) -> list[Result]:
        """A module that failed to import is mended when it imports and its tests pass."""
        harness, collected = self.runner.cold(report, patch, [error.id for error in errors])
        results = []
        for error in errors:
            tests = [name for name in collected.tests if name.startswith(error.id)]
            if not tests or any(still.id == error.id for still in collected.errors):
                results.append(error)
                continue
            ran = harness.run([Planned(name, self.patience) for name in tests], budget=hang_limit(self.clock)) or []
            passed = sum(result.passed for result in ran)
            whole = passed and not any(result.failure for result in ran)
            results.append(Result(error.id, "passed" if whole else "failed", progress=1 + passed))
        return results

    def _retry_tests(self, report: TestReport, patch: Patch, before: Sequence[Result]) -> list[Result]:
        """A failing test stopped early, so its time may say too little about how long a pass takes."""
        plan = self.plan(report, before)
        results = self.runner.run(report, patch, plan)
        if results and results[-1].kind == "timeout":
            index = len(results) - 1
            spare = min(hang_limit(self.clock), 1 + self.clock.elapsed / 5 - self._waited, 8 * plan[index].limit)
            hopeful = results[-1].progress > before[index].progress or report.collected.commands
            if hopeful and spare > 3 * plan[index].limit:
                start = time.monotonic()
                results[-1:] = self.runner.run(report, patch, [step._replace(limit=spare) for step in plan[index:]])
                self._waited += time.monotonic() - start
        return results

    def _broken_test(self, report: TestReport, patch: Patch) -> Result | None:
        passing = [r for r in report.results.values() if r.passed and r.id not in report.others]
        passing = sorted(reaching(report, patch, passing), key=lambda result: result.effort)
        # What does not fit now is left to the confirming run.
        fitting = sum(total < hang_limit(self.clock) / 3 for total in accumulate(r.seconds for r in passing))
        plan = self.plan(report, passing[:fitting])
        while plan and not (ran := self.runner.run(report, patch, plan))[-1].passed:
            culprit = plan[len(ran) - 1 : len(ran)]
            retries = (self.runner.run(report, patch, culprit)[0].passed for _ in range(2))
            plan = plan[len(ran) :]
            if ran[-1].kind in ("timeout", "crash"):
                return ran[-1]
            if not any(retries):
                before = self.runner.warm(report).run(culprit) or []
                if all(result.passed for result in before):
                    return ran[-1]
                # It passed only thanks to earlier tests. If they are not its neighbours, the confirming run decides.
                ordered = self.runner.warm(report).dependent(before, hang_limit(self.clock))
                report.results |= (passed := {name: result for name, result in ordered.items() if result.passed})
                plan = self.plan(report, passed.values()) + plan
        return None

    def _reads_what_was_meant(self, report: TestReport, patch: Patch, results: Sequence[Result]) -> bool:
        """A misspelt variable or file is mended by reading the right one, and not by doing without."""
        passed = {result.id for result in results if result.passed}
        asked = [
            r
            for r in report.failing
            if r.id in passed and any(os.path.basename(lack.name) in report.misspelt for lack in r.lacks)
        ]
        if not asked:
            return True
        text = "".join(source.text for source in patch.sources)
        if any(result.opaque or result in report.collected.errors for result in asked):  # Their reads are not seen.
            return any(os.path.basename(meant).removeprefix("$") in text for meant in report.misspelt.values())
        ran = self.runner.run(report, patch, self.plan(report, asked[:PROBES]), detail=True)
        return all(set(report.misspelt.values()) & set(result.read) for result in ran)

    def trial(self, report: TestReport, patch: Patch) -> Verdict:
        """The cheapest checks come first: most candidates are wrong, and one failing test shows it."""
        before = {result.id: result for result in report.failing}
        errors = [error for error in report.collected.errors if error.id in before]
        tests = reaching(report, patch, [r for r in report.failing if not r.static and r not in errors])
        tests = _varied(tests)

        def gains() -> list[float]:
            return [_gain(before.get(result.id), result) for result in results] or [0]

        def verdict(kind: Any, mended: int = 0, progress: int = 0) -> Verdict:
            return Verdict(kind, mended, progress, next((result for result in results if not result.passed), None))

        static_first = any(result.static for result in report.failing)
        results = self.static(report, patch) if static_first else []
        if self._adds_static_fault(report, results):
            return verdict("fails")
        runnable = not any(result.kind == "syntax" for result in results)
        if runnable:
            results += self._retry_imports(report, patch, errors) if errors else []
            results += self._retry_tests(report, patch, tests[:PROBES])
        if min(gains()) < 0 or (before and max(gains()) == 0):
            return verdict("fails")
        if runnable:
            results += self._retry_tests(report, patch, tests[PROBES:])
            if min(gains()) < 0:
                return verdict("breaks")
            if broken := self._broken_test(report, patch):
                return Verdict("breaks", against=broken)
        if not static_first and self._adds_static_fault(report, faults := self.static(report, patch)):
            return Verdict("breaks", against=faults[0])
        mended, progress = gains().count(math.inf), int(sum(gain for gain in gains() if gain < math.inf))
        done = mended == len(before) and all(result.passed for result in results)
        if mended and not self._reads_what_was_meant(report, patch, results):
            return verdict("fails")
        return verdict("passes" if done else "mends" if mended else "further", mended, progress)

    def _run_afresh(self, first: TestReport, patch: Patch, harness: Harness) -> tuple[Collected, list[Result], bool]:
        """As many tests as there is time for, and whether they ran in their own order."""
        limit, paths = 2 * hang_limit(self.clock), {source.path for source in patch.sources}
        lost, ran = tuple(error.id for error in first.collected.errors), list[Result]()

        def urgency(name: str) -> tuple[bool, bool, bool]:
            old = first.results.get(name)
            needed = name.startswith(lost) or bool(old and old.failure)
            return not needed, name in first.unfinished, not (old and paths & old.lines.keys())

        def planned(name: str) -> Planned:
            old = first.results.get(name)
            return Planned(
                name, self.clock.limit if name in first.unfinished else max(limit, 3 * old.seconds if old else 0)
            )

        collected = harness.open(first.files(*patch.sources), limit, False, first.only)
        fits = first.results.keys() >= set(first.collected.tests) and 1.2 * first.seconds < self.clock.left
        # A test that hung for some other reason would only hang again.
        hung = {name for name, old in first.results.items() if name in first.others and old.kind == "timeout"}
        order = [name for name in collected.tests if name not in hung]
        order = order if fits else sorted(order, key=urgency)
        try:
            harness.run([planned(name) for name in order], once=True, budget=self.clock.left - 0.5, until=ran.append)
        except Stopped:  # A slow test has outlasted the time. What ran before it stands, if that is what matters.
            waiting = (name for name in order[len(ran) :] if not urgency(name)[0])
            if (
                self.clock.cancelled.is_set()
                or any(waiting)
                or any(r.failure and r.id not in first.others for r in ran)
            ):
                raise
        return collected, ran, fits

    def confirm(self, first: TestReport, patch: Patch) -> dict[str, Result] | None:
        """Every check on exactly these bytes, in a new sandbox and process. None if the change broke one."""
        if self.runner.tolerates:  # It is one step of several, and the whole is confirmed at the end.
            return {result.id: Result(result.id, "passed") for result in first.failing}
        paths, lost = {s.path for s in patch.sources}, tuple(error.id for error in first.collected.errors)
        faults = [result for result in self.static(first, patch) if result.static]
        if self._adds_static_fault(first, faults):
            return None
        with closing((harness := self.runner.fresh()).sandbox):
            collected, ran, in_order = self._run_afresh(first, patch, harness)
            if not set(first.collected.tests) <= set(collected.tests):
                return None
            for result in [result for result in ran if not result.passed and result.id not in first.others]:
                old = first.results.get(result.id)
                in_doubt = old.passed if old else result.failure and not result.id.startswith(lost)
                if in_doubt and self._to_blame(first, harness, result, in_order=in_order):
                    return None
        ran = [result for result in ran if not (result.failure and result.id in first.unfinished)]
        if self._depends_on_set_order(first, patch, [result.id for result in ran if result.passed]):
            return None
        untouched = [r for r in first.results.values() if r.static and r.frames[0].path not in paths]
        return {result.id: result for result in [*collected.errors, *ran, *untouched, *faults]}

    def _depends_on_set_order(self, first: TestReport, patch: Patch, passed: list[str]) -> bool:
        """A new set can pass by the luck of one hash seed, so the mended tests must pass under others too."""
        olds = filter(None, (first.source(source.path) for source in patch.sources))
        before, after = (sum(source.data.count(b"set(") for source in side) for side in (olds, patch.sources))
        plan = [Planned(r.id, hang_limit(self.clock), math.inf) for r in first.failing if r.id in passed][:PROBES]
        for seed in range(1, HASH_SEEDS) if after > before and plan else ():
            if self.clock.left > 1 + 2 * first.seconds:
                harness = self.runner.new_harness(seed)
                with closing(harness.sandbox):
                    harness.open(first.files(*patch.sources), hang_limit(self.clock), False, [step.id for step in plan])
                    if any(result.failure for result in harness.run(plan, once=True) or []):
                        return True
        return False

    def _admit(self, first: TestReport, late: Result) -> None:
        """A failure that the first run did not reach, or did not have."""
        ours = late.failure and first.scope.selects(late.id) and first.involves_scope(late)
        if late.unfinished:
            first.unfinished[late.id] = late
        elif ours and late.id not in {*first.results, *first.scope.known} and not self._setup_at_fault(first, late):
            first.unfinished.pop(late.id, None)
            first.results[late.id] = late
            first.failing.append(late)
        else:
            first.others[late.id] = "fails without the patch too"

    def _setup_at_fault(self, first: TestReport, result: Result) -> bool:
        setup = self.runner.setup(first)
        return bool(setup.cause(result) or setup.swallowed([result]))

    def _to_blame(self, first: TestReport, harness: Harness, failed: Result, *, in_order: bool) -> bool:
        """Whether, run alone, a test fails with the change and passes without it. The report learns if not."""
        test = Planned(failed.id, max(failed.seconds, 2 * hang_limit(self.clock)))
        retries = 0 if failed.kind == "timeout" else 3
        if any(result.passed for _ in range(retries) for result in harness.run([test]) or []):
            if in_order and harness.polluted(test.id, test.limit):  # The change leaves something behind.
                return True
            first.others[test.id] = FLAKY
            return False
        known = test.id in first.collected.tests
        for before in (self.runner.warm(first).run([test], detail=True) or []) if known else []:
            if not before.passed:
                if in_order:  # It has passed after the same tests, so it depends on them.
                    return True
                self._admit(first, before)
                return False
            first.results[test.id] = before  # With its lines, it will be run on the next candidate.
        return True
