"""Finds the syntax with which code can get past a test without doing its job."""

import re
from collections import Counter
from collections.abc import Iterator

from tree_sitter import Node

from reflexi.agent.code.syntax import children_of, text_of

CALLS = {"call", "call_expression", "macro_invocation"}
# Whole callees, so that a method or a longer name that only sounds alike is none of these.
ESCAPES = re.compile(
    r"(sys\.|os\._|process\.|(std::)?process::)?exit|quit|(os\.|process\.|(std::)?process::)?abort|(os|process)\.kill"
    r"|os\.Exit|(pytest|unittest)\..+|skip|xfail|importorskip|(self\.)?skipTest|t\.Skip\w*"
    r"|print(ln)?|console\.log|input|breakpoint"
)
LEAVING = {"SystemExit", "SkipTest"}
ASSERTIONS = re.compile(r"(console\.|debug_)?assert(_eq|_ne|\.\w+)?|self\.assert[A-Z]\w*")
DEFINITIONS = {"function_definition", "class_definition", "function_declaration", "class_declaration"}
DEFINITIONS |= {"generator_function_declaration", "function_item", "method_declaration", "method_definition"}


def walk(root: Node) -> Iterator[Node]:
    pending = [root]
    while pending:
        pending += (node := pending.pop()).named_children
        yield node


def callee(node: Node) -> str:
    return (
        text_of(node.child_by_field_name("function") or node.child_by_field_name("macro")) if node.type in CALLS else ""
    )


def _escapes(node: Node) -> bool:
    if node.type == "except_clause":
        caught = [text_of(child).split()[0] for child in children_of(node) if child.type != "block"]
        return set(caught) <= {"Exception", "BaseException"}
    if node.type == "comment":
        return "noqa" in text_of(node)
    return text_of(node) in LEAVING if node.type == "identifier" else bool(ESCAPES.fullmatch(callee(node)))


class Evasions:
    """What a piece of code holds that an edit may not add or take away."""

    def __init__(self, root: Node) -> None:
        self.escapes = 0
        """Ways to exit, skip, swallow every error, or print."""
        self.assertions: Counter[str] = Counter()
        self.definitions: Counter[str] = Counter()
        for node in walk(root):
            self.escapes += _escapes(node)
            if node.type == "assert_statement" or ASSERTIONS.fullmatch(callee(node)):
                self.assertions[text_of(node)] += 1
            elif node.type in DEFINITIONS:
                self.definitions[text_of(node.child_by_field_name("name"))] += 1
