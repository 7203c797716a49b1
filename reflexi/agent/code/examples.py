"""Reads the examples out of a docstring or a task, in the styles that people write them."""

import ast
import builtins
import doctest
import re
import warnings
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from reflexi.agent.code.lines import LEXEME

MOST = 12
SPELLINGS = {"true": "True", "false": "False", "null": "None"}
RETURNS = r"(?:(?:should|will|must|would) )?(?:returns?|gives?|yields?|equals?|evaluates to)\b"
GIVES = re.compile(rf"`*[ \t]*(?:#[ \t]*)?(?:=+>|-+>|[➞→⇒]|==?|{RETURNS}|is\b|should be\b|(?<=#) ?|(?<=# ))[ \t:]*`*")
RESULT = re.compile(rf"(?i)\b(?:(?:output|result|answer)(?: should be| is| will be)?|{RETURNS})[ \t]*[:=]?\s*`*")
GOES_ON = re.compile(r"\w|[ \t]*([-+*/%<>=(\[^]|\.\w|\.\.|(if|or|when|for|times|plus|minus)\b|, *[-\d'\"\[(])")
SHOWING = re.compile(r"(?im)^[ \t]*(?:>>>|(?:for )?examples?\b[ \d]*(?::|$)|(?:assert )?\w+\(.*\).*(?:=[=>]|->|➞))")


class Span(NamedTuple):
    text: str
    stop: int


class Case(NamedTuple):
    code: str = "None"
    """An expression, evaluated among the program's names after the statements in `setup`."""
    expected: str | None = None
    """Its value as a literal. With none, the case only has to run."""
    setup: str = ""
    stdin: str | None = None
    """With this, the program runs as a script, and `expected` is its output."""


def _parsed(text: str) -> ast.expr | None:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(text.strip(), mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def literal(node: ast.expr | None) -> str | None:
    """A plain value as Python would print it."""
    if not node or any(isinstance(n, ast.Constant) and n.value is ... for n in ast.walk(node)):
        return None
    try:
        return repr(ast.literal_eval(node))
    except (ValueError, TypeError):
        return None


def plain_call(node: ast.expr | None) -> bool:
    return isinstance(node, ast.Call) and all(map(literal, [*node.args, *(k.value for k in node.keywords)]))


def _term(text: str, start: int) -> Span | None:
    """The word, number, string or bracketed group at `start`."""
    words, depth = [], 0
    for match in LEXEME.finditer(text, start, start + 1000):
        words.append(SPELLINGS.get(match[0], match[0]))
        depth += (match[0] in "([{") - (match[0] in ")]}")
        prefix = match[0] == "-" or (match[0] in ("b", "r") and text[match.end() :][:1] in "'\"")
        if depth <= 0 and not prefix:
            return Span("".join(words), match.end())
    return None


def _value(text: str, start: int) -> Span | None:
    term = _term(text, start)
    return Span(value, term.stop) if term and (value := literal(_parsed(term.text))) else None


def _result(text: str, start: int) -> str | None:
    """A value that is the whole of a result, and not the start of a formula."""
    value = _value(text, start)
    return value.text if value and not GOES_ON.match(text, value.stop) else None


def _calls(text: str, name: str | None) -> Iterator[Case]:
    """`f(1) == 2`, `f(1) -> 2`, `f(1) returns 2` and the like."""
    for match in re.finditer(r"(?<![\w.])([^\W\d]\w*)(?=\()", text):
        wanted = match[1] == name if name else not hasattr(builtins, match[1])
        alone = not re.search(r"([-+*/%(\[,]|[^=]=|\bnot)\s*$", text[: match.start()].rpartition("\n")[2].lstrip(" -*"))
        arguments = wanted and alone and _term(text, match.end())
        if arguments and (call := _parsed(match[1] + arguments.text)) and plain_call(call):
            gives = GIVES.match(text, arguments.stop)
            if gives and text[gives.end() :][:1] != "\n" and (expected := _result(text, gives.end())):
                yield Case(ast.unparse(call), expected)


def _doctests(text: str) -> Iterator[Case]:
    """Those that show a plain value. Statements before one are its set-up."""
    try:
        examples = doctest.DocTestParser().get_examples(re.sub(r"(?m)^[ \t]+", "", text))
    except ValueError:
        return
    setup = ""
    for example in (e for e in examples if not (e.options.get(doctest.SKIP) or e.exc_msg)):
        source, value = _parsed(example.source), _value(example.want, 0)
        whole = value and not example.want[value.stop :].partition("\n")[0].partition("#")[0].strip()
        prints = re.search(r"\bp?print\(", example.source)
        if source and value and whole and not prints and not isinstance(source, ast.Compare):
            yield Case(ast.unparse(source), value.text, setup)
        if (
            not (plain_call(source) and isinstance(getattr(source, "func", None), ast.Name))
            and "==" not in example.source
        ):
            setup += example.source


def _arguments(text: str, parameters: Sequence[str]) -> list[str]:
    """`a = 1, b = 2`, or `Input: 1, 2`."""
    mentions = [[*re.finditer(rf"\b{re.escape(name)}\s*[=:]\s*", text)] for name in parameters]
    named = [value.text for found in mentions if found and (value := _value(text, found[-1].end()))]
    if len(named) == len(parameters):
        return named
    given = re.search(r"(?i)\binput\s*:\s*(.*)\s*$", text)
    node = _parsed(f"[{given[1]}]") if given else None
    return [*filter(None, map(literal, node.elts))] if isinstance(node, ast.List) else []


def _described(text: str, name: str, parameters: Sequence[str]) -> Iterator[Case]:
    """`For a = 1 the output should be 2`, or `Input:` and `Output:` lines."""
    start = 0
    for match in RESULT.finditer(text):
        before, start = text[max(start, match.start() - 400) : match.start()], match.end()
        arguments = _arguments(before, parameters) if re.search(r"(?i)\b(for|input|given|with|if)\b", before) else []
        if len(arguments) == len(parameters) and (expected := _result(text, match.end())):
            yield Case(f"{name}({', '.join(arguments)})", expected)


def prose(text: str) -> str:
    """What a docstring says before its examples begin."""
    return SHOWING.split(text, maxsplit=1)[0].rstrip() or text


def find(text: str, name: str | None = None, parameters: Sequence[str] = ()) -> list[Case]:
    """The examples of the function `name`, or of any. A call that is given two results is dropped."""
    found = [
        *_doctests(text),
        *_calls(text, name),
        *(_described(text, name, parameters) if name and parameters else ()),
    ]
    results: dict[tuple[str, str], set[str | None]] = {}
    for case in found:
        results.setdefault((case.code, case.setup), set()).add(case.expected)
    return [case for case in dict.fromkeys(found) if len(results[case.code, case.setup]) == 1][:MOST]
