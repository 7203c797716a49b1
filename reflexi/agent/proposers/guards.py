"""Writes the check that a function lacks: for an empty sequence, a zero, a missing key or a None."""

import ast
import builtins
import math
import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from itertools import product
from textwrap import dedent

from reflexi.agent.code.focus import Version
from reflexi.agent.code.functions import Function, definition
from reflexi.agent.code.lines import depth, indent, indent_steps, openers, statement_end, words
from reflexi.agent.code.syntax import tree
from reflexi.agent.proposers.rules import Deletions
from reflexi.agent.proposers.slips import BASE_COST
from reflexi.agent.testing.findings import ABOUT_NONE
from reflexi.agent.testing.results import Failure

EMPTY = {"int": "0", "float": "0.0", "str": '""', "bool": "False", "list": "[]", "dict": "{}", "set": "set()"}
EMPTY |= {"tuple": "()", "bytes": 'b""', "None": "None"}
ANY = ["None", "0", '""', "[]", "False"]
PLAIN = (ast.Name, ast.Attribute, ast.Subscript)
Check = tuple[str, str, ast.expr | None]
"""A condition under which a statement fails, its opposite, and the part that fails."""


def _checks(statement: ast.AST, error: str, values: dict[str, str]) -> Iterator[Check]:
    """Where the failing values are known, only what is true of them."""

    def may_be(node: ast.expr, *texts: str) -> bool:
        return isinstance(node, PLAIN) and values.get(ast.unparse(node), texts[0]) in texts

    for node in (node for node in ast.walk(statement) if isinstance(node, ast.expr)):
        text = ast.unparse(node)
        if (
            isinstance(node, ast.BinOp)
            and "ZeroDivision" in error
            and isinstance(node.op, ast.Div | ast.FloorDiv | ast.Mod)
        ):
            counted = re.fullmatch(r"len\((.*)\)", divisor := ast.unparse(node.right))
            yield (f"not {counted[1]}", counted[1], node) if counted else (f"{divisor} == 0", divisor, node)
        elif isinstance(node, ast.Subscript) and not isinstance(node.slice, ast.Slice):
            whole, key = ast.unparse(node.value), ast.unparse(node.slice)
            if "KeyError" in error:
                yield f"{key} not in {whole}", f"{key} in {whole}", node
            elif "IndexError" in error and key in ("0", "-1"):
                yield f"not {whole}", whole, node
            elif "IndexError" in error and key.isdecimal():
                yield f"len({whole}) < {int(key) + 1}", f"len({whole}) > {key}", node
            elif "IndexError" in error:
                yield f"{key} >= len({whole})", f"{key} < len({whole})", node
        if not (isinstance(getattr(node, "ctx", None), ast.Load) and text not in dir(builtins) and text != "self"):
            continue
        if "NoneType" in error and may_be(node, "None"):
            yield f"{text} is None", f"{text} is not None", node
        elif (
            isinstance(node, ast.Name) and values.get(text) in ("[]", "''", "{}", "()", "set()") and "Key" not in error
        ):
            yield f"not {text}", text, None


def _results(function: Function, examples: list[str]) -> list[str]:
    """What a function might return for nothing: by its annotation, else by the results that it was seen to give."""
    declared = [word.lower() for word in re.findall(r"(?:^|\| )(\w+)", ast.unparse(function.returns or ast.Name("")))]
    if "optional" in declared or "none" in declared:
        return ["None"]
    kinds = declared or [
        type(node.value).__name__ if isinstance(node, ast.Constant) else type(node).__name__.lower()
        for node in (
            module.body[0].value for module in map(tree, examples) if module and isinstance(module.body[0], ast.Expr)
        )
    ]
    own = (node.value for node in ast.walk(function) if isinstance(node, ast.Return) and node.value)
    known = [EMPTY[kind] for kind in kinds if kind in EMPTY] + [
        ast.unparse(n) for n in own if isinstance(n, ast.Constant)
    ]
    return list(dict.fromkeys([*known, *([] if declared and known else ANY)]))


