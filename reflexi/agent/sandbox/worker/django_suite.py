"""Collects and runs tests through the project's `manage.py test`, with its settings, runner and test databases."""

from __future__ import annotations

import os
import runpy
import sys
from typing import Any

from .channel import Message
from .session import Session
from .unittest_suite import serve


def collect(session: Session, request: Message) -> None:
    def run_suite(_: Any, suite: Any, **__: Any) -> None:
        sys.modules["django.db"].connections.close_all()  # Forks must not share one. A database in memory stays open.
        serve(session, suite)

    script, *args = request["args"]
    sys.argv = [os.path.abspath(script), "test", *args, "--noinput", "--parallel=1"]
    os.chdir(os.path.dirname(sys.argv[0]))
    sys.path[0] = os.getcwd()
    try:
        __import__("django.test.runner").test.runner.DiscoverRunner.run_suite = run_suite
        runpy.run_path(sys.argv[0], run_name="__main__")
    except SystemExit as ending:
        if ending.__context__:  # Such as a failed system check.
            session.failed_to_import("", ending.__context__)
    except Exception as error:
        session.failed_to_import("", error)
