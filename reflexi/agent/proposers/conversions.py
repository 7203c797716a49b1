"""Where one plain call turns what a test got into what it wants, tries that call on each value on the way."""

import ast
import math
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

from reflexi.agent.code.focus import Focus, Version
from reflexi.agent.proposers.slips import BASE_COST, OPERAND
from reflexi.agent.testing.report import TestReport

CALLS: dict[str, Callable[[Any], object]] = {
    f"{{}}.{name}()": getattr(str, name) for name in ("upper", "lower", "title", "strip")
}
CALLS |= {f"{kind.__name__}({{}})": kind for kind in (abs, round, int, str, sorted, list, tuple, set)}
CALLS |= {"round({}, 1)": lambda value: round(value, 1), "round({}, 2)": lambda value: round(value, 2)}
CALLS |= {"sorted({}, reverse=True)": lambda value: sorted(value, reverse=True)}
VALUE = re.compile(rf"(?<![\w.'\"])(?=[a-zA-Z_]){OPERAND}(?= *(?:[,)\]}}]|$))|(?:(?<=return )|(?<= = )).+")


def _explains(call: Callable[[Any], object], got: object, wanted: object) -> bool:
    """Of two collections, it is enough that it does for the items that differ."""
    with suppress(TypeError, ValueError, OverflowError):
        if repr(call(got)) == repr(wanted):
            return True
    if isinstance(got, dict) and isinstance(wanted, dict):
        got, wanted = [*got.items()], [*wanted.items()]
    if not (isinstance(got, list | tuple) and isinstance(wanted, list | tuple) and len(got) == len(wanted)):
        return False
    return got != wanted and all(a == b or _explains(call, a, b) for a, b in zip(got, wanted, strict=True))


def _forms(report: TestReport) -> Iterator[str]:
    for failure in (result.failure for result in report.failing[:3] if result.failure and result.failure.actual):
        with suppress(ValueError, SyntaxError):
            got, wanted = ast.literal_eval(failure.actual), ast.literal_eval(failure.expected)
            yield from (form for form, call in CALLS.items() if _explains(call, got, wanted))


def converted(focus: Focus, suspicion: Callable[[int], float], report: TestReport) -> Iterator[Version]:
    lines = focus.lines
    for form in dict.fromkeys(_forms(report)):
        for at, row in ((at, row) for at, row in enumerate(focus.rows) if row >= focus.unit.body):
            starts = (VALUE.match(lines[at], word.start()) for word in re.finditer(r"\b\w", lines[at]))
            for match in filter(None, starts):
                line = lines[at][: match.start()] + form.format(match[0]) + lines[at][match.end() :]
                yield BASE_COST + 1 - math.log(suspicion(row)), (*lines[:at], line, *lines[at + 1 :])
