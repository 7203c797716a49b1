"""The probes to start from: what the user's tests do, or else a call made up from a function's signature."""

import ast
import posixpath
import re
from collections.abc import Iterator, Sequence
from itertools import islice, product

from reflexi.agent.code.functions import Function, definition, required
from reflexi.agent.code.lines import indent, words
from reflexi.agent.code.source import Source
from reflexi.agent.code.spans import nodes
from reflexi.agent.code.syntax import Unit
from reflexi.agent.probing.probe import Probe
from reflexi.agent.project.project import TEST_FILE
from reflexi.agent.testing.cases import module_of
from reflexi.agent.testing.discovery import test_files
from reflexi.agent.testing.report import TestReport

SAMPLES = {"int": "3", "float": "2.5", "bool": "True", "str": "'abc'", "bytes": "b'abc'", "dict": "{}", "list": "[]"}
STANDARD = {"date": ("datetime", "2024, 3, 1"), "datetime": ("datetime", "2024, 3, 1, 9"), "time": ("datetime", "9")}
STANDARD |= {"timedelta": ("datetime", "1"), "Decimal": ("decimal", "'2.5'"), "Path": ("pathlib", "'abc'")}
UNTYPED = ["[3, 1]", "'abc'", "3", "{}", "[{}]"]
NEW_FILE, DEPTH, GUESSES = "test_reflexi_probes.py", 3, 25


def _checked(statement: ast.stmt) -> ast.expr | None:
    """The expression that an assertion is about."""
    call = statement.value if isinstance(statement, ast.Expr) else None
    if isinstance(call, ast.Call) and ast.unparse(call.func).startswith("self.assert") and call.args:
        return call.args[0]
    if not isinstance(statement, ast.Assert):
        return None
    sides = [statement.test.left, *statement.test.comparators] if isinstance(statement.test, ast.Compare) else []
    return next(
        (side for side in sides if any(isinstance(n, ast.Call) for n in ast.walk(side))), [*sides, statement.test][0]
    )


def _given(file: Source, test: Function) -> dict[str, str]:
    """Plain values that a test gets from outside itself, so that they can be varied too."""
    found, used = {}, words([ast.unparse(test)])
    for node in getattr(nodes(file)[0], "body", ()):
        if isinstance(node, ast.Assign) and (name := ast.unparse(node.targets[0])) in used:
            found[name] = ast.unparse(node.value)
        elif (
            isinstance(node, ast.FunctionDef)
            and node.name in [arg.arg for arg in test.args.args]
            and not node.args.args
        ):
            only = node.body[bool(ast.get_docstring(node)) :][0]
            found |= {node.name: ast.unparse(only.value)} if isinstance(only, ast.Return) and only.value else {}
    for mark in (mark for mark in test.decorator_list if "parametrize" in ast.unparse(mark)):
        names, rows = [*getattr(mark, "args", ()), None, None][:2]
        if names and isinstance(rows, ast.List | ast.Tuple) and rows.elts:
            targets = re.findall(r"\w+", ast.unparse(names))
            values = getattr(rows.elts[0], "elts", getattr(rows.elts[0], "args", [])) if targets[1:] else rows.elts
            found |= dict(zip(targets, map(ast.unparse, values), strict=False))
    return found


def _from_test(file: Source, unit: Unit) -> Iterator[Probe]:
    """One for each of its assertions."""
    if not (test := definition(file, unit)):
        return
    given, marks = _given(file, test), [f"@{ast.unparse(mark)}" for mark in test.decorator_list]
    parameters = ", ".join(arg.arg for arg in test.args.args if arg.arg not in given)
    signature = f"{'async ' * isinstance(test, ast.AsyncFunctionDef)}def test_{{}}({parameters}):"
    head, steps = "\n".join([*(mark for mark in marks if "parametrize" not in mark), signature]), list[str]()
    for statement in test.body[bool(unit.doc) :]:
        if checked := _checked(statement):
            body = [*steps, ast.unparse(checked)]
            own = [f"{name} = {value}" for name, value in given.items() if name in words(body)]
            yield Probe(file, unit.stop, head, "\n".join([*own, *body]), indent(file.lines[unit.start]))
        elif not re.search(r"\bassert|\braises\b", ast.unparse(statement)):
            steps.append(ast.unparse(statement))


