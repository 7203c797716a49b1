"""Checks that run none of the project's code: syntax, as its interpreter sees it, and undefined names."""

from reflexi.agent.code.names import undefined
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
    return [
        Result(
            f"{source.path}: undefined name {name}",
            "failed",
            Failure(
                "undefined", f"NameError: name '{name}' is not defined", tuple(Frame(source.path, row) for row in rows)
            ),
            progress=-len(rows),
        )
        for name, rows in undefined(source).items()
    ]


def faults(sandbox: Sandbox, source: Source) -> list[Result]:
    error = syntax_error(sandbox, source)
    return [error] if error else undefined_names(source)
