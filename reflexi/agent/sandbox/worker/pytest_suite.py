"""Collects and runs tests through the project's own pytest, with its settings and plugins."""

from __future__ import annotations

import sys
from typing import Any, Generator

import pytest

from .channel import Message
from .session import Outcome, Session
from .values import shown

Wrapper = Generator[None, Any, None]


def _nothing(*_: Any, **__: Any) -> str:
    return ""


def _lacking(item: Any) -> Message:
    """A fixture that nothing provides. Another may have failed first, but the test could never have run."""
    known = getattr(getattr(item, "_fixtureinfo", None), "name2fixturedefs", {})
    names = [name for name in getattr(item, "fixturenames", ()) if name != "request" and not known.get(name)]
    return {"message": f"FixtureLookupError: ({names[0]!r})"} if names else {}


class Plugin:
    def __init__(self, session: Session, only: list[str]) -> None:
        self._session, self._only = session, only
        self._outcome: Outcome = ("skipped", None, {})
        self._compared: dict[str, str] = {}

    @pytest.hookimpl(hookwrapper=True)
    def pytest_load_initial_conftests(self, early_config: Any) -> Wrapper:
        early_config.known_args_namespace.cov_source = []  # pytest-cov would take the tracer.
        outcome = yield
        error = outcome.excinfo and outcome.excinfo[1]
        if error and not isinstance(error, pytest.UsageError):
            self._session.failed_to_import("", error.__cause__ or error)

    @pytest.hookimpl(hookwrapper=True)
    def pytest_cmdline_main(self, config: Any) -> Wrapper:
        quiet = {"numprocesses": 0, "dist": "no", "maxfail": 0, "usepdb": False, "lf": False, "tbstyle": "no"}
        vars(config.option).update(quiet, reruns=0, randomly_reorganize=False)
        if getattr(config.option, "randomly_seed", None) == "default":
            config.option.randomly_seed = 0
        # With xdist installed it opens a socket, for workers that are never started here.
        vars(sys.modules.get("pytest_rerunfailures", self)).update(HAS_PYTEST_HANDLECRASHITEM=False)
        yield

    def pytest_internalerror(self, excinfo: Any) -> None:
        self._session.failed_to_import("", excinfo.value)

    @pytest.hookimpl(optionalhook=True, tryfirst=True)
    def pytest_timeout_set_timer(self, item: Any, settings: Any) -> bool:
        """pytest-timeout's own timer would end the process, and would not allow for tracing."""
        self._session.declare(settings.timeout)
        return True

    def pytest_ignore_collect(self, collection_path: Any) -> bool | None:
        path = collection_path.as_posix()
        wanted = not self._only or any(not name.endswith(".py") or path.endswith(f"/{name}") for name in self._only)
        return None if wanted or collection_path.is_dir() else True

    def pytest_exception_interact(self, node: Any, call: Any, report: Any) -> None:
        if report.when == "collect":
            error = call.excinfo.value
            wrapped = type(error).__name__ in ("CollectError", "ConftestImportFailure")
            self._session.failed_to_import(node.nodeid, (wrapped and error.__cause__) or error)

    @pytest.hookimpl(tryfirst=True)
    def pytest_assertrepr_compare(self, op: str, left: Any, right: Any) -> None:
        if self._session.watcher.detail:
            self._compared = {"operator": op, "actual": shown(left), "expected": shown(right)}

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, item: Any, call: Any) -> Wrapper:
        report = (yield).get_result()
        if report.failed and self._outcome[0] != "failed":
            error = call.excinfo.value if call.excinfo else AssertionError(str(report.longrepr))
            details = self._compared if isinstance(error, AssertionError) else {}
            self._outcome = "failed", error, (report.when == "setup" and _lacking(item)) or details
        elif report.when == "call" and report.passed and self._outcome[0] != "failed":
            self._outcome = "passed", None, {}

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: Any) -> None:
        items = {item.nodeid: item for item in session.items}

        def run(name: str, following: str | None) -> Outcome:
            item = items[name]
            # Formatting a traceback takes pytest longer than most tests take to run.
            item.repr_failure = item._repr_failure_py = _nothing
            self._outcome, self._compared = ("skipped", None, {}), {}
            item.ihook.pytest_runtest_protocol(item=item, nextitem=items.get(following))
            return self._outcome

        self._session.serve({name: str(item.path) for name, item in items.items()}, run)


def collect(session: Session, request: Message) -> None:
    # Uncaptured output goes to the null device, so a test that prints without end fills nothing.
    args = ["--capture=no", "--continue-on-collection-errors", *request["args"]]
    pytest.main(args, plugins=[Plugin(session, request["only"])])
