"""Points imports at the file to which a definition has gone."""

import ast
import posixpath
import re
from collections.abc import Iterator
from pathlib import PurePosixPath

from reflexi.agent.code import importing
from reflexi.agent.code.names import undefined
from reflexi.agent.code.source import Source
from reflexi.agent.code.spans import Span, nodes, spliced, text_at
from reflexi.agent.following.draft import Draft
from reflexi.agent.following.refactorings import Refactoring


def _module(path: str) -> str:
    return path.removesuffix(".py").removesuffix("/__init__")


def _dotted(node: ast.ImportFrom, name: str = "") -> str:
    return "." * node.level + ".".join(filter(None, [node.module, name]))


class Moving:
    def __init__(self, draft: Draft, move: Refactoring) -> None:
        self._draft, self._name = draft, move.old.name
        self._old, self._new = _module(move.old.source.path), _module(move.new.source.path)

    def _is_old(self, source: Source, dotted: str) -> bool:
        level, rest = len(dotted) - len(dotted.lstrip(".")), dotted.lstrip(".").replace(".", "/")
        if level:
            return posixpath.normpath(posixpath.join(source.path, *[".."] * level, rest)) == self._old
        # What lies inside a package is never imported without the package's name.
        base = self._old.removesuffix(rest)
        return f"/{self._old}".endswith(f"/{rest}") and f"{base}__init__.py" not in self._draft.files

    def _spelled(self, source: Source, like: str) -> str:
        """The new module's name, in the manner of the old one's."""
        if like.startswith("."):
            parts = posixpath.relpath(f"/{self._new}", f"/{posixpath.dirname(source.path)}").split("/")
            return "." * (1 + parts.count("..")) + ".".join(part for part in parts if part.strip("."))
        return self._new.removeprefix(self._old.removesuffix(like.replace(".", "/"))).replace("/", ".")

    def _usual(self, source: Source) -> str:
        """How this file, or else the project, would name the old module."""
        if any(isinstance(node, ast.ImportFrom) and node.level for node in nodes(source)):
            return "."
        parts = PurePosixPath(self._old).parts
        names = [name for at in range(len(parts)) if self._is_old(source, name := ".".join(parts[at:]))]
        used = (name for name in names if self._draft.mentioning(f"from {name.partition('.')[0]}"))
        return next(used, names[-1] if names else ".")

    def _with_import(self, source: Source, line: str) -> Source:
        needless = _module(source.path) == self._new or line in source.lines
        return source if needless else source.edited(importing.placed(source, line))

    def _imports(self, source: Source) -> Iterator[tuple[ast.ImportFrom, ast.alias]]:
        for node in nodes(source):
            if isinstance(node, ast.ImportFrom) and self._is_old(source, _dotted(node)):
                yield from ((node, alias) for alias in node.names)

    def _redirected(self, source: Source, node: ast.ImportFrom, alias: ast.alias) -> Source:
        new, wanted = self._spelled(source, _dotted(node)), text_at(source, Span.of(alias))
        if _module(source.path) == self._new:
            return importing.without(source, node, alias)
        if not node.col_offset and len(node.names) > 1:
            return importing.joined(importing.without(source, node, alias), new, wanted)
        if len(node.names) > 1:
            rest = ", ".join(text_at(source, Span.of(other)) for other in node.names if other is not alias)
            margin = source.lines[node.lineno - 1][: node.col_offset]
            return spliced(
                source, [(Span.of(node), f"from {_dotted(node)} import {rest}\n{margin}from {new} import {wanted}")]
            )
        if not node.col_offset and importing.from_import(source, new):
            return importing.joined(importing.without(source, node, alias), new, wanted)
        return spliced(
            source, [(Span.of(node), re.sub(r"from +\S+", f"from {new}", text_at(source, Span.of(node)), count=1))]
        )

    def _qualifiers(self, source: Source) -> Iterator[tuple[str, str, ast.Import | ast.ImportFrom, ast.alias]]:
        """Each name by which a file knows the old module, with its dotted name and its import."""
        for node in (node for node in nodes(source) if isinstance(node, ast.Import | ast.ImportFrom)):
            for alias in node.names:
                dotted = _dotted(node, alias.name) if isinstance(node, ast.ImportFrom) else alias.name
                if self._is_old(source, dotted):
                    yield alias.asname or alias.name, dotted, node, alias

    def _requalified(self, source: Source) -> Source:
        for known, dotted, node, _ in list(self._qualifiers(source)):
            stale = [
                n for n in nodes(source) if isinstance(n, ast.Attribute) and ast.unparse(n) == f"{known}.{self._name}"
            ]
            new = self._spelled(source, dotted)
            package, name = new[: new.rfind(".") + 1], new.rpartition(".")[2]
            whole = isinstance(node, ast.Import) or not package
            line = f"import {new}" if whole else f"from {package[:-1] if package.strip('.') else package} import {name}"
            prefix = "" if _module(source.path) == self._new else f"{new if whole else name}."
            if stale:
                source = self._with_import(spliced(source, [(Span.of(n), prefix + self._name) for n in stale]), line)
                if not any(isinstance(n, ast.Name | ast.Attribute) and ast.unparse(n) == known for n in nodes(source)):
                    source = next(importing.without(source, *q[2:]) for q in self._qualifiers(source) if q[0] == known)
        return source

    def followed(self, source: Source) -> Source:
        for _ in list(self._imports(source)):  # Each edit moves the others, so they are looked for again.
            for stale in [pair for pair in self._imports(source) if pair[1].name == self._name][:1]:
                source = self._redirected(source, *stale)
        starred = any(alias.name == "*" for _, alias in self._imports(source))
        had_it = starred or (_module(source.path) == self._old and self._name in undefined(source))
        names = {node.id for node in nodes(source) if isinstance(node, ast.Name)}
        imported = {node.asname or node.name for node in nodes(source) if isinstance(node, ast.alias)}
        if had_it and self._name in names - imported and _module(source.path) != self._new:
            source = importing.joined(source, self._spelled(source, self._usual(source)), self._name)
        return self._requalified(source)


def follow(draft: Draft, move: Refactoring) -> None:
    """Under its old name, which a rename then changes."""
    for source in draft.mentioning(move.old.name):
        draft.files[source.path] = Moving(draft, move).followed(source)
