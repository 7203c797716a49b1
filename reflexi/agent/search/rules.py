"""Candidates that need no model: deletions, which leave no token to fork on, and imports, which lie elsewhere."""

import math
import re
import sys
from collections.abc import Callable, Iterator
from importlib import import_module

from reflexi.agent.checks.survey import Survey
from reflexi.agent.code.focus import Focus
from reflexi.agent.code.lines import indent, statement_end
from reflexi.agent.code.names import import_rows, imports_of
from reflexi.agent.code.source import Edit, Source
from reflexi.agent.code.syntax import PYTHON
from reflexi.agent.search.guess import Guess

DELETION_COST = 5.0
COMMON_MODULES = ["collections", "dataclasses", "pathlib", "functools", "itertools", "datetime", "math", "enum"]
COMMON_MODULES += ["collections.abc", "typing", "contextlib", "copy", "decimal", "fractions", "heapq", "io", "abc"]


def deletions(focus: Focus, suspicion: Callable[[int], float]) -> Iterator[Guess]:
    lines = focus.lines
    for index, row in enumerate(focus.rows):
        if row in focus.window and row >= focus.unit.body:
            cost, stop = DELETION_COST - math.log(suspicion(row)), statement_end(lines, index)
            yield Guess(cost + 0.5 * (stop - index), (*lines[:index], *lines[stop:]), "rule")
            if stop > index + 1 and re.match(r"\s*if\b", lines[index]):  # Keep the block, lose the condition.
                block = lines[index + 1 : stop - (lines[stop - 1].strip() == "}")] or lines[index : index + 1]
                freed = [indent(lines[index]) + line.removeprefix(indent(block[0])) for line in block]
                yield Guess(cost + 1, (*lines[:index], *freed, *lines[stop:]), "rule")


def _import_lines(survey: Survey, source: Source, name: str) -> Iterator[str]:
    """As the project imports it elsewhere, or from the standard library."""
    others = [path for path in survey.imported or survey.scope.project.files[:200] if path.endswith(".py")]
    for other in filter(None, map(survey.source, others)):
        for line in imports_of(other, {name}) if any(name in line for line in other.lines) else ():
            module = re.match(r"from \S+ |", line)
            if part := re.search(rf"(?:import|,) +((?:[\w.]+ as )?{name}(?:\.[\w.]+)?) *(?:,|#|$)", line):
                yield f"{module[0] if module else ''}import {part[1]}"
    attribute_access = any(f"{name}." in line for line in source.lines)
    if name in sys.stdlib_module_names and attribute_access:
        yield f"import {name}"
    for module_name in COMMON_MODULES:
        module_ = import_module(module_name)
        if name in getattr(module_, "__all__", dir(module_)):
            yield f"from {module_name} import {name}"


def missing_imports(survey: Survey, source: Source) -> Iterator[tuple[Edit, ...]]:
    if source.language is not PYTHON:
        return
    messages = "\n".join(result.failure.message for result in survey.failing if result.failure)
    for name in dict.fromkeys(re.findall(r"NameError: name '(\w+)' is not defined", messages)):
        rows, code = import_rows(source), [row for row, line in enumerate(source.lines) if line.strip()[:1] not in "#"]
        row = code[0] if code else 0
        if not rows and re.match(r"[ru]?['\"]", source.lines[row]):  # Below the module's docstring.
            quote = re.match(r"[ru]?('''|\"\"\"|.)", source.lines[row])
            text = "\n".join(source.lines[row:])
            row += 1 + text.count("\n", 0, text.find(quote[1], quote.end())) if quote else 0
        for line in dict.fromkeys(_import_lines(survey, source, name)):
            if rows:
                later = [
                    r for r in rows if "__future__" not in source.lines[r] and _order(source.lines[r]) > _order(line)
                ]
                at = (
                    later[0] if later and later[0] <= _first_block_end(source, rows) else _first_block_end(source, rows)
                )
                yield (Edit(at, at, (line,)),)
            else:
                below_docstring = row != (code[0] if code else 0)
                gap = (
                    ("", "")
                    if re.match(r"def |class |@|async ", source.lines[row])
                    else ("",) * bool(source.lines[row])
                )
                yield (Edit(row, row, ("",) * below_docstring + (line, *gap)),)


def _order(line: str) -> tuple[bool, str]:
    return line.startswith("from "), line


def _first_block_end(source: Source, rows: list[int]) -> int:
    stop = statement_end(source.lines, rows[0])
    while stop in rows:
        stop = statement_end(source.lines, stop)
    return stop
