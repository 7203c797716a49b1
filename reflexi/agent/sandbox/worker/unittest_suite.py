"""Collects and runs tests through unittest, for projects that have no pytest or that ask for it."""

from __future__ import annotations

import contextlib
import sys
import unittest
from functools import partial
from types import SimpleNamespace
from typing import Any, Iterator

from .channel import Message
from .session import Outcome, Session


class Result(unittest.TestResult):
    # Tells each one-test suite that a run is under way, so class and module fixtures outlive it.
    _testRunEntered = True
    outcome: Outcome = ("skipped", None, {})

    def addSuccess(self, test: Any) -> None:
        if self.outcome[0] != "failed":
            self.outcome = "passed", None, {}

    def addError(self, test: Any, err: Any) -> None:
        if self.outcome[0] != "failed":
            self.outcome = "failed", err[1], {}

    addFailure = addError

    def addSubTest(self, test: Any, subtest: Any, err: Any) -> None:
        if err:
            self.addError(test, err)
            self.failfast = True

    def addUnexpectedSuccess(self, test: Any) -> None:
        self.addError(test, (None, AssertionError("an expected failure passed")))


def _flatten(suite: Any) -> Iterator[Any]:
    for test in suite:
        yield from _flatten(test) if isinstance(test, unittest.TestSuite) else [test]


def serve(session: Session, suite: Any) -> None:
    tests, result = {}, Result()
    for test in _flatten(suite):
        if type(test).__name__ != "_FailedTest":
            tests[test.id()] = test
            continue
        try:  # unittest keeps only the text of an import error.
            __import__(test._testMethodName)
        except BaseException as error:
            session.failed_to_import(test._testMethodName, error)

    def run(name: str, following: str | None) -> Outcome:
        result.outcome, result.failfast = ("skipped", None, {}), False
        unittest.TestSuite([tests[name]]).run(result)
        return result.outcome

    modules = {name: sys.modules.get(type(test).__module__) for name, test in tests.items()}
    session.serve({name: getattr(module, "__file__", None) or "<none>" for name, module in modules.items()}, run)


def collect(session: Session, request: Message) -> None:
    runner: Any = SimpleNamespace(run=partial(serve, session))
    with contextlib.suppress(SystemExit):
        try:
            unittest.main(module=None, argv=["unittest", *request["args"]], testRunner=runner)
        except Exception as error:
            session.failed_to_import("", error)
