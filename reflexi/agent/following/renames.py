"""Gives the uses of a module, function, class, constant or attribute its new name."""

import ast
import builtins
import re
from collections.abc import Iterator, Sequence

from reflexi.agent.code.source import Source
from reflexi.agent.code.spans import Point, Span, nodes, occurrences, spliced
from reflexi.agent.following.draft import Draft, attribute_at, functions_around, is_imported
from reflexi.agent.following.refactorings import Definition, Refactoring, definitions, within
from reflexi.agent.following.resolver import Resolver, resolving
from reflexi.agent.project.imports import module_name

BY_PATH = re.compile(r"(^|\.)(patch|setattr|delattr|import_module|import_string|importorskip)$")
BY_NAME = re.compile(r"(^|\.)(getattr|setattr|hasattr|delattr|object|spy)$")


def _as_before(draft: Draft, renames: Sequence[Refactoring]) -> dict[str, Source]:
    """Today's files, with each definition under its old name too or instead, so that its stale uses resolve."""
    files = dict(draft.files)
    for path in {rename.new.source.path for rename in renames}:
        own = [rename for rename in renames if rename.new.source.path == path]
        files |= {rename.old.source.path: files[path] for rename in own if not rename.old.names}
        named = ((draft.now(rename.new), rename.old.name) for rename in own if rename.old.names)
        files[path] = spliced(files[path], [(Span(new.point, new.point.after(new.name)), old) for new, old in named])
    return files


class Renaming:
    def __init__(self, draft: Draft, rename: Refactoring, resolver: Resolver) -> None:
        self._draft, self._resolver, self._old, self._new = draft, resolver, rename.old.name, rename.new.name
        self._defined = new = draft.now(rename.new) if rename.new.names else rename.old
        self._places = {(new.source.path, new.point.row)}
        self._owners = {*rename.old.names[-2:-1], *new.names[-2:-1]} or {module_name(rename.old.source.path)}
        """The modules or classes that have it, by name."""
        self._family = list(self._overrides())

    def _overrides(self) -> Iterator[Definition]:
        """A subclass's own version would silently stop being called."""
        defined = self._defined
        family = [definitions(defined.source)[defined.names[:-1]]] if len(defined.names) > 1 else []
        for parent in family:  # This grows.
            place = parent.source.path, parent.point.row
            for source in self._draft.mentioning(parent.name):
                classes = (Definition(source, (n.name,), n) for n in nodes(source) if isinstance(n, ast.ClassDef))
                for child in (d for d in classes if d not in family):
                    ends = (
                        Span.of(getattr(b, "value", b) if isinstance(b, ast.Subscript) else b).stop
                        for b in _bases(child)
                    )
                    if any(place in self._resolver.definitions(source.path, Point(r, c - 1)) for r, c in ends):
                        family.append(child)
                        yield from (d for d in within(source, child.node, child.names) if d.names[1:] == (self._old,))

    def _is_use(self, source: Source, point: Point) -> bool:
        if found := self._resolver.definitions(source.path, point):
            return not found.isdisjoint(self._places)
        node = attribute_at(source, point, self._old) if len(self._defined.names) > 1 else None
        if not node or is_imported(source, node.value):
            return False
        if not (sure := self._draft.means(source, node, self._defined, self._family)):
            self._draft.unsure.append(f"{source.path}:{point.row + 1}")
        return sure

    def _in_strings(self, source: Source) -> Iterator[Point]:
        """As in `__all__`, in `getattr`, or in the path that a mock is given."""
        owners, named = "|".join(map(re.escape, self._owners)), list[ast.expr]()
        dotted = (
            rf"[\w.]*\b({owners})[.:]{self._old}\b[\w.]*"
            if self._defined.names
            else rf"([\w.]+\.)?{self._old}[.:](?!py\b)\w[\w.]*"
        )
        for node in nodes(source):
            if isinstance(node, ast.Call) and node.args and isinstance(text := getattr(node.args[0], "value", 0), str):
                named += [node.args[0]] * bool(BY_PATH.search(ast.unparse(node.func)) and re.fullmatch(dotted, text))
            elif isinstance(node, ast.Call) and node.args[1:] and BY_NAME.search(ast.unparse(node.func)):
                ours = ast.unparse(node.args[0]).rpartition(".")[2].lower() in map(str.lower, self._owners)
                named += [node.args[1]] * (ours and getattr(node.args[1], "value", None) == self._old)
            elif isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) == "__all__":
                named += [node.value] * (len(self._defined.names) < 2 and module_name(source.path) in self._owners)
        return (p for p in occurrences(source, self._old) if any(Span.of(node).holds(p) for node in named))

    def _collides(self, source: Source, points: Sequence[Point]) -> bool:
        """Whether the new name already means something else where the old one stands alone."""
        bare = {Span.of(n).start for n in nodes(source) if isinstance(n, ast.Name) and n.id == self._old} & {*points}
        inside = (node for point in bare for function in functions_around(source, point) for node in ast.walk(function))
        shadowed = any(
            (isinstance(node, ast.arg) and node.arg == self._new)
            or (isinstance(node, ast.Name) and node.id == self._new and isinstance(node.ctx, ast.Store))
            for node in inside
        )
        imports = (n for n in nodes(source) if isinstance(n, ast.Import | ast.ImportFrom))
        origins = {
            getattr(n, "module", None) or "" for n in imports if self._new in (a.asname or a.name for a in n.names)
        }
        ours = {origin for origin in origins if origin.rpartition(".")[2] in self._owners or not self._defined.names}
        named = any(isinstance(node, ast.Name) and node.id == self._new for node in nodes(source))
        taken = (
            origins - ours
            or (self._new,) in definitions(source)
            or (named and not ours and self._new in vars(builtins))
        )
        return shadowed or bool(bare and taken and source.path != self._defined.source.path)

    def _changes(self, source: Source, points: Sequence[Point]) -> list[tuple[Span, str]]:
        spans = [Span(point, point.after(self._old)) for point in points]
        if not self._collides(source, points):
            return [(span, self._new) for span in spans]
        imports = {Span.of(node) for node in nodes(source) if isinstance(node, ast.alias)} & {*spans}
        if not imports:
            self._draft.left.append(f"{source.path}:{points[0].row + 1} has another `{self._new}` already")
        return [(span, f"{self._new} as {self._old}") for span in imports]

    def changes(self) -> dict[str, list[tuple[Span, str]]]:
        overrides, sources = self._family, self._draft.mentioning(self._old)
        self._places |= {(override.source.path, override.point.row) for override in overrides}
        uses = {source: {p for p in occurrences(source, self._old) if self._is_use(source, p)} for source in sources}
        for override in overrides:
            uses[override.source].add(override.point)
        self._owners |= {module_name(source.path) for source in sources if uses[source]}
        return {s.path: self._changes(s, sorted({*uses[s], *self._in_strings(s)})) for s in sources}


def _bases(definition: Definition) -> list[ast.expr]:
    return definition.node.bases if isinstance(definition.node, ast.ClassDef) else []


def follow(draft: Draft, renames: Sequence[Refactoring]) -> None:
    if not (renames := [rename for rename in renames if draft.mentioning(rename.old.name)]):
        return
    with resolving(_as_before(draft, renames), (rename.new.source.path for rename in renames), draft.clock) as resolver:
        found = [Renaming(draft, rename, resolver).changes() for rename in renames]
    for path in {path for changes in found for path in changes}:
        draft.files[path] = spliced(
            draft.files[path], [change for changes in found for change in changes.get(path, ())]
        )
