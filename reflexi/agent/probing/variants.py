"""Probes that differ from another in one value: an empty one, a missing one, or one that the user has mentioned."""

import ast
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from reflexi.agent.code.lines import STRING
from reflexi.agent.code.source import Source
from reflexi.agent.code.spans import Span, nodes, spliced
from reflexi.agent.code.syntax import tree
from reflexi.agent.probing.probe import Probe

SPELLED = ["zero", "once", "two|twice", "three", "four", "five", "six", "seven", "eight", "nine", "ten"]
NUMBER = re.compile(r"(?<![\w.])\d[\d,]*(?:\.\d+)?")


def mentioned(text: str) -> list[object]:
    """The quoted words and the numbers in a text. A sum of money may be kept in cents."""
    found: list[object] = []
    for quoted in re.findall(rf"(?<!\w)(?:{STRING})", text):
        with suppress(ValueError, SyntaxError):
            found.append(ast.literal_eval(quoted))
    found += [n for n, words in enumerate(SPELLED) if re.search(rf"(?i)\b({words})\b", text)]
    for match in NUMBER.finditer(text):
        number = float(match[0].replace(",", ""))
        money = re.search(r"(?i)[$€£]|dollar|euro|pound", text[max(0, match.start() - 1) : match.end() + 8])
        found += [int(number) if number.is_integer() else number, *[round(100 * number)] * bool(money)]
    return list(dict.fromkeys(found))


def _constants(value: object, hints: Sequence[object]) -> Iterator[object]:
    if isinstance(value, bool):
        yield not value
    elif isinstance(value, str):
        parts = list(re.finditer(r"\w+", value))[:6]
        yield from (hint for hint in hints if isinstance(hint, str))
        yield from (value[: p.start()] + h + value[p.end() :] for h in hints if isinstance(h, str) for p in parts)
        yield from ["", " ", *(part[0] for part in parts[:1]), value.swapcase(), f"{value} ", f"{value} {value}"]
        yield from (value + mark + "x" for mark in dict.fromkeys(re.findall(r"[^\w\s]", value)))
    elif isinstance(value, int | float):
        yield from [*(hint for hint in hints if isinstance(hint, int | float)), 0, -1, 1, value + 1, value - 1, 1000]
    yield None


def _others(node: ast.AST, hints: Sequence[object]) -> Iterator[str]:
    if isinstance(node, ast.Constant):
        yield from map(repr, _constants(node.value, hints))
    elif isinstance(node, ast.List | ast.Tuple) and isinstance(node.ctx, ast.Load):
        fewer = [[], node.elts[:1], node.elts[1:], node.elts * 2, [*node.elts, ast.Constant(None)]]
        yield from [*(ast.unparse(type(node)(items)) for items in fewer), "None"]
    elif isinstance(node, ast.Dict):
        for at in range(len(node.keys)):
            yield ast.unparse(ast.Dict(node.keys[:at] + node.keys[at + 1 :], node.values[:at] + node.values[at + 1 :]))
        yield from ["{}", "None"]
    elif isinstance(node, ast.Call):
        for at in range(len(node.keywords)):
            yield ast.unparse(ast.Call(node.func, node.args, node.keywords[:at] + node.keywords[at + 1 :]))
        for at in (at for at, argument in enumerate(node.args) if isinstance(argument, ast.Name | ast.Call)):
            for value in ast.List(), ast.Constant(None):
                yield ast.unparse(ast.Call(node.func, [*node.args[:at], value, *node.args[at + 1 :]], node.keywords))


def variants(probe: Probe, hints: Sequence[object]) -> Iterator[Probe]:
    """Those that use a hint come first."""
    source, bodies = Source.decode("probe.py", probe.body.encode()), list[str]()
    own = [node.value for node in nodes(source) if isinstance(node, ast.Constant) and type(node.value) is int][:4]
    hints = [*hints, *(hint + n for hint in hints if isinstance(hint, int) for n in own)]  # It may be a difference.
    formatted = {inner for node in nodes(source) if isinstance(node, ast.JoinedStr) for inner in ast.walk(node)}
    for node in (node for node in nodes(source) if isinstance(node, ast.expr) and node not in formatted):
        bodies += [spliced(source, [(Span.of(node), text)]).text for text in _others(node, hints)]
    steps = [*probe.setup, probe.call]
    actions = [at for at, step in enumerate(steps[:-1]) if isinstance(ast.parse(step).body[0], ast.Expr)]
    bodies += ["\n".join(step for at, step in enumerate(steps) if at not in gone) for gone in (actions, *zip(actions))]
    bodies += ["\n".join([*steps[:-1], *steps[-1:] * times]) for times in (2, 3, 4)]
    bodies += ["\n".join([*steps[: at + 1], *steps[at:]]) for at in actions]
    bodies.sort(key=lambda body: not any(body.count(str(h)) > probe.body.count(str(h)) for h in hints))
    yield from (replace(probe, body=body) for body in dict.fromkeys(bodies) if body != probe.body and tree(body))
