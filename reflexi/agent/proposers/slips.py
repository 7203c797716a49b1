"""Single edits that undo common slips. They need no model, and each costs only a test run."""

import math
import re
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Sequence
from difflib import get_close_matches

from reflexi.agent.code.focus import Focus, Version
from reflexi.agent.code.lines import LEXEME, STRING, WORD, indent, split_comment, statement_end, words
from reflexi.agent.code.neighbours import simpler, swaps
from reflexi.agent.code.syntax import PYTHON

BASE_COST = 5.0
MOST_NAMES = 10
OPERAND = r"[\w.]+(?:\((?:[^()]|\([^()]*\))*\)|\[[^\[\]]*\])?"
MISSING = re.compile(r"(?:NameError: name|has no attribute|unexpected keyword argument) '(\w+)'(.*)")
SHARED_DEFAULT = re.compile(r"(\w+)(: [^=,]+?(?:\[.*?\])?)?( ?= ?)(\[\]|\{\}|(?:set|list|dict)\(\))")
# Each match of a pattern gives one edit for each replacement.
PATTERNS: list[tuple[float, str, list[str | Callable[[re.Match[str]], str]]]] = [
    (0.5, r"(?<!is )\bnot (?!in\b)|!(?=[\w(])", [""]),
    (0.5, r"\b(?:is not|not (in))\b", [lambda match: match[1] or "is"]),
    (0.5, r"\bis (?!not\b)", ["is not "]),
    (0.5, r" ?[-+] ?1\b(?!\.)", [""]),
    (0.3, r"(?<=\brange\()[1-9], ?", [""]),
    (1.0, r"(?<!not) in ", [" not in "]),
    (1.0, r"\b(if|while|and|or|return) (?=[\w(])(?!not\b)", [r"\1 not "]),
    (1.0, rf"(?<=[(\[])({OPERAND}), ?({OPERAND})(?=[,)\]])", [r"\2, \1"]),
    (1.5, rf"(?<=, )({OPERAND}), ?({OPERAND})(?=[,)\]])", [r"\2, \1"]),
    (1.5, rf"(?<![\w.])({OPERAND})( ?(?:[-/%+]|//) ?)({OPERAND})", [r"\3\2\1"]),
    (1.5, r"\blen\([\w.]+\)|\.length\b", [r"\g<0> - 1", r"\g<0> + 1"]),
    (1.5, r"(?<=if )not ([\w.]+)(?=:| and| or| else)", [r"\1 is None"]),
    (1.5, r"(?<=if )([\w.]+)(?=:| and| or| else)", [r"\1 is not None"]),
    (1.5, r"(?<=if )([\w.]+) is (not )?None", [lambda match: match[1] if match[2] else f"not {match[1]}"]),
    (2.0, r"(?<=[a-zA-Z_])(?=\]|:[^ ]|\):$|, [-\w]+\):$)", [" + 1", " - 1"]),
    (2.5, r"\.\w+\(\)", [""]),
    (2.5, rf", ?(?:{OPERAND}|{STRING})(?=[,)\]])|(?<=[(\[])(?:{OPERAND}|{STRING}), ?", [""]),
]
# Calls that are often forgotten, for Python.
WRAPPERS = [f"{name}({{}})" for name in ("abs", "len", "str", "int", "list", "sorted")]
WRAPPERS += [f"{{}}.{name}()" for name in ("lower", "strip", "copy", "items")]


def _in_line(focus: Focus, row: int) -> Iterator[tuple[float, str]]:
    language, variables = focus.source.language, focus.variables
    line = split_comment(focus.lines[row], language.comment)[0]
    strings = [range(match.start() + 1, match.end()) for match in LEXEME.finditer(line) if match[0][0] in "'\""]
    yield from swaps(line)
    yield from ((1.5, shorter) for shorter in simpler(language, line))
    for cost, pattern, replacements in PATTERNS:
        for match in (m for m in re.finditer(pattern, line) if not any(m.start() in span for span in strings)):
            for new in replacements:
                text = new(match) if callable(new) else match.expand(new)
                yield cost, line[: match.start()] + text + line[match.end() :]
    if "async" in words(focus.source.lines[focus.unit.start : focus.unit.body]):
        calls = re.finditer(r"(?<![\w.])(?<!await )[\w.]+\(", line)
        yield from ((1.0, f"{line[: call.start()]}await {line[call.start() :]}") for call in calls)
    known = sorted(
        (n for n in variables if min(variables[n], default=math.inf) <= row),
        key=lambda n: min(abs(row - r) for r in variables[n]),
    )
    for match in re.finditer(r"\b(?:if|while) ", line) if language is PYTHON else ():
        for name in (name for name in known if name in words(focus.lines[row : row + 2])):
            for guard in f"{name} and ", f"not {name} or ":
                yield 2.2, line[: match.end()] + guard + line[match.end() :]
    for match in (m for m in LEXEME.finditer(line) if m[0] in variables and line[: m.start()][-1:] != "."):
        for rank, other in enumerate(known[:MOST_NAMES]):
            unused = len(variables[other]) == 1
            yield 1.8 + 0.1 * rank - unused, line[: match.start()] + other + line[match.end() :]
    reads = (m for m in re.finditer(r"(?<![\w.])\w+\b(?! *[-+*]?=[^=]|[.(\[]| in )", line) if m[0] in variables)
    for match in reads if language is PYTHON else ():
        yield from (
            (3.2, line[: match.start()] + wrapper.format(match[0]) + line[match.end() :]) for wrapper in WRAPPERS
        )


