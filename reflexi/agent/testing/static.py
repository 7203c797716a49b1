"""Checks that run none of the project's code: syntax, as its interpreter sees it, and undefined names."""

import ast
import re
import warnings

from pyflakes import checker, messages

from reflexi.agent.code.source import Source
from reflexi.agent.code.syntax import PYTHON
from reflexi.agent.sandbox.sandbox import Sandbox
from reflexi.agent.testing.results import Failure, Frame, Result


def syntax_error(sandbox: Sandbox, source: Source) -> Result | None:
    if source.language is not PYTHON or not (error := sandbox.ask(op="syntax", data=source.data.decode("latin-1"))):
        return None
    line = min(error["line"], len(source.lines)) - 1
    failure = Failure("syntax", f"SyntaxError: {error['message']}", (Frame(source.path, line),))
    # Counted from the end, so that lines added above an error do not look like progress.
    return Result(f"{source.path}: syntax", "failed", failure, progress=line - len(source.lines))


def undefined_names(source: Source) -> list[Result]:
    if source.language is not PYTHON:
        return []
    try:
        with warnings.catch_warnings(action="ignore"):
            found = checker.Checker(ast.parse(source.data), source.path).messages
    except (SyntaxError, ValueError, RecursionError):  # Valid only for a newer Python than this one.
        return []
    places: dict[str, list[Frame]] = {}
    for message in found:
        line = message.lineno - 1
        if isinstance(message, messages.UndefinedName) and not re.search(r"#.*(noqa|: *ignore)", source.lines[line]):
            places.setdefault(message.message_args[0], []).append(Frame(source.path, line))
    return [
        Result(
            f"{source.path}: undefined name {name}",
            "failed",
            Failure("undefined", f"NameError: name '{name}' is not defined", tuple(frames)),
            progress=-len(frames),
        )
        for name, frames in places.items()
    ]


def faults(sandbox: Sandbox, source: Source) -> list[Result]:
    error = syntax_error(sandbox, source)
    return [error] if error else undefined_names(source)
