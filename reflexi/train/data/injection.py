"""Small, plausible bugs in a Python function. Each changes one line."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from tree_sitter import Node

from reflexi.agent.code.lines import indent
from reflexi.agent.code.source import Edit, Source
from reflexi.agent.code.syntax import Unit, parse, text_of

OPERATORS = {"+": "-", "-": "+", "*": "+", "//": "/", "/": "//", "%": "//", "+=": "-=", "-=": "+="}
OPERATORS |= {"and": "or", "or": "and", "==": "!=", "!=": "==", "is": "is not", "is not": "is"}
OPERATORS |= {"in": "not in", "not in": "in"}
BOUNDARIES = {"<": "<=", "<=": "<", ">": ">=", ">=": ">"}
OPERATIONS = {"binary_operator", "boolean_operator", "comparison_operator", "augmented_assignment"}


class Bug(NamedTuple):
    kind: str
    edit: Edit


def _replacements(node: Node, variables: list[str]) -> Iterator[tuple[str, str]]:
    """Each kind of slip that could have been made at `node`, with the text that it would have left."""
    text, children, parent = text_of(node), node.named_children, node.parent
    if parent and parent.type in OPERATIONS and not node.is_named:
        if text in OPERATORS:
            yield "operator", OPERATORS[text]
        if text in BOUNDARIES:
            yield "boundary", BOUNDARIES[text]
    elif node.type == "integer" and text.isdecimal():
        yield "constant", str(int(text) + 1)
    elif node.type in ("true", "false"):
        yield "constant", str(node.type == "false")
    elif node.type == "identifier" and text in variables and parent and parent.type in (*OPERATIONS, "argument_list"):
        if len(variables) > 1:
            yield "variable", variables[variables.index(text) - 1]
    elif node.type == "not_operator":
        yield "negation", text_of(children[0])
    elif node.type == "boolean_operator":
        yield "missing condition", text_of(children[0])
    elif node.type == "argument_list" and len(children) == 2 and all(c.type == "identifier" for c in children):
        yield "argument order", f"({text_of(children[1])}, {text_of(children[0])})"
    elif node.type == "call" and parent and parent.type != "expression_statement":
        function, arguments = children[0], children[1].named_children
        if function.type == "identifier" and len(arguments) == 1 and arguments[0].type in ("identifier", "call"):
            yield "missing call", text_of(arguments[0])
        elif function.type == "attribute" and not arguments:
            yield "missing call", text_of(function.named_children[0])


def bugs(source: Source, unit: Unit) -> Iterator[Bug]:
    root = parse(source.language, source.lines[unit.start : unit.stop])
    code = "\n".join(source.lines[unit.start : unit.stop])
    variables = list(dict.fromkeys(re.findall(r"(?m)(?:^\s*|for )(\w+)(?: = | in )", code)))
    pending = [root] if root else []
    while pending:
        node = pending.pop()
        pending += [] if node.type in ("string", "raise_statement", "assert_statement") else node.children
        row = unit.start + node.start_point.row
        if node.start_point.row != node.end_point.row or row < unit.body or row in unit.doc_lines:
            continue
        line = source.lines[row].encode()
        for kind, text in _replacements(node, variables):
            changed = line[: node.start_point.column].decode() + text + line[node.end_point.column :].decode()
            yield Bug(kind, Edit(row, row + 1, (changed,)))
        alone = indent(source.lines[row]) + text_of(node) == source.lines[row]
        if node.type == "expression_statement" and alone and node.parent and node.parent.named_child_count > 1:
            yield Bug("missing statement", Edit(row, row + 1, ()))
