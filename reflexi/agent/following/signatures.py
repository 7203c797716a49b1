"""What a function or a class takes, and how a call to its old signature is written for its new one."""

import ast
import re
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise, zip_longest
from typing import NamedTuple

from reflexi.agent.code.functions import Function
from reflexi.agent.code.source import Source
from reflexi.agent.code.spans import Point, Span, text_at

HARMLESS = re.compile(
    r"(\w+\.)?((static|class|abstract)method|override|final|(lru_)?cache|(async)?contextmanager)(\(.*\))?"
)
FIELDED = re.compile(r"dataclass|NamedTuple|BaseModel|\b(define|frozen)\b")


class Parameter(NamedTuple):
    name: str
    default: str | None
    by_position: bool = True
    by_keyword: bool = True


class Signature(NamedTuple):
    parameters: tuple[Parameter, ...]
    """Without `self`."""
    open: tuple[bool, bool] = (False, False)
    """Whether it takes any further arguments by position, and by keyword."""
    awaited: bool = False

    @property
    def names(self) -> list[str]:
        return [parameter.name for parameter in self.parameters]

    def takes_calls_of(self, old: "Signature") -> bool:
        """Whether every call that was right before still means the same."""
        now = {parameter.name: parameter for parameter in self.parameters}
        kept = all(
            (new := now.get(was.name))
            and (was.default is None or new.default is not None)
            and was.by_keyword <= new.by_keyword
            and (not was.by_position or (new.by_position and self.names.index(was.name) == at))
            for at, was in enumerate(old.parameters)
        )
        optional = all(p.default is not None for p in self.parameters if p.name not in old.names)
        return kept and optional and self.awaited <= old.awaited

    def successors(self, old: "Signature") -> dict[str, str]:
        """Each old parameter's name now. One that went is taken to be one that came in its place, with its default."""
        gone = [name for name in old.names if name not in self.names]
        come = [name for name in self.names if name not in old.names]
        swapped = ((a, b) for a, b in zip(old.names, self.names, strict=False) if a in gone and b in come)
        renamed = zip(gone, come, strict=True) if len(gone) == len(come) else swapped
        defaults = {p.name: p.default for p in (*old.parameters, *self.parameters)}
        alike = {was: now for was, now in renamed if defaults[was] == defaults[now]}
        return {name: name for name in old.names if name in self.names} | alike

    def bind(self, call: ast.Call) -> dict[str, ast.expr | ast.keyword] | None:
        """Each parameter's argument. None if the call does not fit, or passes what no parameter names."""
        places = [p.name for p in self.parameters if p.by_position]
        bound: dict[str, ast.expr | ast.keyword] = dict(zip(places, call.args, strict=False))
        free = {p.name for p in self.parameters if p.by_keyword} - bound.keys()
        bound |= {keyword.arg: keyword for keyword in call.keywords if keyword.arg and keyword.arg in free}
        whole = len(bound) == len(call.args) + len(call.keywords) and not unpacks(call)
        return bound if whole and all(p.name in bound for p in self.parameters if p.default is None) else None


def unpacks(call: ast.Call) -> bool:
    return any(isinstance(arg, ast.Starred) for arg in call.args) or any(not word.arg for word in call.keywords)


def _parameters(arguments: ast.arguments) -> Iterator[Parameter]:
    positional = arguments.posonlyargs + arguments.args
    for arg, default in reversed([*zip_longest(positional[::-1], arguments.defaults[::-1])]):
        yield Parameter(arg.arg, ast.unparse(default) if default else None, by_keyword=arg in arguments.args)
    for arg, given in zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True):
        yield Parameter(arg.arg, ast.unparse(given) if given else None, by_position=False)


def signature_of(node: ast.AST, *, in_class: bool) -> Signature | None:
    """None where a decorator or an option may change what callers give."""
    if isinstance(node, Function) and all(map(HARMLESS.fullmatch, map(ast.unparse, node.decorator_list))):
        bound = in_class and "staticmethod" not in map(ast.unparse, node.decorator_list)
        takes = bool(node.args.vararg), bool(node.args.kwarg)
        return Signature(tuple(_parameters(node.args))[bound:], takes, isinstance(node, ast.AsyncFunctionDef))
    if not isinstance(node, ast.ClassDef):
        return None
    if made := [inner for inner in node.body if isinstance(inner, Function) and inner.name == "__init__"]:
        return signature_of(made[-1], in_class=True)
    marks = " ".join(map(ast.unparse, [*node.decorator_list, *node.bases]))
    fields = (n for n in node.body if isinstance(n, ast.AnnAssign) and "ClassVar" not in ast.unparse(n.annotation))
    found = tuple(Parameter(ast.unparse(n.target), ast.unparse(n.value) if n.value else None) for n in fields)
    plain = all(map(FIELDED.search, map(ast.unparse, node.bases))) and not re.search(
        r"(?i)kw_only|init=", ast.unparse(node)
    )
    return Signature(found) if FIELDED.search(marks) and plain else None


def _laid_out(source: Source, call: ast.Call, arguments: Sequence[str]) -> tuple[Span, str] | None:
    """In the old call's layout. None where a comment or a bracket lies between its arguments."""
    spans, (_, end) = sorted([*map(Span.of, call.args), *map(Span.of, call.keywords)]), Span.of(call)
    if not spans:
        return Span(*[Point(end.row, end.column - 1)] * 2), ", ".join(arguments)
    gaps = [text_at(source, Span(one.stop, other.start)) for one, other in pairwise(spans)]
    opening = text_at(source, Span(Span.of(call.func).stop, spans[0].start))
    if not (re.fullmatch(r"\(\s*", opening) and all(re.fullmatch(r"\s*,\s*", gap) for gap in gaps)):
        return None
    gaps += (gaps[-1:] or [f",{opening[1:] or ' '}"]) * len(arguments)
    text = "".join(gap + argument for gap, argument in zip(["", *gaps], arguments, strict=False))
    return Span(spans[0].start, spans[-1].stop if arguments else Point(end.row, end.column - 1)), text


def rewritten(
    source: Source, call: ast.Call, old: Signature, new: Signature, value_for: Callable[[str], str | None]
) -> tuple[Span, str] | None:
    """The arguments that mean under `new` what they meant under `old`. None if they cannot be told."""
    if (bound := old.bind(call)) is None:
        return None
    successors = new.successors(old)
    given = {successors[name]: node for name, node in bound.items() if name in successors}
    dropped = [node for name, node in bound.items() if name not in successors]
    if dropped and (any(new.open) or {*new.names} - {*successors.values()}):  # They may be meant for something else.
        return None
    positional, named, in_place = list[str](), dict[str, str](), True
    for name, default, by_position, by_keyword in new.parameters:
        node = given.get(name)
        if isinstance(node, ast.keyword):
            value: str | None = text_at(source, Span.of(node)).partition("=")[2].strip()
        else:
            value = text_at(source, Span.of(node)) if node else value_for(name) if default is None else None
        if value is None and default is None:
            return None
        in_place &= value is not None and by_position and not (by_keyword and isinstance(node, ast.keyword))
        if value is not None:
            positional.append(value) if in_place else named.setdefault(name, value)
    order = [*given, *named]  # Keywords stay in the order in which they were written.
    return _laid_out(source, call, [*positional, *(f"{n}={named[n]}" for n in sorted(named, key=order.index))])
