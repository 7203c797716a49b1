"""A run's result at its lines, for CI and editors: as GitHub's workflow commands, or as SARIF."""

import json
import re
import secrets
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple
from urllib.parse import quote

from reflexi import __version__
from reflexi.agent.code.patch import edits_between
from reflexi.agent.code.source import Edit, Source
from reflexi.agent.events import Outcome
from reflexi.cli import report
from reflexi.cli.terminal import console, plain


class Annotation(NamedTuple):
    text: str
    path: str = ""
    lines: tuple[int, int] = (1, 1)
    """The first and the last, from 1."""
    edit: Edit | None = None
    line_end: str = "\n"


def _annotations(outcome: Outcome) -> Iterator[Annotation]:
    """One for each edit. With no patch, one for the whole run, unless all is well."""
    account = "\n".join([*report.doubts(outcome), *report.account(outcome)])
    for path, change in outcome.patch.items():
        old, new = (Source.decode(path, data) for data in change)
        for edit in edits_between(old, new):
            rows = [*(f"-{line}" for line in old.lines[edit.start : edit.stop]), *(f"+{line}" for line in edit.lines)]
            span = max(1, edit.start + (edit.stop > edit.start)), max(1, edit.stop)
            yield Annotation("\n".join([*rows, "", account]), path, span, edit, "\r\n" if b"\r\n" in old.data else "\n")
    if not outcome.patch and outcome.status != "clean":
        place = re.fullmatch(r"(?s)(.+):(\d+) \(.*\)", next(iter(outcome.suspects), ""))
        yield Annotation(account, place[1], (int(place[2]),) * 2) if place else Annotation(account)


def _level(outcome: Outcome) -> str:
    return "warning" if outcome.status == "suggested" else "error"


def _command(level: str, text: str, **properties: object) -> str:
    def escaped(value: object, special: str) -> str:
        return re.sub(f"[%\n{special}]", lambda match: f"%{ord(match[0]):02X}", plain(str(value)))

    return f"::{level} {','.join(f'{k}={escaped(v, ":,")}' for k, v in properties.items())}::{escaped(text, '')}"


@contextmanager
def github_log() -> Iterator[None]:
    """While a run prints code and test output, no line of that is taken for a command. One stream keeps the order."""
    token, console.file = secrets.token_hex(16), sys.stdout
    print(f"::stop-commands::{token}", flush=True)
    yield  # After an error they stay stopped, since its message may quote the project.
    print(f"::{token}::", flush=True)


def print_github(outcome: Outcome) -> None:
    title = f"reflexi: {report.HEADLINES[outcome.status][0]}"
    for text, path, (first, last), *_ in _annotations(outcome):
        print(
            _command(
                _level(outcome), text, **{"file": path, "line": first, "endLine": last} if path else {}, title=title
            )
        )


def _fix(annotations: Sequence[Annotation]) -> dict[str, Any]:
    """The whole patch, since only that was tested."""
    changes: dict[str, list[dict[str, Any]]] = {}
    for _, path, _, edit, end in annotations:
        if edit:
            region = {"startLine": edit.start + 1, "startColumn": 1, "endLine": edit.stop + 1, "endColumn": 1}
            text = "".join(line + end for line in edit.lines)
            changes.setdefault(path, []).append({"deletedRegion": region, "insertedContent": {"text": text}})
    return {"artifactChanges": [{"artifactLocation": _file(path), "replacements": r} for path, r in changes.items()]}


def _file(path: str) -> dict[str, str]:
    return {"uri": quote(path, errors="surrogateescape"), "uriBaseId": "%SRCROOT%"}


def print_sarif(outcome: Outcome) -> None:
    annotations, results = list(_annotations(outcome)), []
    for text, path, (first, last), *_ in annotations:
        message = plain(f"{report.HEADLINES[outcome.status][0]}.\n{text}")
        result: dict[str, Any] = {"ruleId": outcome.status, "level": _level(outcome), "message": {"text": message}}
        place = {"artifactLocation": _file(path), "region": {"startLine": first, "endLine": last}}
        result |= {"locations": [{"physicalLocation": place}]} if path else {}
        results.append(result | ({"fixes": [_fix(annotations)]} if outcome.patch else {}))
    run = {"tool": {"driver": {"name": "reflexi", "version": __version__}}, "results": results}
    print(json.dumps({"version": "2.1.0", "runs": [run]}))
