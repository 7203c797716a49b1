"""Where a user says that something is wrong at exactly some value, moves the comparisons with it by that one value."""

import math
import re
from collections.abc import Iterator

from reflexi.agent.code.lines import LEXEME, split_comment, words
from reflexi.agent.code.patch import Patch
from reflexi.agent.code.source import Edit, Source
from reflexi.agent.probing.variants import mentioned
from reflexi.agent.testing.locate import Suspect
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


def comparisons_in(suspect: Suspect) -> Iterator[Patch]:
    source, unit = suspect.source, suspect.unit
    for row in (row for row in range(unit.body, unit.stop) if row not in unit.doc_lines):
        yield from (Patch.of(source, [Edit(row, row + 1, (line,))], "edit") for line, _ in _comparisons(source, row))


def compared_values(patch: Patch) -> list[object]:
    """The numbers that an edited line names. A product such as 6 * 60 counts as one."""
    texts = (
        re.findall(rf"(?m)^{word} *(?::[^=]+)?= *([\d_ *]+)$", source.text)
        for source, edit in patch.edits
        for word in words(edit.lines)
    )
    return [math.prod(map(int, text.split("*"))) for found in texts for text in found if "**" not in text]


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