class Guards(Deletions):
    """At each statement that raised. The tests, or the model's reading, choose what to do in that case."""

    @cached_property
    def _raised(self) -> dict[int, Failure]:
        """By the shown line on which the statement begins."""
        focus, found = self.focus, {}
        for failure in (r.failure for r in self.site.report.failing if r.failure):
            if failure.findings and ABOUT_NONE.search(failure.message):
                failure = replace(failure, kind="exception", message="NoneType")
            for frame in (
                f
                for f in failure.frames
                if failure.kind == "exception" and f.path == focus.source.path and f.line in focus.rows
            ):
                at = focus.rows.index(frame.line)
                while at and depth("\n".join(focus.lines[:at])) > 0:
                    at -= 1
                found[at] = replace(failure, frames=(frame,))
        return found if definition(focus.source, focus.unit) else {}

    def worth(self) -> float:
        return super().worth() * bool(self._raised and self._pending)

    def _actions(self, at: int) -> Iterator[tuple[float, str]]:
        focus, function = self.focus, definition(self.focus.source, self.focus.unit)
        assert function
        calls = (call for result in self.site.report.results.values() if result.passed for call in result.calls)
        examples = [call.result for call in calls if call.result and call.name == function.name][:5]
        results = _results(function, examples)
        promised = re.findall(r"\b(?:None|True|False|-?\d+(?:\.\d+)?)\b|\"[^\"\n]*\"|'[^'\n]*'", focus.unit.doc)
        if any(re.match(r"\s*(for|while)\b", focus.lines[row]) for row in openers(focus.lines, at, 0)):
            yield 0, "continue"
        if not any(isinstance(node, ast.Return) and node.value for node in ast.walk(function)):
            yield 0, "return"
            return
        yield from (
            (0.3 * rank, f"return {value}") for rank, value in enumerate(dict.fromkeys([*promised[:3], *results]))
        )
        yield from ((1.5, f"return {arg.arg}") for arg in function.args.args if arg.arg not in ("self", "cls"))

    def _guarded(self, at: int, check: Check) -> Iterator[Version]:
        """Above the statement, or as far up as all that the check names has been set."""
        lines, (fails, holds, _) = self.focus.lines, check
        step, stop = next(iter(indent_steps(lines)), "    "), statement_end(lines, at)
        setting = re.compile(rf"\b({'|'.join(words([fails]))})\b[\w, ]*(=(?!=)| in |\.(append|add|extend|pop)\()")
        body = bisect_left(self.focus.rows, self.focus.unit.body)
        top = 1 + max((row for row in range(body, at) if setting.search(lines[row])), default=body - 1)
        for row in dict.fromkeys([top, at]):
            level = indent(lines[row])
            for cost, action in self._actions(row):
                yield (
                    cost + 0.2 * (row != top),
                    [*lines[:row], f"{level}if {fails}:", f"{level}{step}{action}", *lines[row:]],
                )
        level = indent(lines[at])
        if match := re.match(r"(\s*(?:if|elif|while) )(.*)", lines[at]):
            yield 0, [*lines[:at], f"{match[1]}{holds} and {match[2]}", *lines[at + 1 :]]
        elif not re.match(r"\s*(return|\w+ = )", lines[at]):
            yield 0.5, [*lines[:at], f"{level}if {holds}:", *(step + line for line in lines[at:stop]), *lines[stop:]]

    def _defaulted(self, at: int, check: Check, error: str) -> Iterator[Version]:
        """Within the statement, where the rest of it still makes sense with a default."""
        lines, node = self.focus.lines, check[2]
        forms = []
        if isinstance(node, ast.Subscript) and "KeyError" in error:
            forms = [(0, r"\1.get(\2)"), *((0.1, rf"\1.get(\2, {value})") for value in ANY[1:4])]
            pattern = rf"({_spelling(node.value)})\[({_spelling(node.slice)})\](?! *[-+]?=[^=])"
        elif node and "NoneType" in error:
            forms, pattern = (
                [(0.4, rf"(\g<0> or {value})") for value in [*ANY[1:4], "{}"]],
                rf"(?<![\w.]){_spelling(node)}(?![\w(]| *=[^=])",
            )
        for row, (cost, form) in product(range(at, statement_end(lines, at)), forms):
            yield cost, [*lines[:row], re.sub(pattern, form, lines[row], count=1), *lines[row + 1 :]]

    def versions(self) -> Iterator[tuple[str, Iterable[Version]]]:
        for at, failure in self._raised.items():
            head = self.focus.lines[
                at : at + 1 if self.focus.lines[at].endswith(":") else statement_end(self.focus.lines, at)
            ]
            text = re.sub(r"^el(?=if )", "", dedent("\n".join(head)))
            module, base = (
                tree(text + " pass" * text.endswith(":")),
                BASE_COST - math.log(self.site.suspicion(self.focus.rows[at])),
            )
            for check in _checks(module, failure.message, dict(failure.frames[0].values)) if module else ():
                found = (*self._guarded(at, check), *self._defaulted(at, check, failure.message))
                yield "guard", [(base + cost, lines) for cost, lines in found]


def _spelling(node: ast.expr) -> str:
    """A pattern for an expression, with either kind of quote."""
    return re.escape(ast.unparse(node)).replace("'", "['\"]")
