"""Function boundaries and quick syntax checks, through tree-sitter.

It reads broken files. Its grammar lags behind Python's, so Python's own parser is asked about what it rejects. The
project's toolchain has the last word on syntax.
"""

import ast
import importlib
import inspect
import re
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import PurePosixPath

import tree_sitter
from tree_sitter import Node

from reflexi.agent.code.lines import openers


@dataclass(frozen=True)
class Language:
    name: str
    comment: str
    grammar: str | None = None


PYTHON = Language("python", "#", "python.language")
JAVASCRIPT = Language("javascript", "//", "javascript.language")
TYPESCRIPT = Language("typescript", "//", "typescript.language_typescript")
LANGUAGES = {
    **dict.fromkeys([".py", ".pyw"], PYTHON),
    **dict.fromkeys([".js", ".mjs", ".cjs", ".jsx"], JAVASCRIPT),
    **dict.fromkeys([".ts", ".mts", ".cts"], TYPESCRIPT),
    ".tsx": Language("typescript", "//", "typescript.language_tsx"),
    ".rs": Language("rust", "//", "rust.language"),
    ".go": Language("go", "//", "go.language"),
    **{f".{name}": Language(name, "//") for name in ["c", "h", "cc", "cpp", "hpp", "cs", "java", "kt", "swift", "php"]},
}
FUNCTIONS = {"function_definition", "function_declaration", "generator_function_declaration", "method_definition"}
FUNCTIONS |= {"arrow_function", "function_expression", "function_item", "method_declaration"}


@dataclass(frozen=True)
class Unit:
    """An outermost function, or the code between two of them. Lines count from 0."""

    start: int
    stop: int
    names: tuple[str, ...] = ()
    """The classes around a function, then its own name."""
    body: int = 0
    """The first line after a function's signature."""
    doc: str = ""
    doc_lines: range = range(0)
    is_test: bool = False

    @property
    def title(self) -> str:
        return ".".join(self.names) or "top-level code"


def language_of(path: str, data: bytes = b"") -> Language:
    suffix = PurePosixPath(path).suffix.lower()
    if not suffix and re.match(rb"#![^\n]*python", data):
        return PYTHON
    return LANGUAGES.get(suffix) or Language(suffix.removeprefix("."), "#")


@cache
def _grammar(name: str) -> tree_sitter.Language:
    module, function = name.split(".")
    return tree_sitter.Language(getattr(importlib.import_module(f"tree_sitter_{module}"), function)())


def parse(language: Language, lines: Sequence[str]) -> Node | None:
    if not language.grammar:
        return None
    return tree_sitter.Parser(_grammar(language.grammar)).parse("\n".join([*lines, ""]).encode()).root_node


def parse_roughly(language: Language, lines: Sequence[str]) -> Node:
    """Where the language has no grammar here, a like one still finds the calls and the names."""
    root = parse(language, lines) or parse(JAVASCRIPT if language.comment == "//" else PYTHON, lines)
    assert root
    return root


def tree(text: str) -> ast.Module | None:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(text)
    except (SyntaxError, ValueError, RecursionError):
        return None


def broken(language: Language, root: Node | None, lines: Sequence[str]) -> bool:
    """`root` is what `parse` made of the lines."""
    return bool(root and root.has_error and not (language is PYTHON and tree("\n".join(lines))))


def text_of(node: Node | None) -> str:
    return (node.text or b"").decode() if node else ""


def children_of(node: Node) -> list[Node]:
    """Without punctuation or comments."""
    return [child for child in node.named_children if "comment" not in child.type]


