"""Where a user says that something is wrong at exactly some value, moves the comparisons with it by that one value."""

import re
from collections.abc import Iterator

from reflexi.agent.code.lines import LEXEME, split_comment
from reflexi.agent.code.patch import Patch
from reflexi.agent.code.source import Edit, Source
from reflexi.agent.probing.variants import mentioned
from reflexi.agent.testing.report import TestReport

OTHER = {"<": "<=", "<=": "<", ">": ">=", ">=": ">"}
CONSTANT = re.compile(
    r"(?m)^\s*(?:(?:export|pub|const|let|static) +)*(\w+) *(?::[^=\n]+)?= *"
    r"(?:Decimal\(['\"])?(\d[\d_]*\.?\d*)\W*(?:(?:#|//).*)?$"
)
OPERAND = r"(?:Decimal\(['\"])?(?:\w+\.(?!\d))*([\w.]+)(?:['\"]\))?"
FILES = 200


def _value(text: str, constants: dict[str, str]) -> float | None:
    text = constants.get(text, text)
    return float(text) if re.fullmatch(r"\d+(_\d+)*\.?\d*", text) else None


def _comparisons(source: Source, row: int) -> Iterator[tuple[str, list[str]]]:
    """Each as the line with it changed, and the name or number on each side."""
    line = source.lines[row]
    for match in LEXEME.finditer(split_comment(line, source.language.comment)[0]):
        if match[0] in OTHER:
            head, tail = line[: match.start()], line[match.end() :]
            sides = re.search(rf"{OPERAND} *$", head), re.match(rf" *{OPERAND}", tail)
            yield head + OTHER[match[0]] + tail, [side[1] for side in sides if side]


def at_boundaries(report: TestReport, wish: str) -> Iterator[Patch]:
    numbers = [hint for hint in mentioned(wish) if not isinstance(hint, str)]
    sources = list(filter(None, map(report.source, report.scope.sources[:FILES] if numbers else [])))
    shared = {name: value for source in sources for name, value in CONSTANT.findall(source.text)}
    for source in sources:
        constants = shared | dict(CONSTANT.findall(source.text))
        for row in (row for row, line in enumerate(source.lines) if "<" in line or ">" in line):
            for line, sides in _comparisons(source, row):
                if any(_value(side, constants) in numbers for side in sides):
                    yield Patch.of(source, [Edit(row, row + 1, (line,))], "edit")
