"""The conditions under which a Python statement raises: an empty sequence, a zero, a missing key or a None."""

import ast
import builtins
import re
from collections.abc import Iterator, Mapping, Sequence
from textwrap import dedent
from typing import NamedTuple

from reflexi.agent.code.lines import statement_end
from reflexi.agent.code.syntax import tree

NOTHING = ("[]", "''", "{}", "()", "set()")


class Check(NamedTuple):
    fails: str
    holds: str
    """The opposite."""
    defaulting: tuple[str, str] | None = None
    """A pattern for the part that fails, and how it begins if it is given a default."""


def _spelling(node: ast.expr) -> str:
    """A pattern for an expression, with either kind of quote."""
    return re.escape(ast.unparse(node)).replace("'", "['\"]")


def _of_subscript(node: ast.Subscript, error: str) -> Iterator[Check]:
    whole, key = ast.unparse(node.value), ast.unparse(node.slice).replace("'", '"')
    if "KeyError" in error:
        pattern = rf"({_spelling(node.value)})\[({_spelling(node.slice)})\](?! *[-+]?=[^=])"
        yield Check(f"{key} not in {whole}", f"{key} in {whole}", (pattern, r"\1.get(\2, "))
    elif "IndexError" in error and key in ("0", "-1"):
        yield Check(f"not {whole}", whole)
    elif "IndexError" in error and key.isdecimal():
        yield Check(f"len({whole}) < {int(key) + 1}", f"len({whole}) > {key}")
    elif "IndexError" in error:
        yield Check(f"{key} >= len({whole})", f"{key} < len({whole})")


def _of(node: ast.expr, error: str, values: Mapping[str, str]) -> Iterator[Check]:
    text = ast.unparse(node).replace("'", '"')
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Div | ast.FloorDiv | ast.Mod) and "ZeroDiv" in error:
        counted = re.fullmatch(r"len\(([^()]*)\)", divisor := ast.unparse(node.right))
        yield Check(f"not {counted[1]}", counted[1]) if counted else Check(f"{divisor} == 0", divisor)
    elif isinstance(node, ast.Subscript) and not isinstance(node.slice, ast.Slice):
        yield from _of_subscript(node, error)
    if not isinstance(getattr(node, "ctx", None), ast.Load) or text == "self" or text in vars(builtins):
        return
    if "None" in error and values.get(text, "None") == "None" and not isinstance(node, ast.List | ast.Tuple):
        yield Check(
            f"{text} is None", f"{text} is not None", (rf"(?<![\w.]){_spelling(node)}(?![\w(]| *=[^=])", r"(\g<0> or ")
        )
    elif values.get(text) in NOTHING and "KeyError" not in error:
        yield Check(f"not {text}", text)


def checks(lines: Sequence[str], at: int, error: str, values: Mapping[str, str]) -> list[Check]:
    """For the statement that begins at a line. Where its variables' `values` are known, only what is true of them."""
    head = lines[at : at + 1 if lines[at].endswith(":") else statement_end(lines, at)]
    text = re.sub(r"^el(?=if )", "", dedent("\n".join(head)))
    found = list(ast.walk(module)) if (module := tree(text + " pass" * text.endswith(":"))) else []
    called = {node.func for node in found if isinstance(node, ast.Call)}
    lacked = re.findall(r"""no attribute ['"](\w+)""", error)  # Then only its owner can be the None.
    owners = [node.value for node in found if isinstance(node, ast.Attribute) and node.attr in lacked]
    parts = owners or [node for node in found if isinstance(node, ast.expr) and node not in called]
    return list(dict.fromkeys(check for node in parts for check in _of(node, error, values)))
