"""Puts `await` before a call."""

import ast

from reflexi.agent.code.source import Source
from reflexi.agent.code.spans import Span, nodes


def callee(call: ast.Call) -> str:
    """The last part of its name."""
    return str(getattr(call.func, "attr", getattr(call.func, "id", "")))


def parent_of(source: Source, call: ast.Call) -> ast.AST:
    return next(node for node in nodes(source) if any(child is call for child in ast.iter_child_nodes(node)))


def awaiting(source: Source, call: ast.Call) -> list[tuple[Span, str]]:
    parent, (start, stop) = parent_of(source, call), Span.of(call)
    bracketed = isinstance(parent, ast.Attribute | ast.Subscript) and parent.value is call
    return [(Span(start, start), "(" * bracketed + "await "), (Span(stop, stop), ")" * bracketed)]
