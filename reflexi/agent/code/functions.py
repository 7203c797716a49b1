"""What a Python function's own syntax tree says: its parameters, its examples, and whether it is a stub."""

import ast
import re
from functools import lru_cache
from textwrap import dedent

from reflexi.agent.code import examples
from reflexi.agent.code.examples import Case
from reflexi.agent.code.lines import indent, indent_steps
from reflexi.agent.code.source import Edit, Source
from reflexi.agent.code.syntax import PYTHON, Unit, standalone, tree

Function = ast.FunctionDef | ast.AsyncFunctionDef


def tidied(text: str) -> str:
    """In one plain layout, or "" if it does not parse."""
    return f"{ast.unparse(module)}\n" if (module := tree(text)) else ""


@lru_cache(maxsize=512)
def definition(source: Source, unit: Unit) -> Function | None:
    if source.language is not PYTHON or not unit.names:
        return None
    module = tree("\n".join(standalone(PYTHON, source.lines, unit, source.lines[unit.start : unit.stop])))
    return next((node for node in ast.walk(module) if isinstance(node, Function)), None) if module else None


def required(function: Function) -> list[ast.arg]:
    positional = function.args.posonlyargs + function.args.args
    return positional[: len(positional) - len(function.args.defaults)]


def examples_of(source: Source, unit: Unit) -> list[Case]:
    if not (function := definition(source, unit)) or not (doc := ast.get_docstring(function)):
        return []
    found = examples.find(doc, unit.title, [arg.arg for arg in required(function)] * (len(unit.names) == 1))
    if not found and "\\" in unit.doc:  # An escape meant for an example has broken its line.
        return examples.find(unit.doc, unit.title)
    return found


def is_stub(source: Source, unit: Unit, *, needed: bool = False) -> bool:
    """Whether a body is still to be written. Unless a failing test has `needed` it, it may be empty by design."""
    if not (function := definition(source, unit)):
        return False
    body = "\n".join(map(ast.unparse, function.body[bool(unit.doc) :]))
    empty = re.fullmatch(r"|pass|\.\.\.|raise NotImplementedError.*", body) or (needed and body == "return")
    if not empty or unit.body >= unit.stop:
        return False
    text = "\n".join(source.lines[unit.start : unit.stop])
    if needed or re.search(r"\b(TODO|FIXME)\b", text):
        return not re.search(r"@.*(abstract|overload)", text)
    promises = re.search(r"(?i)\breturns?\b|>>>|-> (?!None)", text) or examples_of(source, unit)
    # An exception with a reason of its own, such as a system that is not supported, is there to stay.
    unfinished = (
        promises
        if body in ("", "pass")
        else re.search(r"(?i)^[^'\"]*$|implement.*['\"]", body.removeprefix("raise NotImplementedError"))
    )
    return bool(len(unit.names) == 1 and unit.doc and not function.decorator_list and unfinished)


def signature(source: Source, unit: Unit) -> str:
    """Without its decorators, and at the left margin."""
    lines = source.lines[unit.start : unit.body]
    start = next(row for row, line in enumerate(lines) if re.match(r"\s*(async +)?def ", line))
    return dedent("\n".join(lines[start:])).rstrip()


def filling(source: Source, unit: Unit, body: str) -> Edit:
    """The edit that gives a stub `body`, in the file's own indentation. Comments stay, but for a TODO."""
    lines, start = [line for line in body.split("\n") if line.strip()], max(unit.body, unit.doc_lines.stop)
    level, theirs = indent(source.lines[unit.start]), indent(lines[0]) or "    "
    step = next(iter(indent_steps(source.lines[unit.start : unit.stop])), "    ")
    moved = [level + indent(line).replace(theirs, step) + line.lstrip() for line in lines]
    comments = [line for line in source.lines[start : unit.stop] if re.match(r"\s*#(?!.*\b(TODO|FIXME)\b)", line)]
    return Edit(start, unit.stop, (*comments, *moved))
