"""Inputs for a function that no test exercises: its callers', others like them, and some of its declared types."""

import ast
import re
from collections.abc import Iterator, Sequence
from pathlib import PurePosixPath
from random import Random
from typing import Any

from reflexi.agent.code.examples import Case, literal, plain_call
from reflexi.agent.code.functions import Function, required
from reflexi.agent.code.lines import words
from reflexi.agent.code.source import Source
from reflexi.agent.code.syntax import tree
from reflexi.agent.project.project import TEST_FILE
from reflexi.agent.testing.report import TestReport

FILES, INPUTS = 200, 20
SAMPLES = {"int": ["3", "10", "7"], "float": ["2.5", "0.5", "4.0"], "bool": ["True", "False", "True"]}
SAMPLES |= {"str": ["'abc'", "'Hello world'", "'a'"], "bytes": ["b'abc'", "b'Hello'", "b'a'"]}


def _unguarded(node: ast.AST) -> Iterator[ast.Call]:
    """A caller that catches exceptions may be counting on one."""
    if isinstance(node, ast.Call):
        yield node
    if not isinstance(node, ast.Try | ast.With | ast.Lambda):
        for child in ast.iter_child_nodes(node):
            yield from _unguarded(child)


def from_callers(report: TestReport, source: Source) -> dict[str, list[str]]:
    """Calls with plain arguments to each of a file's functions, as the project's own code makes them."""
    stem, names = PurePosixPath(source.path).stem, {unit.title for unit in source.units}
    paths = [path for path in report.scope.project.files if path.endswith(".py") and not TEST_FILE.search(path)]
    paths.sort(key=lambda path: PurePosixPath(path).parent != PurePosixPath(source.path).parent)
    found: dict[str, list[str]] = {}
    for other in filter(None, map(report.source, dict.fromkeys([source.path, *paths[:FILES]]))):
        imports = re.findall(rf"(?m)^\s*from [\w.]*\b{re.escape(stem)} import (.*)", other.text)
        bare = names if other is source else names & words(imports)
        module = tree(other.text) if bare or f"{stem}." in other.text else None
        for call in filter(plain_call, _unguarded(module) if module else ()):
            owner, _, name = ast.unparse(call.func).rpartition(".")
            if name in (names if owner == stem else () if owner else bare):
                found.setdefault(name, []).append(ast.unparse(ast.Call(ast.Name(name), call.args, call.keywords)))
    return found


def _samples(annotation: ast.expr | None) -> list[str]:
    text = ast.unparse(annotation) if annotation else ""
    if match := re.fullmatch(r"(?:[Ll]ist|Sequence|Iterable)\[(\w+)\]", text):
        items = SAMPLES.get(match[1], [])
        return [f"[{', '.join(chosen)}]" for chosen in (items, items[::-1] + items[:1], items[:2]) if items]
    return SAMPLES.get(text, [])


def from_annotations(function: Function) -> list[str]:
    columns = [_samples(arg.annotation) for arg in required(function)]
    return [f"{function.name}({', '.join(row)})" for row in zip(*columns, strict=False)]


def _mutate(value: Any, others: list[Any], rng: Random) -> Any:
    """A value like `value`: near it, or mixed with others that the tests gave the same parameter."""
    other = rng.choice([o for o in others if type(o) is type(value)] or [value])
    if isinstance(value, bool) or value is None or isinstance(value, dict | set | bytes):
        return other
    if isinstance(value, int | float):
        near = rng.choice([value, other]) + rng.choice([-2, -1, 1, 2, 3, 5, 7])
        return near if near >= min(o for o in [value, *others] if isinstance(o, int | float)) else value + 1
    items = list(value)
    pool = [item for sequence in [value, *others] if type(sequence) is type(value) for item in sequence]
    for _ in range(rng.randint(1, 3)) if pool else ():
        at, item = rng.randint(0, len(items)), rng.choice(pool)
        fresh = item if isinstance(value, str) or rng.random() < 0.5 else _mutate(item, pool, rng)
        items[at : at + rng.randint(0, 1)] = [fresh] * (rng.random() < 0.8)
    return "".join(items) if isinstance(value, str) else type(value)(items)


def _inputs_like(calls: Sequence[Sequence[str]], rng: Random) -> list[list[str]]:
    """`calls` are argument lists of one length, as source."""
    seeds = []
    for call in calls:
        try:
            seeds.append([ast.literal_eval(argument) for argument in call])
        except (ValueError, SyntaxError):  # Such as inf, which has no literal.
            continue
    columns = [list(column) for column in zip(*seeds, strict=True)]
    return [
        [repr(_mutate(v, column, rng) if rng.random() < 0.8 else v) for v, column in zip(seed, columns, strict=True)]
        for seed in (rng.choices(seeds, k=3 * INPUTS) if seeds else [])
    ]


def like(calls: Sequence[str], name: str, rng: Random) -> list[Case]:
    """Those of `calls` that give `name` plain arguments, then new ones near them. The shortest come first."""
    modules = [module for module in map(tree, calls) if module and isinstance(module.body[0], ast.Expr)]
    nodes = [node for module in modules if isinstance(node := getattr(module.body[0], "value", None), ast.Call)]
    nodes = [node for node in nodes if plain_call(node) and ast.unparse(node.func) == name]
    seeds = [[literal(arg) or "" for arg in node.args] for node in nodes if not node.keywords]
    seeds = [seed for seed in seeds if len(seed) == len(seeds[0])]
    fresh = dict.fromkeys(f"{name}({', '.join(arguments)})" for arguments in _inputs_like(seeds, rng))
    return [Case(code) for code in dict.fromkeys([*map(ast.unparse, nodes), *sorted([*fresh][:INPUTS], key=len)])]