def _moves(lines: Sequence[str], row: int) -> Iterator[tuple[float, list[str]]]:
    """A statement out of its block, into the block above or below, or changed over with the next."""
    stop, level = statement_end(lines, row), indent(lines[row])
    head, moved, rest = list(lines[:row]), list(lines[row:stop]), list(lines[stop:])
    outer = next((indent(line) for line in reversed(head) if len(indent(line)) < len(level)), "")
    leaves = outer and not (rest and indent(rest[0]) == level)
    for other in [outer] * bool(leaves) + [indent(line) for line in head[-1:] if len(indent(line)) > len(level)]:
        yield 1.5, head + [other + line.removeprefix(level) for line in moved] + rest
    if rest and indent(rest[0]) == level:
        after = rest[: statement_end(rest, 0)]
        if moved[0].lstrip().startswith("if ") and after[0].lstrip().startswith("elif "):
            moved[0], after[0] = moved[0].replace("if", "elif", 1), after[0].replace("elif", "if", 1)
        yield 2.0, head + after + moved + rest[len(after) :]
        if len(after) > 1 and after[0].endswith(":"):
            inside = [indent(after[1]) + line.removeprefix(level) for line in moved]
            yield 2.5, head + after[:1] + inside + rest[1:]


def _respelled(focus: Focus, messages: str) -> Iterator[Version]:
    """A name that a failure says is missing, changed throughout for one that is like it."""
    for name, rest in dict(MISSING.findall(messages)).items():
        near = WORD.findall(rest.partition("Did you mean")[2])
        near += get_close_matches(name, sorted(words(focus.source.lines) - {name}), 4)
        yield from renamed(focus, ((name, other) for other in near))


def renamed(focus: Focus, pairs: Iterable[tuple[str, str]]) -> Iterator[Version]:
    """Each wrong name changed throughout for the right one."""
    for wrong, right in pairs:
        lines = (right.join(re.split(rf"(?<!\w){re.escape(wrong)}(?!\w)", line)) for line in focus.lines)
        yield (BASE_COST - 1, tuple(lines))


def fresh_defaults(focus: Focus) -> Iterator[Version]:
    """A default that every call shares, made anew in each."""
    lines, body = focus.lines, bisect_left(focus.rows, focus.unit.body)
    for index, line in enumerate(lines[:body] if body < len(lines) and focus.source.language is PYTHON else ()):
        for match in SHARED_DEFAULT.finditer(line):
            name, annotation, equals, value = match.groups(default="")
            head = (
                f"{line[: match.start()]}{name}{annotation and annotation + ' | None'}{equals}None{line[match.end() :]}"
            )
            level = indent(lines[body])
            made = [f"{level}if {name} is None:", f"{level}{level.removeprefix(indent(lines[0]))}{name} = {value}"]
            yield (BASE_COST, (*lines[:index], head, *lines[index + 1 : body], *made, *lines[body:]))


def deletions(focus: Focus, suspicion: Callable[[int], float]) -> Iterator[Version]:
    lines = focus.lines
    for index, row in enumerate(focus.rows):
        if row in focus.window and row >= focus.unit.body:
            cost, stop = BASE_COST - math.log(suspicion(row)), statement_end(lines, index)
            yield (cost + 0.5 * (stop - index), (*lines[:index], *lines[stop:]))
            if stop > index + 1 and re.match(r"\s*if\b", lines[index]):  # Keep the block, lose the condition.
                block = lines[index + 1 : stop - (lines[stop - 1].strip() == "}")] or lines[index : index + 1]
                freed = [indent(lines[index]) + line.removeprefix(indent(block[0])) for line in block]
                yield (cost + 1, (*lines[:index], *freed, *lines[stop:]))


def undone(focus: Focus, suspicion: Callable[[int], float], messages: str) -> Iterator[Version]:
    """`messages` are those of the failures."""
    yield from _respelled(focus, messages)
    lines = focus.lines
    for index, row in enumerate(focus.rows):
        if row in focus.window and row >= focus.unit.body:
            base = BASE_COST - 1.5 * math.log(suspicion(row))
            for cost, line in _in_line(focus, index):
                if line != lines[index]:
                    yield (base + cost, (*lines[:index], line, *lines[index + 1 :]))
            yield from ((base + cost, tuple(moved)) for cost, moved in _moves(lines, index))
