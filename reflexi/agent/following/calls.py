"""Rewrites the calls to a function or a class for its new signature."""

import ast
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from functools import cached_property, partial

from reflexi.agent.code.awaiting import awaiting, callee, parent_of
from reflexi.agent.code.source import Source
from reflexi.agent.code.spans import Point, Span, nodes, spliced, text_at
from reflexi.agent.code.syntax import tree
from reflexi.agent.following.draft import Draft, arguments_of, functions_around, is_imported, locals_at
from reflexi.agent.following.refactorings import Refactoring, definitions
from reflexi.agent.following.resolver import Resolver, resolving
from reflexi.agent.following.signatures import Parameter, Signature, rewritten, unpacks
from reflexi.agent.project.project import TEST_FILE

AWAITING = {"run", "run_until_complete", "gather", "create_task", "ensure_future", "wait_for"}


def _calls(source: Source) -> list[ast.Call]:
    """In the order of their opening brackets."""
    return sorted((n for n in nodes(source) if isinstance(n, ast.Call)), key=lambda call: Span.of(call.func).stop)


class Callers:
    def __init__(self, draft: Draft, change: Refactoring, resolver: Resolver) -> None:
        assert change.old.signature and change.new.signature
        self._draft, self._change, self._resolver, self._defined = draft, change, resolver, draft.now(change.new)
        self._old, self._new = change.old.signature, change.new.signature
        self._calls = {source: list(self._calls_in(source)) for source in draft.mentioning(self._defined.name)}

    def _calls_in(self, source: Source) -> Iterator[ast.Call]:
        defined = self._defined
        names = {
            defined.name,
            *(n.asname for n in nodes(source) if isinstance(n, ast.alias) and n.name == defined.name),
        }
        own = filter(None, [defined, definitions(defined.source).get((*defined.names, "__init__"))])
        places = {(defined.source.path, definition.point.row) for definition in own}
        for call in (call for call in _calls(source) if callee(call) in names):
            row, column = Span.of(call.func).stop
            found = self._resolver.definitions(source.path, Point(row, column - 1))
            if (found & places and (defined.name != "__init__" or isinstance(call.func, ast.Attribute))) or (
                not found and self._is_guessed(source, call.func)
            ):
                yield call

    def _is_guessed(self, source: Source, node: ast.expr) -> bool:
        member = len(self._defined.names) > 1 and isinstance(node, ast.Attribute) and node
        return bool(
            member and not is_imported(source, member.value) and self._draft.means(source, member, self._defined)
        )

    def _signatures(self, call: ast.Call) -> tuple[Signature, Signature]:
        """Called on its class, a method is given its object too."""
        through_class = ast.unparse(call.func).split(".")[-2:-1] == [*self._defined.names[-2:-1]] != []
        plain = not {"classmethod", "staticmethod"} & {
            *map(ast.unparse, getattr(self._defined.node, "decorator_list", ()))
        }
        first = (Parameter("self", None),) * (through_class and plain)
        old, new = (side._replace(parameters=first + side.parameters) for side in (self._old, self._new))
        return old, new

    def _is_stale(self, source: Source, call: ast.Call) -> bool:
        """A call that fits the new signature is up to date if the user has written it."""
        old, new = self._signatures(call)
        if unpacks(call) or new.bind(call) is None:
            return unpacks(call) or old.bind(call) is not None
        return old.bind(call) is not None and (source.path, arguments_of(call)) not in self._draft.written

    @cached_property
    def _examples(self) -> list[tuple[Source, dict[str, ast.expr | ast.keyword]]]:
        """The calls that the user has updated already."""
        done = ((s, call) for s, calls in self._calls.items() for call in calls if not self._is_stale(s, call))
        return [(source, self._signatures(call)[1].bind(call) or {}) for source, call in done]

    def _replaced(self, parameter: str) -> set[str]:
        """What the old body had where the new one has the parameter."""
        was, now = self._change.old.body, self._change.new.body
        steps = SequenceMatcher(None, was, now, autojunk=False).get_opcodes()
        return {"".join(was[a:b]) for kind, a, b, c, d in steps if kind == "replace" and now[c:d] == [parameter]}

    def _value(self, source: Source, call: ast.Call, parameter: str) -> str | None:
        """The caller's variable of that name, else what the user passes elsewhere, else what was used before."""
        visible = {*locals_at(source, Span.of(call).start)}
        if parameter in visible:
            return parameter
        visible |= {names[0] for names in definitions(source)}
        visible |= {node.asname or node.name for node in nodes(source) if isinstance(node, ast.alias)}
        tested = bool(TEST_FILE.search(source.path))
        given = (b[parameter] for s, b in self._examples if parameter in b and tested >= bool(TEST_FILE.search(s.path)))
        shown = {ast.unparse(node.value if isinstance(node, ast.keyword) else node) for node in given}
        successors = self._new.successors(self._old)
        default = {p.default for p in self._old.parameters if p.default and successors.get(p.name) == parameter}
        choices = [str(*values) for values in (default, self._replaced(parameter), shown) if len(values) == 1]
        for value in choices if tested else choices[::-1]:  # A test expects the old results.
            if (module := tree(value)) and {n.id for n in ast.walk(module) if isinstance(n, ast.Name)} <= visible:
                return value
        return None

    def _awaited(self, source: Source, call: ast.Call) -> list[tuple[Span, str]] | None:
        """A call that is an argument may be given to something that awaits it."""
        if self._new.awaited <= self._old.awaited or isinstance(parent := parent_of(source, call), ast.Await):
            return []
        if isinstance(parent, ast.Call) and callee(parent) in AWAITING:
            return []
        around = functions_around(source, Span.of(call).start)
        return awaiting(source, call) if around and isinstance(around[-1], ast.AsyncFunctionDef) else None

    def _changes(self, source: Source, call: ast.Call) -> list[tuple[Span, str]]:
        old, new = self._signatures(call)
        same = new._replace(awaited=False).takes_calls_of(old)
        arguments = None if same else rewritten(source, call, old, new, partial(self._value, source, call))
        if (awaits := self._awaited(source, call)) is not None and (same or arguments):
            return [*filter(None, [arguments]), *awaits]
        text = " ".join(text_at(source, Span.of(call)).split())[:80]
        (self._draft.unsure if unpacks(call) else self._draft.left).append(f"{source.path}:{call.lineno} `{text}`")
        return []

    def followed(self) -> Iterator[Source]:
        """The last call goes first, so that the file need be parsed again only for a call around an edited one."""
        for first, calls in self._calls.items():
            source, order, edited = first, _calls(first), Point(len(first.lines), 0)
            for stale in reversed([call for call in calls if self._is_stale(first, call)]):
                seen = first if Span.of(stale).stop <= edited else source
                call = stale if seen is first else _calls(source)[order.index(stale)]
                source, edited = spliced(source, self._changes(seen, call)), min(edited, Span.of(stale).start)
            yield source


def follow(draft: Draft, changes: Sequence[Refactoring]) -> None:
    """Each change gets its own look at the files, since the one before it may have moved their lines."""
    for change in changes:
        with resolving(draft.files, [change.new.source.path], draft.clock) as resolver:
            draft.files |= {source.path: source for source in Callers(draft, change, resolver).followed()}
