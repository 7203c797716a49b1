"""Candidates that need no model: deletions, which leave no token to fork on, and imports, which lie elsewhere."""

import math
import re
import sys
from collections.abc import Callable, Iterator
from importlib import import_module

from reflexi.agent.code.focus import Focus
from reflexi.agent.code.lines import indent, statement_end
from reflexi.agent.code.names import import_rows, imports_of
from reflexi.agent.code.source import Edit, Source
from reflexi.agent.code.syntax import PYTHON
from reflexi.agent.search.guess import Guess
from reflexi.agent.testing.report import TestReport
from reflexi.agent.testing.static import undefined_names

DELETION_COST = 5.0
COMMON_MODULES = ["collections", "dataclasses", "pathlib", "functools", "itertools", "datetime", "math", "enum"]
COMMON_MODULES += ["collections.abc", "typing", "contextlib", "copy", "decimal", "fractions", "heapq", "io", "abc"]


def deletions(focus: Focus, suspicion: Callable[[int], float]) -> Iterator[Guess]:
    lines = focus.lines
    for index, row in enumerate(focus.rows):
        if row in focus.window and row >= focus.unit.body:
            cost, stop = DELETION_COST - math.log(suspicion(row)), statement_end(lines, index)
            yield Guess(cost + 0.5 * (stop - index), (*lines[:index], *lines[stop:]), "deletion")
            if stop > index + 1 and re.match(r"\s*if\b", lines[index]):  # Keep the block, lose the condition.
                block = lines[index + 1 : stop - (lines[stop - 1].strip() == "}")] or lines[index : index + 1]
                freed = [indent(lines[index]) + line.removeprefix(indent(block[0])) for line in block]
                yield Guess(cost + 1, (*lines[:index], *freed, *lines[stop:]), "deletion")


def _import_lines(report: TestReport, source: Source, name: str) -> Iterator[str]:
    """As the project imports it elsewhere, or from the standard library."""
    others = [path for path in report.imported or report.scope.project.files[:200] if path.endswith(".py")]
    for other in filter(None, map(report.source, others)):
        for line in imports_of(other, {name}) if any(name in line for line in other.lines) else ():
            module = re.match(r"from \S+ |", line)
            if part := re.search(rf"(?:import|,) +((?:[\w.]+ as )?{name}(?:\.[\w.]+)?) *(?:,|#|$)", line):
                yield f"{module[0] if module else ''}import {part[1]}"
    yield from _standard_imports(source, name)


def _standard_imports(source: Source, name: str) -> Iterator[str]:
    if name in sys.stdlib_module_names and any(f"{name}." in line for line in source.lines):
        yield f"import {name}"
    for common in map(import_module, COMMON_MODULES):
        if name in getattr(common, "__all__", dir(common)):
            yield f"from {common.__name__} import {name}"


def _order(line: str) -> tuple[bool, str]:
    return line.startswith("from "), line


def _placed(source: Source, line: str) -> Edit:
    """In order within the file's first block of imports, else below its opening comments and docstring."""
    lines = source.lines
    rows = import_rows(source)
    if ordinary := [row for row in rows if "__future__" not in lines[row]]:
        at = ordinary[0]
        while at in rows and _order(lines[at]) < _order(line):
            at = statement_end(lines, at)
        return Edit(at, at, (line,))
    if rows:
        at = statement_end(lines, rows[-1])
        return Edit(at, at, ("", line))
    at = next((row for row, text in enumerate(lines) if text.strip() and not text.startswith("#")), 0)
    if docstring := re.match(r"""(?s)[ru]?("{3}|'{3}).*?\1""", "\n".join(lines[at:])):
        at += docstring[0].count("\n") + 1
        return Edit(at, at, ("", line))
    return Edit(at, at, (line, "", *[""] * bool(re.match(r"def |class |async |@", lines[at]))))


def missing_imports(report: TestReport, source: Source) -> Iterator[tuple[Edit, ...]]:
    for name in report.undefined if source.language is PYTHON else ():
        yield from ((_placed(source, line),) for line in dict.fromkeys(_import_lines(report, source, name)))


def with_imports(source: Source) -> Source:
    """A draft, with the imports from the standard library that it forgot."""
    for fault in undefined_names(source):
        if line := next(_standard_imports(source, fault.id.rpartition(" ")[2]), None):
            source = source.edited(_placed(source, line))
    return source
