"""Edits within lines, at the positions that Python's parser gives."""

import ast
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple

from reflexi.agent.code.source import Edit, Source
from reflexi.agent.code.syntax import tree


class Point(NamedTuple):
    row: int
    column: int
    """In bytes of UTF-8."""

    def after(self, text: str) -> "Point":
        return Point(self.row, self.column + len(text.encode()))


class Span(NamedTuple):
    start: Point
    stop: Point

    @classmethod
    def of(cls, node: ast.expr | ast.stmt | ast.keyword | ast.alias) -> "Span":
        return cls(Point(node.lineno - 1, node.col_offset), Point((node.end_lineno or 0) - 1, node.end_col_offset or 0))

    def holds(self, point: Point) -> bool:
        return self.start <= point < self.stop


@lru_cache(maxsize=1024)
def nodes(source: Source) -> list[ast.AST]:
    """The module first, and each node before those inside it. Empty if the file does not parse."""
    return list(ast.walk(module)) if (module := tree("\n".join(source.lines))) else []


def occurrences(source: Source, word: str) -> Iterator[Point]:
    pattern = re.compile(rf"(?<!\w){re.escape(word)}(?!\w)")
    for row, line in enumerate(source.lines):
        for match in pattern.finditer(line) if word in line else ():
            yield Point(row, len(line[: match.start()].encode()))


def text_at(source: Source, span: Span) -> str:
    rows = [line.encode() for line in source.lines[span.start.row : span.stop.row + 1]]
    rows[-1] = rows[-1][: span.stop.column]
    return b"\n".join(rows)[span.start.column :].decode()


def spliced(source: Source, changes: Iterable[tuple[Span, str]]) -> Source:
    """With each span replaced by its text. They must not overlap."""
    for (start, stop), text in sorted(set(changes), reverse=True):
        head, tail = source.lines[start.row].encode()[: start.column], source.lines[stop.row].encode()[stop.column :]
        lines = (head.decode() + text + tail.decode()).split("\n")
        source = source.edited(Edit(start.row, stop.row + 1, tuple(lines)))
    return source
