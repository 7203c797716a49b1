"""Finds code that can never run, or that does nothing when it does."""

import re
from itertools import pairwise

from tree_sitter import Node

from reflexi.agent.code.syntax import children_of, text_of

JUMPS = {"return_statement", "raise_statement", "throw_statement", "break_statement", "continue_statement"}
JUMPS |= {"return_expression", "break_expression", "continue_expression"}
LOOPS = {"for_statement", "for_in_statement", "while_statement", "for_expression", "while_expression"}
BLOCKS = {"block", "statement_block", "statement_list"}
CONSTANTS = {"true", "false", "none", "null", "integer", "number", "string", "boolean_literal"}


def _endless(node: Node) -> bool:
    condition = text_of(node.child_by_field_name("condition"))
    return node.type == "while_statement" and condition.strip("()") in ("True", "true", "1")


def _leaves(node: Node) -> bool:
    """Whether control never reaches the statement after `node`."""
    children = children_of(node)
    if node.type == "if_statement":
        branches = children[1:]
        otherwise = node.children_by_field_name("alternative")
        return bool(otherwise) and otherwise[-1].type != "elif_clause" and all(map(_leaves, branches))
    if node.type in ("else_clause", "elif_clause", "expression_statement"):
        return bool(children) and _leaves(children[-1])
    if _endless(node):
        return not re.search(r"\bbreak\b", text_of(node))
    return node.type in JUMPS or (node.type in BLOCKS and any(map(_leaves, children)))


def _settled(condition: Node) -> bool:
    """Whether a condition is constant, or has a constant side that decides or adds nothing."""
    children, operator = children_of(condition), text_of(condition.child_by_field_name("operator"))
    if condition.type in ("parenthesized_expression", "not_operator") or operator in ("and", "or", "&&", "||"):
        return any(map(_settled, children))
    if condition.type in ("comparison_operator", "binary_expression") and len(children) == 2:
        same = text_of(children[0]) == text_of(children[1]) and "(" not in text_of(condition)
        return same or all(child.type in CONSTANTS for child in children)
    return condition.type in CONSTANTS


def dead_code(root: Node) -> int:
    """Counts what can never run or do anything: statements after a jump, settled conditions, bare expressions."""
    count, pending = 0, [root]
    while pending:
        node = pending.pop()
        children = children_of(node)
        pending += children
        if node.type in LOOPS and (body := node.child_by_field_name("body")):
            count += _leaves(body) and not re.search(r"\bcontinue\b", text_of(body))  # It cannot go round again.
        if node.type in BLOCKS:
            count += any(map(_leaves, children[:-1]))
            count += sum(text_of(a) == text_of(b) and a.type == "if_statement" for a, b in pairwise(children))
        elif node.type in ("if_statement", "elif_clause", "while_statement") and children:
            count += not _endless(node) and _settled(children[0])
            tests = [
                text_of(children_of(child)[0])
                for child in children
                if child.type == "elif_clause" and children_of(child)
            ]
            count += len(tests) + 1 - len({*tests, text_of(children[0])})
        elif node.type == "expression_statement" and children:
            count += children[0].type in ("identifier", "binary_operator", "comparison_operator", "subscript")
            docstring = not node.prev_named_sibling and node.parent and node.parent.type == "block"
            count += children[0].type == "string" and not docstring
            sides = [text_of(children[0].child_by_field_name(side)) for side in ("left", "right")]
            count += children[0].type in ("assignment", "assignment_expression") and sides[0] == sides[1]
    return count
