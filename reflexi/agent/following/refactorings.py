"""Tells, from two versions of some Python files, which definitions were renamed, moved or given a new signature."""

import ast
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from difflib import SequenceMatcher
from functools import cached_property, lru_cache
from pathlib import PurePosixPath
from typing import TypeGuard

from reflexi.agent.code.functions import Function
from reflexi.agent.code.lines import LEXEME
from reflexi.agent.code.source import Source
from reflexi.agent.code.spans import Point, Span, nodes, occurrences
from reflexi.agent.following.signatures import Signature, signature_of

ALIKE, ENOUGH = 0.75, 16  # A body of fewer lexemes than the second must be the same, since short ones all look alike.


@dataclass(frozen=True)
class Definition:
    source: Source
    names: tuple[str, ...]
    """The classes around it, then its own name. A module has none."""
    node: ast.stmt | ast.Module

    @property
    def name(self) -> str:
        return self.names[-1] if self.names else PurePosixPath(self.source.path).stem

    @property
    def title(self) -> str:
        return ".".join(self.names) or self.name

    @property
    def point(self) -> Point:
        """Of its name."""
        if isinstance(self.node, ast.Module):
            return Point(0, 0)
        return next(filter(Span.of(self.node).holds, occurrences(self.source, self.name)))

    @cached_property
    def signature(self) -> Signature | None:
        return signature_of(self.node, in_class=len(self.names) > 1)

    @cached_property
    def body(self) -> list[str]:
        """Its lexemes, without the docstring."""
        node = self.node
        if isinstance(node, ast.Assign | ast.AnnAssign):
            return LEXEME.findall(ast.unparse(node.value or getattr(node, "annotation", node)))
        assert isinstance(node, Function | ast.ClassDef | ast.Module)
        return LEXEME.findall("\n".join(map(ast.unparse, node.body[ast.get_docstring(node) is not None :])))


@dataclass(frozen=True)
class Refactoring:
    old: Definition
    new: Definition
    carried: bool = False
    """Whether it went along with a file that was renamed."""

    @property
    def renames(self) -> bool:
        return self.old.name != self.new.name

    @property
    def moves(self) -> bool:
        """A module that became a package, or went under src, is imported as before."""
        old, new = (re.sub(r"(^|(?<=/))src/|(/__init__)?\.py$", "", side.source.path) for side in (self.old, self.new))
        return len(self.old.names) == 1 and old != new and not self.carried

    @property
    def changes_calls(self) -> bool:
        old, new = self.old.signature, self.new.signature
        if not (old and new) or new.takes_calls_of(old):
            return False
        # Two parameters may have changed names, and not places.
        swapped = dict(zip(old.names, new.names, strict=True)) if sorted(old.names) == sorted(new.names) else {}
        return self.old.body == self.new.body or [swapped.get(word, word) for word in self.old.body] != self.new.body

    def __str__(self) -> str:
        what = [f"was renamed to `{self.new.name}`"] * self.renames + [f"moved to {self.new.source.path}"] * self.moves
        return f"`{self.old.title}` {' and '.join(what + ['has a new signature'] * self.changes_calls)}"


def _assigned(node: ast.AST) -> list[ast.expr]:
    return node.targets if isinstance(node, ast.Assign) else [node.target] if isinstance(node, ast.AnnAssign) else []


def within(source: Source, scope: ast.AST, classes: tuple[str, ...]) -> Iterator[Definition]:
    for node in ast.iter_child_nodes(scope):
        if isinstance(node, Function | ast.ClassDef):
            yield Definition(source, (*classes, node.name), node)
        if isinstance(node, Function):
            for inner in (n for n in ast.walk(node) if isinstance(n, ast.stmt) and node.name == "__init__"):
                own = (t for t in _assigned(inner) if isinstance(t, ast.Attribute) and ast.unparse(t.value) == "self")
                yield from (Definition(source, (*classes, target.attr), inner) for target in own)
        elif isinstance(node, ast.stmt | ast.ExceptHandler):
            names = (target.id for target in _assigned(node) if isinstance(target, ast.Name))
            yield from (Definition(source, (*classes, name), node) for name in names if isinstance(node, ast.stmt))
            yield from within(source, node, (*classes, node.name) if isinstance(node, ast.ClassDef) else classes)


@lru_cache(maxsize=256)
def definitions(source: Source) -> dict[tuple[str, ...], Definition]:
    """Its functions, classes, constants and attributes. Of several with one name, the last."""
    return {found.names: found for module in nodes(source)[:1] for found in within(source, module, ())}


