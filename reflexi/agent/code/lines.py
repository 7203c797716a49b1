"""What can be told about code from its lines alone, in any language."""

import re
from collections.abc import Iterable, Sequence
from itertools import pairwise

STRING = r""""(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'"""
LEXEME = re.compile(rf"{STRING}|\d+\.\d+|\w+|[-+*/%&|^<>=!]=+|\*\*=?|//=?|<<=?|>>=?|&&|\|\||\+\+|--|[-=]>|\S")
WORD = re.compile(r"[^\W\d]\w*")
LEAVES = re.compile(r"\s*(return|raise|throw|break|continue)\b")


def shared_prefix(first: Sequence[object], second: Sequence[object]) -> int:
    differing = (index for index, (a, b) in enumerate(zip(first, second, strict=False)) if a != b)
    return next(differing, min(len(first), len(second)))


def shared_ends(first: Sequence[object], second: Sequence[object]) -> tuple[int, int]:
    """How many items the two share at the start, and how many more at the end."""
    head = shared_prefix(first, second)
    return head, shared_prefix(first[head:][::-1], second[head:][::-1])


def indent(line: str) -> str:
    return line[: len(line) - len(line.lstrip())]


def words(lines: Iterable[str]) -> set[str]:
    return set(WORD.findall("\n".join(lines)))


def split_comment(line: str, marker: str) -> tuple[str, str]:
    """The code, and what trails it: spaces and any comment."""
    if marker in line:
        for match in re.finditer(f"{STRING}|{re.escape(marker)}", line):
            if match[0] == marker:
                code = line[: match.start()].rstrip()
                return code, line[len(code) :]
    return line.rstrip(), line[len(line.rstrip()) :]


def depth(text: str) -> int:
    """How many brackets are left open."""
    lexemes = LEXEME.findall(text)
    return sum(map(lexemes.count, "([{")) - sum(map(lexemes.count, ")]}"))


def statement_end(lines: Sequence[str], start: int) -> int:
    """Where the statement at `start` stops, with any block that it opens."""
    level, stop = len(indent(lines[start])), start + 1
    for index in range(start + 1, len(lines)):
        line = lines[index]
        if line.strip():
            if len(indent(line)) < level or (len(indent(line)) == level and line.lstrip()[0] not in ")]}"):
                break
            stop = index + 1
    return stop


def block_end(lines: Sequence[str], start: int) -> int:
    """Where the block that holds line `start` stops."""
    level = len(indent(lines[start]))
    outside = (i for i in range(start, len(lines)) if lines[i].strip() and len(indent(lines[i])) < level)
    return next(outside, len(lines))


def openers(lines: Sequence[str], row: int, top: int) -> list[int]:
    """The lines from `top` on that open the blocks around line `row`."""
    found, level = [], len(indent(lines[row]))
    for index in range(row - 1, top - 1, -1):
        text = lines[index].lstrip()
        if text and text[0] not in "#/)]}" and len(indent(lines[index])) < level:
            found.append(index)
            level = len(indent(lines[index]))
    return found[::-1]


def indent_steps(lines: Sequence[str]) -> list[str]:
    """The whitespace that each block adds to its opener's."""
    code = [line for line in lines if line.strip()]
    opening = re.compile(r"\s*(\} )?(def|if|elif|else|for|while|try|except|with|class|fn|func|function)\b.*[:{]\s*$")
    pairs = ((indent(a), indent(b)) for a, b in pairwise(code) if opening.match(a))
    return [inner.removeprefix(outer) for outer, inner in pairs if len(inner) > len(outer)]
