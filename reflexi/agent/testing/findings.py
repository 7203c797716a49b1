"""Reads the places and messages that checkers print: ruff, mypy, pyright, ty, tsc, eslint and cargo."""

import re
from collections.abc import Iterator
from typing import NamedTuple

ON_ONE_LINE = re.compile(
    r"\s*(?P<path>[^\s:(][^:(]*\.\w+)(?::|\()(?P<line>\d+)(?:[:,]\d+)*\)?(?::| -) "
    r"(?P<text>(?:error|warning)\b.*|[A-Z]+\d{3,4}:? .*|[a-z]+(?:-[a-z]+)+:? .*)"
)
ARROW = re.compile(r"\s*--> (?P<path>.+?):(?P<line>\d+):\d+")
UNDER_FILE = re.compile(r"\s+(?P<line>\d+):\d+ +(?P<text>error  .*)")
# The ways to make a checker look away.
SILENCING = re.compile(
    r"noqa|(?:type|pyright|ty|mypy|ruff): *(?:ignore|disable)|eslint-disable|@ts-(?:ignore|expect-error|nocheck)"
    r"|#!?\[(?:allow|expect)"
    r"|\bcast\(|\bAny\b|: *object\b|\bas (?:any|unknown)\b|: *any\b"
    r"|[\w)\]]!(?=[.\[;,)])|\b(?:get|set)attr\(|TYPE_CHECKING"
)
UNUSED = re.compile(r"(?i)never (used|read)|unused|not accessed")
ABOUT_NONE = re.compile(r'"None"|\| None"|Optional\[|possibly .(?:null|undefined)')


class Finding(NamedTuple):
    path: str
    line: int
    """From 0."""
    text: str
    detail: str = ""
    """The notes and the help below it."""

    @property
    def key(self) -> tuple[str, str]:
        """What stays the same when lines above it come or go."""
        return self.path, re.sub(r"\bline \d+", "", self.text)

    def __str__(self) -> str:
        return f"{self.path}:{self.line + 1}: {self.text}"


def _heads(lines: list[str]) -> Iterator[tuple[int, Finding]]:
    file = ""
    for row, line in enumerate(lines):
        file = line.strip() if re.fullmatch(r"\S.*\.\w+", line) else file
        if match := ON_ONE_LINE.fullmatch(line):
            yield row, Finding(match["path"], int(match["line"]) - 1, match["text"])
        elif (match := UNDER_FILE.fullmatch(line)) and file:
            yield row, Finding(file, int(match["line"]) - 1, " ".join(match["text"].split()))
        elif (match := ARROW.fullmatch(line)) and row and not re.match(r"\s|note|help|info", lines[row - 1]):
            yield row - 1, Finding(match["path"], int(match["line"]) - 1, lines[row - 1])


def findings_in(output: str) -> list[Finding]:
    """Warnings count only where there is no error, since only then can they be what fails."""
    heads = list(_heads(lines := output.splitlines()))
    stops = [*(row for row, _ in heads[1:]), len(lines)]
    found = [
        f._replace(detail="\n".join(lines[row + 1 : stop][:40])) for (row, f), stop in zip(heads, stops, strict=False)
    ]
    found = list(dict.fromkeys(found))
    return [finding for finding in found if not finding.text.startswith("warning")] or found
