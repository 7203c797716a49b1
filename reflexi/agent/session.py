"""A work tree whose test worker stays warm from one request to the next."""

import os
from collections.abc import Sequence
from dataclasses import replace

from reflexi.agent.clock import Clock
from reflexi.agent.project.scope import Scope
from reflexi.agent.project.settings import Settings
from reflexi.agent.sandbox.exposure import Allowances
from reflexi.agent.testing.runner import TestRunner


def _stamps(scope: Scope) -> list[tuple[str, int, int]]:
    stamps = []
    for name in scope.project.files:
        if os.path.exists(path := os.path.join(scope.project.root, name)):
            status = os.stat(path)
            stamps.append((name, status.st_ctime_ns, status.st_size))
    return stamps


def runner_under(settings: Settings, scope: Scope, clock: Clock) -> TestRunner:
    if settings.python:
        scope = replace(scope, project=replace(scope.project, chosen_python=settings.python))
    return TestRunner(scope, settings.test, Allowances.parse(settings.allow, sandbox=settings.sandbox), clock)


class Workspace:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.clock = Clock(settings.time_limit)
        self._runner: TestRunner | None = None
        self._state: object = None

    def runner(self, paths: Sequence[str] = (), tests: Sequence[str] = ()) -> TestRunner:
        """The worker restarts once any of the project's files has changed, since it may have imported that one."""
        scope = Scope.of(paths)
        scope = replace(scope, tests=(*scope.tests, *tests))
        state = scope.project.folder, _stamps(scope)
        if self._runner and state == self._state:
            self._runner.turn_to(replace(scope, project=self._runner.scope.project))
        else:
            self.close()
            self._runner, self._state = runner_under(self.settings, scope, self.clock), state
        return self._runner

    def close(self) -> None:
        if self._runner:
            self._runner.close()
