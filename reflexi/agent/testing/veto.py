"""The project's own tests, as a veto on patches that another command, such as a type checker, lets through."""

from contextlib import suppress
from functools import cached_property

from reflexi.agent.code.patch import Patch
from reflexi.agent.errors import UserError
from reflexi.agent.testing.discovery import test_files
from reflexi.agent.testing.judge import Judge
from reflexi.agent.testing.report import TestReport
from reflexi.agent.testing.runner import TestRunner


class Veto:
    """The tests first run when a patch has passed. If they cannot run here, they forbid nothing."""

    def __init__(self, runner: TestRunner) -> None:
        self._runner = runner.with_own_tests()

    @cached_property
    def _report(self) -> TestReport | None:
        with suppress(UserError):
            if test_files(self._runner.scope):
                report = self._runner.report({})
                report.failing = []  # They are not this run's to mend.
                return report
        return None

    def forbids(self, patch: Patch) -> bool:
        return bool(self._report and not Judge(self._runner).trial(self._report, patch).helps)

    def vouches(self, patch: Patch) -> bool:
        """For a patch that it does not forbid: whether tests run each function that it edits, and all of those pass."""
        results = self._report.results.values() if self._report else ()
        spans = ((source.path, unit.names) for source, unit, _ in patch.places)
        units = [
            (path, u) for path, names in spans for u in self._runner.scope.originals[path].units if u.names == names
        ]
        reaching = ([r for r in results if r.reaches(path, range(unit.start, unit.stop))] for path, unit in units)
        return all(tests and all(test.passed for test in tests) for tests in reaching)

    def close(self) -> None:
        self._runner.close()
