"""Small, plausible bugs in a Python function. Each changes one line, or adds or drops one statement."""

from collections.abc import Iterator, Sequence
from random import Random
from typing import NamedTuple

from tree_sitter import Node

from reflexi.agent.code.lines import indent
from reflexi.agent.code.names import variables
from reflexi.agent.code.source import Edit, Source
from reflexi.agent.code.syntax import Unit, parse, text_of


def _swaps(groups: str) -> dict[str, list[str]]:
    """From groups that commas part, what each word may be mistaken for."""
    found: dict[str, list[str]] = {}
    for group in map(str.split, groups.split(",")):
        for word in group:
            found.setdefault(word, []).extend(other for other in group if other != word)
    return found


OPERATORS = _swaps("+ - *, * / **, / // %, += -=, += *=, and or, == !=, < >, <= >=, & | ^, << >>")
OPERATORS |= {"is": ["is not"], "is not": ["is"], "in": ["not in"], "not in": ["in"], "+=": ["-=", "*=", "="]}
BOUNDARIES = _swaps("< <=, > >=, == <=, == >=")
FUNCTIONS = _swaps(
    "min max, any all, sum len, sum max, lower upper, islower isupper, isdigit isalpha, startswith endswith, "
    "floor ceil, int float, int round, keys values, sorted reversed, sort reverse, append extend, add remove, "
    "strip lstrip rstrip, find rfind, count index, match search, list set, list tuple, pop get, break continue"
)
OPERATIONS = {"binary_operator", "boolean_operator", "comparison_operator", "augmented_assignment"}
USES = {*OPERATIONS, "argument_list", "subscript", "slice", "return_statement", "for_statement", "for_in_clause"}


class Bug(NamedTuple):
    kind: str
    edit: Edit


def _misused(node: Node, parent: Node, names: list[str]) -> Iterator[tuple[str, str]]:
    """Each kind of slip that puts another token in this one's place, with that token."""
    text = text_of(node)
    if parent.type in OPERATIONS and not node.is_named:
        yield from (("operator", other) for other in OPERATORS.get(text, ()))
        yield from (("boundary", other) for other in BOUNDARIES.get(text, ()))
    elif node.type == "integer" and text.isdecimal():
        yield from (("constant", str(other)) for other in (int(text) + 1, int(text) - 1) if other >= 0)
    elif node.type in ("true", "false"):
        yield "constant", str(node.type == "false")
    elif node.type == "string" and 2 <= len(text) < 24 and text[0] == text[-1] and "\\" not in text:
        yield "constant", text[:-2] + text[-1] if len(text) > 2 else f"{text[0]} {text[0]}"
    elif node.type == "identifier" and text in names:
        if parent.type in USES and not (parent.type.startswith("for") and node == parent.child_by_field_name("left")):
            yield from (("variable", other) for other in names if other != text)
    elif parent.type in ("call", "attribute", "break_statement", "continue_statement"):
        yield from (("function", other) for other in FUNCTIONS.get(text, ()))


def _shortened(node: Node, parent: Node) -> Iterator[tuple[str, str]]:
    children = node.named_children
    if node.type == "not_operator":
        yield "negation", text_of(children[0])
    elif node.type == "boolean_operator":
        yield from (("missing condition", text_of(child)) for child in children)
    elif node.type == "binary_operator":
        yield "missing term", text_of(children[0])
    elif node.type == "argument_list" and len(children) > 1:
        if len(children) == 2 and all(child.type == "identifier" for child in children):
            yield "argument order", f"({text_of(children[1])}, {text_of(children[0])})"
        if children[-1].type == "keyword_argument" or text_of(node.prev_sibling) in ("range", "round", "enumerate"):
            yield "missing term", f"({', '.join(map(text_of, children[:-1]))})"
    elif node.type == "call" and parent.type != "expression_statement":
        function, arguments = children[0], children[1].named_children
        if function.type == "identifier" and len(arguments) == 1 and arguments[0].type in ("identifier", "call"):
            yield "missing call", text_of(arguments[0])
        elif function.type == "attribute" and not arguments:
            yield "missing call", text_of(function.named_children[0])


def _lengthened(node: Node, parent: Node, names: list[str]) -> Iterator[str]:
    text, field = text_of(node), parent.field_name_for_child(parent.children.index(node))
    if node.type in ("identifier", "call", "subscript", "binary_operator"):
        counts = parent.type == "argument_list" and text_of(parent.prev_sibling) == "range"
        if counts or field == "subscript" or parent.type == "slice":
            yield from (f"{text} + 1", f"{text} - 1")
        elif parent.type == "return_statement" or (field == "right" and "assignment" in parent.type):
            yield from (f"{text} + 1", f"{text} * 2", f"abs({text})", f"sorted({text})")
            yield from (f"{text} + {name}" for name in names[-2:])
    elif node.type == "comparison_operator" and field == "condition":
        yield from (f"{text} {extra}" for name in names[-2:] for extra in (f"and {name} > 0", f"or {name} == 0"))


def _statements(node: Node, parent: Node, row: int, lines: list[str], others: list[str]) -> Iterator[Bug]:
    """`lines` are those of a statement that starts at `row`."""
    guard = node.type == "if_statement" and len(lines) == 2 and not node.child_by_field_name("alternative")
    simple = node.type == "expression_statement" and lines[0].strip() == text_of(node)
    if (guard or simple) and parent.named_child_count > 1:
        yield Bug("missing statement", Edit(row, row + len(lines), ()))
    for other in others if simple else ():
        if other != text_of(node):
            yield Bug("extra statement", Edit(row + 1, row + 1, (indent(lines[0]) + other,)))


def bugs(source: Source, unit: Unit) -> Iterator[Bug]:
    lines = list(source.lines[unit.start : unit.stop])
    code = ["" if unit.start + index in unit.doc_lines else line for index, line in enumerate(lines)]
    mentions = variables(code, 0, unit.body - unit.start)
    root = parse(source.language, lines)
    pending, earlier = list(root.children) if root else [], list[str]()
    while pending:
        node = pending.pop()
        pending += [] if node.type in ("string", "raise_statement", "assert_statement") else node.children[::-1]
        first, last, parent = node.start_point.row, node.end_point.row, node.parent
        if not parent or (row := unit.start + first) < unit.body or row in unit.doc_lines:
            continue
        names = sorted((name for name, at in mentions.items() if at and at[0] <= first), key=mentions.__getitem__)
        if parent.type == "block":
            looping = ["break"] * (getattr(parent.parent, "type", "") in ("for_statement", "while_statement"))
            extras = [*earlier, *looping, *(f"{name} += 1" for name in names[-2:])]
            yield from _statements(node, parent, row, lines[first : last + 1], extras)
            earlier += [text_of(node)] * (node.type == "expression_statement" and first == last)
        if first == last:
            line, longer = lines[first].encode(), (("extra term", text) for text in _lengthened(node, parent, names))
            for kind, text in *_misused(node, parent, names), *_shortened(node, parent), *longer:
                changed = line[: node.start_point.column].decode() + text + line[node.end_point.column :].decode()
                yield Bug(kind, Edit(row, row + 1, (changed,)))


def one_of_each(possible: Sequence[Bug], count: int, rng: Random) -> list[Bug]:
    """Kinds are drawn evenly, so that common ones do not crowd out the rest."""
    kinds = sorted({bug.kind for bug in possible})
    return [rng.choice([b for b in possible if b.kind == kind]) for kind in rng.sample(kinds, min(count, len(kinds)))]