def from_tests(report: TestReport, source: Source, unit: Unit) -> Iterator[Probe]:
    """From the passing tests that run a function."""
    span = range(unit.start, unit.stop)
    reaching = (r for r in report.results.values() if r.passed and not r.opaque and r.reaches(source.path, span))
    for path, name in dict.fromkeys((report.collected.files.get(r.id, ""), r.id.split("[")[0]) for r in reaching):
        if path.endswith(".py") and TEST_FILE.search(path) and (file := report.source(path)):
            parts = tuple(re.split(r"::|\.", name))
            own = (test for test in file.units if test.names and parts[-len(test.names) :] == test.names)
            yield from (probe for test in own for probe in _from_test(file, test))


class Maker:
    """Writes values of annotated types, and keeps the imports that they need."""

    def __init__(self, report: TestReport, source: Source) -> None:
        self._project, self.imports = report.scope.project, list[str]()
        wanted = words(ast.unparse(node) for node in nodes(source) if isinstance(node, ast.Import | ast.ImportFrom))
        near = (p for p in self._project.files if p.endswith(".py") and posixpath.basename(p)[:-3] in wanted)
        files = [*filter(None, map(report.source, near)), source]
        self._classes = {n.name: (file, n) for file in files for n in nodes(file) if isinstance(n, ast.ClassDef)}

    def imported(self, source: Source, name: str) -> str:
        base, module = module_of(self._project, source.path)
        inside = posixpath.relpath(f"/{base}", f"/{self._project.name(self._project.folder)}").split("/")
        self.imports.append(
            f"from {'.'.join([*(part for part in inside if part not in ('.', 'src')), module])} import {name}"
        )
        return name

    def instance(self, name: str, depth: int = 0) -> str | None:
        if name not in self._classes or depth > DEPTH:
            return None
        file, node = self._classes[name]
        made = next((n for n in node.body if isinstance(n, ast.FunctionDef) and n.name == "__init__"), None)
        fields = [n.annotation for n in node.body if isinstance(n, ast.AnnAssign) and not n.value]
        types = [arg.annotation for arg in required(made)[1:]] if made else fields
        return f"{self.imported(file, name)}({', '.join(self.values(kind, depth + 1)[0] for kind in types)})"

    def values(self, annotation: ast.expr | None, depth: int = 0) -> list[str]:
        kind = ast.unparse(annotation).strip("'").replace("| None", "").strip() if annotation else ""
        if isinstance(annotation, ast.Subscript):
            outer, inner = ast.unparse(annotation.value).lower(), getattr(annotation.slice, "elts", [annotation.slice])
            items = [self.values(item, depth + 1)[0] for item in inner if ast.unparse(item) != "..."]
            forms = {"dict|mapping": f"{{{': '.join(items)}}}", "optional": items[0], "tuple": f"({', '.join(items)},)"}
            return [next((text for key, text in forms.items() if re.search(key, outer)), f"[{items[0]}]")]
        if kind in STANDARD and kind not in self._classes:
            self.imports.append(f"from {STANDARD[kind][0]} import {kind}")
            return [f"{kind}({STANDARD[kind][1]})"]
        return [value] if (value := SAMPLES.get(kind) or self.instance(kind, depth)) else UNTYPED


def made_up(report: TestReport, source: Source, unit: Unit, *, unittest: bool) -> Iterator[Probe]:
    if not (function := definition(source, unit)) or len(unit.names) > 2:
        return
    maker, marks = Maker(report, source), [*map(ast.unparse, function.decorator_list)]
    callee, arguments = maker.imported(source, unit.names[0]), required(function)
    if unit.names[1:]:
        arguments = arguments["staticmethod" not in marks :]
        owner = callee if {"staticmethod", "classmethod"} & {*marks} else maker.instance(callee)
        callee = callee if function.name == "__init__" else f"{owner}.{function.name}"
    columns = [maker.values(arg.annotation) for arg in arguments]
    folder = posixpath.dirname(
        [*test_files(report.scope), f"{report.scope.project.name(report.scope.project.folder)}/"][0]
    )
    text = b"import unittest\n\n\nclass Tests(unittest.TestCase):\n    pass\n" * unittest
    file = Source.decode(posixpath.normpath(f"./{folder}/{NEW_FILE}"), text)
    for values in _some(columns):
        call, imports = (
            callee + f"({', '.join(values)})" * ("property" not in " ".join(marks)),
            [*dict.fromkeys(maker.imports)],
        )
        if isinstance(function, ast.AsyncFunctionDef):
            call, imports = f"asyncio.run({call})", ["import asyncio", *imports]
        head = f"def test_{{}}({'self' * unittest}):"
        yield Probe(file, len(file.lines), head, "\n".join([*imports, call]), "    " * unittest)


def _some(columns: Sequence[Sequence[str]]) -> list[tuple[str, ...]]:
    rows = list(islice(product(*columns), 20 * GUESSES))
    return rows[:: 1 + len(rows) // (GUESSES + 1)]