def _function(node: Node, classes: tuple[str, ...], lines: Sequence[str], language: Language) -> Unit:
    parent = node.parent or node
    start = (parent if parent.type == "decorated_definition" else node).start_point.row
    name = text_of(node.child_by_field_name("name") or parent.child_by_field_name("name")) or "function"
    body = node.child_by_field_name("body") or node
    if language is PYTHON:
        first_line = next((child.end_point.row for child in node.children if child.type == ":"), start) + 1
        first = next(iter(children_of(body)), body)
        doc, doc_lines = "", range(0)
        if first.child_count == 1 and first.children[0].type == "string" and first.start_point.row >= first_line:
            doc = inspect.cleandoc("".join(map(text_of, first.children[0].children[1:-1]))).strip()
            doc_lines = range(first.start_point.row, first.end_point.row + 1)
        is_test = name.startswith("test_") and any("assert" in line for line in lines[start : node.end_point.row + 1])
        return Unit(start, node.end_point.row + 1, (*classes, name), first_line, doc, doc_lines, is_test)
    top = start
    while top and (text := lines[top - 1].strip()).startswith(("//", "#[")) | text.endswith("*/"):
        top -= 1
        while text.endswith("*/") and top and "/*" not in lines[top]:
            top -= 1
    above = [line for line in lines[top:start] if not line.lstrip().startswith("#[")]
    doc = "\n".join(re.sub(r"^\s*(/\*+|/+|\*(?!/))? ?|\*/\s*$", "", line) for line in above).strip()
    is_test = "tests" in classes or any("#[test]" in line for line in lines[top:start])
    return Unit(start, node.end_point.row + 1, (*classes, name), body.start_point.row + 1, doc, range(0), is_test)


def _functions(root: Node, lines: Sequence[str], language: Language) -> Iterator[Unit]:
    pending: list[tuple[Node, tuple[str, ...]]] = [(root, ())]
    while pending:
        node, classes = pending.pop()
        if node.type in FUNCTIONS:
            yield _function(node, classes, lines, language)
        elif not (language is PYTHON and node.type == "expression_statement"):
            if node.type in ("class_definition", "class_declaration", "mod_item"):
                classes = (*classes, text_of(node.child_by_field_name("name")))
            pending += [(child, classes) for child in reversed(node.named_children)]


def _python_functions(node: ast.AST, lines: Sequence[str], classes: tuple[str, ...] = ()) -> Iterator[Unit]:
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.FunctionDef | ast.AsyncFunctionDef):
            start, first = min(n.lineno for n in [child, *child.decorator_list]) - 1, child.body[0]
            body, doc = (
                min(n.lineno for n in [first, *getattr(first, "decorator_list", ())]) - 1,
                ast.get_docstring(child),
            )
            doc_lines = range(body, first.end_lineno or 0) if doc and body >= child.lineno else range(0)
            while body > child.lineno and lines[body - 1].strip()[:1] in ("", "#"):
                body -= 1
            is_test = child.name.startswith("test_") and any(isinstance(n, ast.Assert) for n in ast.walk(child))
            names, stop = (*classes, child.name), child.end_lineno or 0
            yield Unit(start, stop, names, max(body, child.lineno), doc or "", doc_lines, is_test)
        elif not isinstance(child, ast.expr):
            yield from _python_functions(
                child, lines, (*classes, child.name) if isinstance(child, ast.ClassDef) else classes
            )


def units(language: Language, lines: Sequence[str]) -> list[Unit]:
    """Units that cover every line once, in order."""
    root, found, done = parse(language, lines), [], 0
    module = tree("\n".join(lines)) if root and root.has_error and language is PYTHON else None
    for function in _python_functions(module, lines) if module else _functions(root, lines, language) if root else ():
        if function.start >= done:
            found += [Unit(done, function.start)] * (function.start > done) + [function]
            done = function.stop
    return found + [Unit(done, len(lines))] * (done < len(lines))


def standalone(language: Language, lines: Sequence[str], unit: Unit, text: Sequence[str]) -> list[str]:
    """`text`, which stands in for a function, wrapped in just enough to parse alone. The wrapping keeps its lines."""
    if language is PYTHON:
        wrappers = [" " * level + f"class {name}:" for level, name in enumerate(unit.names[:-1])]
        return (wrappers or (["if 1:"] if lines[unit.start][:1].isspace() else [])) + list(text)
    around = [lines[row] for row in openers(lines, unit.start, 0)]
    return [*around, *text, *["}"] * len(around)]
