"""Adds the imports that code lacks, where its file would have them."""

import ast
import re
import sys
from collections.abc import Iterable, Iterator
from importlib import import_module

from reflexi.agent.code.lines import indent, statement_end
from reflexi.agent.code.names import import_rows, imports_of, undefined
from reflexi.agent.code.source import Edit, Source
from reflexi.agent.code.spans import Span, nodes, spliced

COMMON_MODULES = ["collections", "dataclasses", "pathlib", "functools", "itertools", "datetime", "math", "enum"]
COMMON_MODULES += ["collections.abc", "typing", "contextlib", "copy", "decimal", "fractions", "heapq", "io", "abc"]


def _standard_imports(source: Source, name: str) -> Iterator[str]:
    if name in sys.stdlib_module_names and any(f"{name}." in line for line in source.lines):
        yield f"import {name}"
    for common in map(import_module, COMMON_MODULES):
        if name in getattr(common, "__all__", dir(common)):
            yield f"from {common.__name__} import {name}"


def import_lines(source: Source, name: str, others: Iterable[Source]) -> Iterator[str]:
    """As `others` import it, or from the standard library."""
    for other in others:
        for line in imports_of(other, {name}) if any(name in line for line in other.lines) else ():
            module = re.match(r"from \S+ |", line.removeprefix("lazy "))
            if part := re.search(rf"(?:import|,) +((?:[\w.]+ as )?{name}(?:\.[\w.]+)?) *(?:,|#|$)", line):
                yield f"{module[0] if module else ''}import {part[1]}"
    yield from _standard_imports(source, name)


def _order(line: str) -> tuple[bool, str]:
    return line.startswith("from "), line


def placed(source: Source, line: str) -> Edit:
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
    return Edit(at, at, (line, "", *[""] * bool(re.match(r"def |class |async |@", "".join(lines[at : at + 1])))))


def from_import(source: Source, module: str) -> ast.ImportFrom | None:
    """The top-level statement that takes names from a module."""
    found = (node for node in nodes(source) if isinstance(node, ast.ImportFrom) and not node.col_offset)
    return next((n for n in found if "." * n.level + (n.module or "") == module and n.names[0].name != "*"), None)


def joined(source: Source, module: str, name: str) -> Source:
    """With a name imported, by the statement that the module has already if there is one."""
    if not (node := from_import(source, module)):
        return source.edited(placed(source, f"from {module} import {name}"))
    if name in map(ast.unparse, node.names):
        return source
    later = next((alias for alias in node.names if alias.name > name), None)
    first, end = Span.of(later or node.names[-1])
    gap = f",\n{indent(source.lines[first.row])}" if first.row >= node.lineno else ", "
    return spliced(source, [(Span(first, first), name + gap) if later else (Span(end, end), gap + name)])


def without(source: Source, node: ast.Import | ast.ImportFrom, alias: ast.alias) -> Source:
    if len(node.names) == 1:
        stop = node.end_lineno or 0
        return (
            spliced(source, [(Span.of(node), "pass")])
            if node.col_offset
            else source.edited(Edit(node.lineno - 1, stop, ()))
        )
    at, spans = node.names.index(alias), [*map(Span.of, node.names)]
    cut = Span(spans[at].start, spans[at + 1].start) if spans[at + 1 :] else Span(spans[at - 1].stop, spans[at].stop)
    return spliced(source, [(cut, "")])


def with_imports(source: Source) -> Source:
    """A draft, with the imports from the standard library that it forgot."""
    for name in undefined(source):
        if line := next(_standard_imports(source, name), None):
            source = source.edited(placed(source, line))
    return source