def _imported(source: Source) -> set[tuple[str, ...]]:
    return {(node.asname or node.name,) for node in nodes(source) if isinstance(node, ast.alias)}


def _likeness(old: Definition, new: Definition, unsettled: set[str]) -> float:
    """`unsettled` are the names that came or went, which may be the same things."""
    if type(old.node) is not type(new.node) and not (old.signature and new.signature):
        return 0
    own = unsettled | {p.name for side in (old, new) if side.signature for p in side.signature.parameters}
    was, now = (["_" if word in own else word for word in side.body] for side in (old, new))
    ratio = 1 if was == now else SequenceMatcher(None, was, now).ratio()
    return ratio * (ratio == 1 or old.name == new.name or (ratio >= ALIKE and len(was) >= ENOUGH))


def _paired(gone: Sequence[Definition], come: Sequence[Definition], unsettled: set[str]) -> Iterator[Refactoring]:
    """The most alike first. Among equals, they pair in the order of the file."""
    scored = [(_likeness(old, new, unsettled), old.name == new.name, old, new) for old in gone for new in come]
    taken = set[Definition]()
    for likeness, _, old, new in sorted(scored, key=lambda entry: (-entry[1], -entry[0])):
        # A constant's value says too little to follow it to another file under another name.
        near = old.source.path == new.source.path or old.name == new.name or old.signature or not old.names
        special = old.name != new.name and (old.name.endswith("__") or not new.name.isidentifier())
        if likeness > 0.5 and near and not special and not taken & {old, new}:
            taken |= {old, new}
            yield Refactoring(old, new)


def _renamed_modules(before: Mapping[str, Source], after: Mapping[str, Source]) -> Iterator[Refactoring]:
    """Within a folder. A file that went to another one counts as a move of all that it defines."""
    gone, come = (
        [Definition(s, (), m) for path, s in side.items() if path not in other for m in nodes(s)[:1] if _is_module(m)]
        for side, other in ((before, after), (after, before))
    )
    for folder in {PurePosixPath(module.source.path).parent for module in gone}:
        old, new = ([m for m in side if PurePosixPath(m.source.path).parent == folder] for side in (gone, come))
        yield from _paired(old, new, set())


def _is_module(node: ast.AST) -> TypeGuard[ast.Module]:
    return isinstance(node, ast.Module) and bool(node.body)


def refactorings(before: Mapping[str, Source], after: Mapping[str, Source]) -> list[Refactoring]:
    """Each side holds the changed files that exist on it."""
    unparsed = {path for path, source in after.items() if not nodes(source)}
    found = list(_renamed_modules(before, after))
    successors = {path: after.get(path) for path in before.keys() - unparsed}
    successors |= {module.old.source.path: module.new.source for module in found}
    old = {
        (successors[p] or before[p], key): d for p in sorted(successors) for key, d in definitions(before[p]).items()
    }
    new = {(source, key): d for source in after.values() for key, d in definitions(source).items()}
    gone = [d for (s, key), d in old.items() if (s, key) not in new and (s is d.source or key not in _imported(s))]
    come = [d for key, d in new.items() if key not in old]
    unsettled = {d.name for d in gone + come}
    pairs = [Refactoring(d, new[key]) for key, d in old.items() if key in new and len(d.names) == 1]
    pairs += _paired([d for d in gone if len(d.names) == 1], [d for d in come if len(d.names) == 1], unsettled)
    renamed = {(module.old.source, module.new.source) for module in found}
    pairs = [replace(pair, carried=(pair.old.source, pair.new.source) in renamed) for pair in pairs]
    for pair in pairs:  # This grows, by the members of each class.
        was, now = (
            {key[-1]: d for key, d in definitions(side.source).items() if key[:-1] == side.names}
            for side in (pair.old, pair.new)
        )
        pairs += [Refactoring(was[name], now[name]) for name in was if name in now]
        others = (key for source in after.values() for key in definitions(source) if key[:-1] != pair.new.names)
        inherited = {key[-1] for key in others if key[1:]} if getattr(pair.new.node, "bases", None) else set()
        pairs += _paired(
            [was[n] for n in was if n not in now and n not in inherited],
            [now[n] for n in now if n not in was],
            unsettled,
        )
    return found + [pair for pair in pairs if pair.renames or pair.changes_calls or pair.moves]
