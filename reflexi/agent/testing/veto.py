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

    def close(self) -> None:
        self._runner.close()
