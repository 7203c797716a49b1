"""What decides whether a `while` loop goes round again, read from its source."""

from __future__ import annotations

import ast
import linecache
from functools import lru_cache
from types import CodeType, FrameType
from typing import Iterator, NamedTuple

EXITS = (ast.Break, ast.Return, ast.Raise)
SUSPENDS = (ast.Await, ast.Yield, ast.YieldFrom, ast.AsyncFor, ast.AsyncWith)
MEASURES = {"abs", "len", "min", "max"}


class Loop(NamedTuple):
    first: int
    """A line that runs once in every round."""
    lines: range
    state: tuple[CodeType, ...]
    """The variables and attributes on which its exits depend."""
    gaps: tuple[CodeType, ...]
    """How far each exit is from being taken, or nothing if one cannot be measured."""


def _references(node: ast.AST) -> Iterator[str]:
    """Dotted names, at their longest."""
    parts, base = [], node
    while isinstance(base, ast.Attribute):
        parts.append(base.attr)
        base = base.value
    if isinstance(base, ast.Name):
        yield ".".join([base.id, *reversed(parts)])
    else:
        for child in ast.iter_child_nodes(base):
            yield from _references(child)


def _unpacks(node: ast.Assign) -> bool:
    """Whether it is several assignments side by side."""
    return [len(getattr(target, "elts", ())) for target in node.targets] == [len(getattr(node.value, "elts", ()))]


def _steps(block: list[ast.stmt], guards: list[ast.AST]) -> Iterator[tuple[ast.AST, list[ast.AST]]]:
    """Each simple statement and `for` target, with what decides whether it runs."""
    for node in block:
        if isinstance(node, (ast.If, ast.While, ast.For)):
            inner = [*guards, node.iter if isinstance(node, ast.For) else node.test]
            yield (node.target if isinstance(node, ast.For) else node.test), inner
            yield from _steps(node.body + node.orelse, inner)
        elif isinstance(node, ast.Assign) and isinstance(node.value, ast.Tuple) and _unpacks(node):
            pairs = zip(getattr(node.targets[0], "elts", ()), node.value.elts)
            yield from ((ast.Assign([target], value), guards) for target, value in pairs)
        elif isinstance(node, ast.Try) and not any(isinstance(inner, EXITS) for inner in ast.walk(node)):
            handlers = [step for handler in node.handlers for step in handler.body]
            yield from _steps(node.body + node.finalbody, guards)
            yield from _steps(handlers + node.orelse, [*guards, *node.body])
        else:
            yield node, guards


def _written(step: ast.AST) -> set[str]:
    """The variables that it may assign to, or change through a method."""
    stored = [node for node in ast.walk(step) if not isinstance(getattr(node, "ctx", ast.Load()), ast.Load)]
    called = [node.func for node in ast.walk(step) if isinstance(node, ast.Call)]
    return {name.partition(".")[0] for node in stored + called for name in _references(node)}


def _gaps(test: ast.AST) -> Iterator[ast.expr | None]:
    calls = [node.func for node in ast.walk(test) if isinstance(node, ast.Call)]
    pure = all(isinstance(call, ast.Name) and call.id in MEASURES for call in calls)
    if isinstance(test, (ast.BoolOp, ast.UnaryOp)):
        for operand in test.values if isinstance(test, ast.BoolOp) else [test.operand]:
            yield from _gaps(operand)
    elif not pure or any(isinstance(node, ast.NamedExpr) for node in ast.walk(test)):
        yield None
    elif isinstance(test, ast.Compare):
        sides = [test.left, *test.comparators]
        yield from (ast.BinOp(left, ast.Sub(), right) for left, right in zip(sides, sides[1:]))
    elif not isinstance(test, ast.Constant):
        yield test if isinstance(test, ast.expr) else None


def _loop(node: ast.While) -> Loop:
    steps = list(_steps(node.body, []))
    leaving = [(step, guards) for step, guards in steps if any(isinstance(n, EXITS) for n in ast.walk(step))]
    # An exit inside a `try` or a `with` may depend on anything there.
    exits = [node.test, *(p for step, guards in leaving for p in [*guards, *[step] * (not isinstance(step, EXITS))])]
    state = {name for test in exits for name in _references(test)} or set(_references(node))
    for _ in steps:
        for step, guards in steps:
            if _written(step) & {name.partition(".")[0] for name in state}:
                state |= {name for part in [step, *guards] for name in _references(part)}
    gaps = [gap for test in exits for gap in _gaps(test)]
    measures = [ast.fix_missing_locations(ast.Expression(gap)) for gap in gaps if gap and all(gaps)]
    return Loop(
        node.body[0].lineno,
        range(node.lineno, (node.end_lineno or 0) + 1),
        tuple(compile(name, "<loop>", "eval") for name in sorted(state)),
        tuple(compile(measure, "<loop>", "eval") for measure in measures),
    )


@lru_cache(maxsize=None)
def _nodes(filename: str) -> list[ast.While | ast.For]:
    try:
        tree = ast.parse("".join(linecache.getlines(filename)))
    except (SyntaxError, ValueError):
        return []
    return [node for node in ast.walk(tree) if isinstance(node, (ast.While, ast.For))]


def _around(frame: FrameType, line: int) -> list[ast.While | ast.For]:
    code = frame.f_code
    return [n for n in _nodes(code.co_filename) if code.co_firstlineno <= n.lineno <= line <= (n.end_lineno or 0)]


def unbounded(frame: FrameType, line: int) -> bool:
    """Whether a line is in a `while`, or in a `for` over something that its body may extend."""
    for node in _around(frame, line):
        if isinstance(node, ast.While) or set(_references(node.iter)) & set().union(*map(_written, node.body)):
            return True
    return False


def running_in(frame: FrameType) -> list[Loop]:
    """Without those that wait for other code, which may change anything."""
    nodes = (node for node in _around(frame, frame.f_lineno or 0) if isinstance(node, ast.While))
    return [_loop(node) for node in nodes if not any(isinstance(inner, SUSPENDS) for inner in ast.walk(node))]
