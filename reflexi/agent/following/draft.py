"""The project's Python files while a change is carried through them."""

import ast
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from datetime import datetime
from io import TextIOWrapper
from pathlib import Path

from reflexi.agent.clock import Clock
from reflexi.agent.code.functions import Function
from reflexi.agent.code.source import Source
from reflexi.agent.code.spans import Point, Span, nodes
from reflexi.agent.following.refactorings import Definition, definitions

# An unknown object's attribute of one of these names is far likelier to be the standard library's.
COMMON = {name for kind in (str, list, dict, set, float, re.Match, Path, datetime, TextIOWrapper) for name in dir(kind)}


@dataclass
class Draft:
    files: dict[str, Source]
    written: Collection[tuple[str, str]]
    """The calls that the user has written or changed, each as its file and its arguments."""
    clock: Clock
    left: list[str] = field(default_factory=list)
    """Uses that are out of date, and that only the user can update."""
    unsure: list[str] = field(default_factory=list)
    """Places that may be uses."""

    def mentioning(self, word: str) -> list[Source]:
        return [source for source in self.files.values() if word in source.text]

    def now(self, definition: Definition) -> Definition:
        """Where earlier edits have put it."""
        return definitions(self.files[definition.source.path])[definition.names]

    def means(
        self, source: Source, node: ast.Attribute, member: Definition, family: Collection[Definition] = ()
    ) -> bool:
        """Whether an attribute of an object whose type is unknown is this member."""
        name, receiver, owner = node.attr, ast.unparse(node.value), member.names[:-1]
        if any(
            owner[-1].lower().endswith(w.lower().removesuffix("s")) for w in re.findall(r"[A-Za-z]{3,}", receiver)[-1:]
        ):
            return True
        others = (
            d for s in self.mentioning(name) for d in definitions(s).values() if d.name == name and d not in family
        )
        if name in COMMON or any((d.source.path, d.names[:-1]) != (member.source.path, owner) for d in others):
            return False
        around = (n for f in functions_around(source, Span.of(node).start)[-1:] for n in ast.walk(f))
        beside = {n.attr for n in around if isinstance(n, ast.Attribute) and ast.unparse(n.value) == receiver} - {name}
        members = {names[-1] for names in definitions(member.source) if names[:-1] == owner}
        return "_" in name.strip("_") or set() < beside <= members


def arguments_of(call: ast.Call) -> str:
    return ", ".join(map(ast.unparse, [*call.args, *call.keywords]))


def attribute_at(source: Source, point: Point, name: str) -> ast.Attribute | None:
    end = point.after(name)
    return next((n for n in nodes(source) if isinstance(n, ast.Attribute) and Span.of(n).stop == end), None)


def is_imported(source: Source, receiver: ast.expr) -> bool:
    """Whether an expression begins with a module or a name from one. Where that is unknown, it is a library's."""
    names = {(node.asname or node.name).partition(".")[0] for node in nodes(source) if isinstance(node, ast.alias)}
    return re.split(r"\W", ast.unparse(receiver))[0] in names


def functions_around(source: Source, point: Point) -> list[Function]:
    """The outermost first."""
    return [node for node in nodes(source) if isinstance(node, Function) and Span.of(node).holds(point)]


def locals_at(source: Source, point: Point) -> Iterator[str]:
    """What the functions around a point bind, up to its line."""
    for node in (inner for function in functions_around(source, point) for inner in ast.walk(function)):
        if isinstance(node, ast.arg):
            yield node.arg
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store) and node.lineno <= point.row:
            yield node.id
