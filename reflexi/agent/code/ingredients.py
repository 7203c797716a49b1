"""Counts what a piece of code is made of, in any language, so that what an edit takes away can be told."""

from collections import Counter
from collections.abc import Sequence

from tree_sitter import Node

from reflexi.agent.code.evasions import callee, walk
from reflexi.agent.code.lines import LEXEME, split_comment
from reflexi.agent.code.syntax import Language, parse_roughly, text_of

CHECKS = {"if_statement", "if_expression", "elif_clause", "if_clause", "conditional_expression", "ternary_expression"}
CHECKS |= {"boolean_operator", "except_clause", "catch_clause", "raise_statement", "throw_statement", "&&", "||"}
LITERALS = {"integer", "float", "number", "string", "true", "false", "none", "null", "boolean_literal"}
LITERALS |= {f"{kind}_literal" for kind in ("integer", "int", "float", "string", "interpreted_string")}
NAMES = {"identifier", "property_identifier", "field_identifier"}


def _is_variable(node: Node) -> bool:
    """Not an attribute, a keyword argument, or the name of a function that is called or defined."""
    fields = ("attribute", "function", "name", "property", "field", "type", "return_type")
    parent, default = node.parent, "default_parameter"
    named = parent and any(parent.child_by_field_name(field) == node for field in fields)
    return node.type == "identifier" and (not named or bool(parent and default in parent.type))


class Ingredients:
    def __init__(self, language: Language, lines: Sequence[str]) -> None:
        self.checks: Counter[str] = Counter()
        self.calls: Counter[str] = Counter()
        self.literals: Counter[str] = Counter()
        self.names: Counter[str] = Counter()
        self.variables: Counter[str] = Counter()
        self.lexemes = sum(len(LEXEME.findall(split_comment(line, language.comment)[0])) for line in lines)
        for node in walk(parse_roughly(language, lines)):
            if name := callee(node):
                self.calls[name.rpartition(".")[2]] += 1
            if node.type in CHECKS or text_of(node.child_by_field_name("operator")) in CHECKS:
                self.checks[node.type] += 1
            elif node.type in LITERALS:
                self.literals[text_of(node)] += 1
            elif node.type in NAMES:
                self.names[text_of(node)] += 1
                self.variables.update([text_of(node)] * _is_variable(node))
