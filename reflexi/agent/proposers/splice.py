"""Joins a branch of the model's text back to the original."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from reflexi.agent.code.lines import LEAVES, LEXEME, block_end, depth, indent, shared_prefix, statement_end

REJOINED_LEXEMES = 3
MOST_LINES = 6

Splice = tuple[float, list[str]]


@dataclass
class Joined:
    splices: list[Splice] = field(default_factory=list)
    """Whole programs, each with a cost for how much the join assumes."""
    going_on: float | None = 0.0
    """The cost of decoding this branch further, or None if there is no point."""


def _within_line(old: str, new: str, upcoming: str) -> tuple[list[tuple[float, str]], bool]:
    """Ways to finish the partial line `new` with a tail of `old`, and whether it has clearly rejoined."""
    column = shared_prefix(old, new)
    ends = [match.end() for match in LEXEME.finditer(old)]
    written = LEXEME.findall(new)
    fresh = len(written) - sum(end <= column for end in ends)
    # Inside a string, any character may be the place to rejoin.
    inside = any(m.start() < column < m.end() and m[0][0] in "'\"" for m in LEXEME.finditer(old))
    stops = [column, *([column + 1, column + 2] if inside else []), *(end for end in ends if end > column)]
    found, rejoined = [], False
    for skipped, stop in enumerate(stops):
        line, before = new + old[stop:], LEXEME.findall(old[:stop])
        if depth(line) != depth(old) or (upcoming[:1].isalnum() and new[-1:].isalnum()):
            continue
        agrees = bool(upcoming.strip(" ")) and (old[stop:] + "\n").lstrip(" ").startswith(upcoming.lstrip(" ")[:1])
        shared = shared_prefix(written[::-1][:fresh], before[::-1]) if stop > column else 0
        rejoined |= agrees and shared >= REJOINED_LEXEMES
        if agrees and (shared or fresh <= 4 or skipped <= 3):
            found.append((0.2 * min(skipped, 5), line))
        elif fresh <= 2 and skipped <= 2:
            found.append((2.5 + 0.3 * skipped, line))
    return found, rejoined


def _whole_lines(old: Sequence[str], new: list[str], step: str) -> Iterator[Splice]:
    """Ways to put finished lines where `old` begins."""
    rest, level = list(old), indent(new[-1])
    opens = new[-1].rstrip().endswith((":", "{"))
    yield 0, new + rest[1:]
    yield 0.3, new + rest
    if not rest:
        return
    statement, block = statement_end(rest, 0), block_end(rest, 0)
    if len(new) > 1:
        yield 0.5, new + rest[len(new) :]
    if statement > 1 and not opens:
        yield 0.5 if depth(rest[0]) > 0 else 2.5, new + rest[statement:]
    if opens and level == indent(rest[0]):
        closing = [level + "}"] * new[-1].rstrip().endswith("{")
        for cost, stop in (0.3, statement), (1.5, block):
            yield cost, new + [step + line for line in rest[:stop]] + closing + rest[stop:]
    if LEAVES.match(new[-1]) and level == indent(rest[0]):
        yield 2, new + rest[block:]
    if len(new) == 1 and new[0].strip() == rest[0].strip() and statement > 1:  # A block moves with its opener.
        yield 0.5, [level + line.removeprefix(indent(rest[0])) for line in rest[:statement]] + rest[statement:]


def join(original: Sequence[str], text: str, upcoming: str, step: str) -> Joined:
    """`text` is the answer so far: some of `original`, then the branch. `upcoming` is its likeliest next token."""
    *lines, partial = text.split("\n")
    row = shared_prefix(original, lines)
    head, old, new = list(original[:row]), original[row:], lines[row:]
    if upcoming.startswith("\n") and partial.strip():
        new, partial = [*new, partial], ""
    elif new:
        return Joined()  # Its finished lines were joined when they ended.
    if not new:
        if not old or old[0].startswith(partial) or not partial.strip():
            return Joined()
        endings, rejoined = _within_line(old[0], partial, upcoming)
        return Joined([(cost, [*head, line, *old[1:]]) for cost, line in endings], 1.0 * rejoined)
    if new == list(old[:1]):
        return Joined(going_on=None)  # The same line, in other tokens.
    if new[-1] in old[: len(new) + 6] and new[-1].strip(" )]};"):
        splices: list[Splice] = [(0, head + new + list(old[old.index(new[-1]) + 1 :]))]
        splices += [(1.5, head + new + [line for line in old if line != new[-1]])] * (len(new) == 1)  # Moved up.
        return Joined(splices, None)
    unfinished = new[-1].rstrip().endswith(":") or depth("\n".join(new)) > 0
    nested = len(indent(new[-1])) > len(indent(new[0]))
    # A changed opener already has its block. A new one needs the model to write it.
    replaces = bool(old) and len(new) == 1 and LEXEME.findall(old[0])[:1] == LEXEME.findall(new[0])[:1]
    going_on = (1.0 if replaces else 0.0) if unfinished else 1.5 if nested else 2.5
    splices = [(cost, head + lines) for cost, lines in _whole_lines(old, new, step)]
    return Joined(splices, going_on if len(new) < MOST_LINES else None)
