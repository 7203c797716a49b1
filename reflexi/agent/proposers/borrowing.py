"""Candidates made of code that the project already has: elsewhere in the file, or in the function's past."""

import keyword
import math
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from difflib import SequenceMatcher
from functools import lru_cache
from itertools import pairwise

from reflexi.agent.code.focus import Focus, Version
from reflexi.agent.code.lines import LEXEME, STRING, depth, indent, split_comment, statement_end, words
from reflexi.agent.code.names import ASSIGNMENT, variables
from reflexi.agent.code.neighbours import partly
from reflexi.agent.code.source import Source
from reflexi.agent.code.syntax import Unit

NEAREST_FUNCTIONS, NEAREST_HELPERS = 60, 8
GAPS = 60
RESTORED_LINES = 3
RESTORING_COST, STATEMENT_COST, CONDITION_COST, HELPER_COST = 4.5, 9.5, 8.5, 8.5
STATEMENT = re.compile(r"[\w.\[\]]+(?:, \w+)* [-+|]?= .*[^,:{\\]|[\w.]+\(.*\);?|del .+")
CONDITION = re.compile(r"(\s*(?:el)?if )(.+):")
CLAUSE = re.compile(r"\s*((else|elif|except|finally)\b|[)\]}]|$)")
ONE_PARAMETER = re.compile(r"def \w+\(\w+(?:: [^,=]+)?(?:, [^,=]+=[^,]+)*\)")


def _names(text: str) -> set[str]:
    """Without attributes, keyword arguments or the words in strings."""
    return set(re.findall(r"(?<![\w.])[^\W\d]\w*\b(?!=[^=])", re.sub(STRING, "", text)))


def _likeness(first: str, second: str) -> float:
    one, two = words([first]), words([second])
    return len(one & two) / max(1, len(one | two))


@lru_cache(maxsize=256)
def _body(source: Source, unit: Unit) -> list[str]:
    rows = (row for row in range(unit.start, unit.stop) if row not in unit.doc_lines)
    return [code for row in rows if (code := split_comment(source.lines[row], source.language.comment)[0])]


def _nearest(focus: Focus) -> list[Unit]:
    functions = (unit for unit in focus.source.units if unit.names and not unit.is_test)
    return sorted(functions, key=lambda unit: abs(unit.start - focus.unit.start))[:NEAREST_FUNCTIONS]


def _usable(focus: Focus) -> Iterator[tuple[list[str], int, set[str]]]:
    """Lines whose variables the focus has too: a function, an index into it, and the variables that the line reads."""
    known = words(focus.lines)
    for unit in _nearest(focus):
        lines = _body(focus.source, unit)
        own = variables(lines, 0, max(1, unit.body - unit.start)).keys() | {"self", "cls"}
        for index, line in enumerate(lines):
            if index and not depth(line) and _names(line) & own <= known:
                assigned = ASSIGNMENT.match(line)
                yield lines, index, _names(line[assigned.end() if assigned else 0 :]) & own


def _gaps(focus: Focus) -> Iterator[tuple[int, str]]:
    """Each index in the shown lines where a statement could go, with an indent that it could have."""
    for index, (above, below) in enumerate(pairwise([*focus.lines, ""]), 1):
        row = focus.rows[index - 1]
        if row in focus.window and row >= focus.unit.body - 1 and above[-1] not in ",([\\":
            levels = [indent(above)] * (above[-1] not in ":{") + [indent(below)] * (not CLAUSE.match(below))
            yield from ((index, level) for level in dict.fromkeys(levels))


def _statements(focus: Focus, costs: Sequence[float], undefined: Sequence[str]) -> Iterator[Version]:
    """Likelier between lines that are like those it came from, and where it binds a name that is missing."""
    lines, gaps, best = (
        focus.lines,
        sorted(_gaps(focus), key=lambda gap: min(costs[gap[0] - 1 : gap[0] + 1]))[:GAPS],
        dict[tuple[int, str], float](),
    )
    before = [words(lines[:index]) for index in range(len(lines) + 1)]
    for donor, at, reads in _usable(focus):
        if not STATEMENT.fullmatch(statement := donor[at].strip()):
            continue
        bound = ASSIGNMENT.match(statement)
        above, below = donor[at - 1], "".join(donor[at + 1 : at + 2])
        for index, level in gaps:
            beside = [line.strip() for line in lines[index - 1 : index + 1]]
            if reads <= before[index] and statement not in beside and (not bound or bound[1] in words(lines[index:])):
                fit = max(_likeness(above, beside[0]), _likeness(below, beside[-1]))
                wanted = bool(bound and bound[1] in undefined and bound[1] not in before[index])
                cost = STATEMENT_COST - 3 * fit - 3 * wanted + min(costs[index - 1 : index + 1])
                best[index, level + statement] = min(cost, best.get((index, level + statement), math.inf))
    return ((cost, (*lines[:index], line, *lines[index:])) for (index, line), cost in best.items())


def _within_lines(focus: Focus) -> Iterator[tuple[int, float, str]]:
    """A condition joined by one from elsewhere, or a value passed through one of the file's own functions."""
    source, own = focus.source, focus.variables
    tests = {match[2] for lines, at, reads in _usable(focus) if reads and (match := CONDITION.fullmatch(lines[at]))}
    helpers = [u.title for u in _nearest(focus) if u != focus.unit and ONE_PARAMETER.match(source.lines[u.start])]
    for index, line in enumerate(focus.lines):
        if match := CONDITION.fullmatch(line):
            for test in sorted(test for test in tests - {match[2]} if words([test]) & words([match[2]]) & own.keys()):
                yield from ((index, CONDITION_COST, f"{match[1]}{match[2]} {word} {test}:") for word in ("and", "or"))
        for value in re.finditer(r"(?<![\w.'\"])(self\.)?(\w+)\b(?! *[-+*]?=[^=]|[.(\[]| in )", line):
            head, tail = line[: value.start()], line[value.end() :]
            for rank, helper in enumerate(helpers[:NEAREST_HELPERS]) if value[1] or value[2] in own else ():
                yield index, HELPER_COST + 0.15 * rank, f"{head}{helper}({value[0]}){tail}"


def from_file(focus: Focus, suspicion: Callable[[int], float], undefined: Sequence[str]) -> Iterator[Version]:
    lines, costs = focus.lines, [-1.5 * math.log(suspicion(row)) for row in focus.rows]
    yield from _statements(focus, costs, undefined) if focus.unit.names else ()
    for index, cost, line in _within_lines(focus):
        if focus.rows[index] in focus.window and focus.rows[index] >= focus.unit.body:
            yield (cost + costs[index], (*lines[:index], line, *lines[index + 1 :]))


def _renamed(old: Sequence[str], new: Sequence[str]) -> list[str]:
    """`old` in the names that `new` has given its variables."""
    gone, fresh = (words(a) - words(b) - {*keyword.kwlist} for a, b in ((old, new), (new, old)))
    was, now = ([re.findall(r"\w+|\S", line) for line in side] for side in (old, new))
    shapes = {tuple("" if word in fresh else word for word in line): line for line in now}
    twins = ((line, shapes.get(tuple("" if word in gone else word for word in line), [])) for line in was)
    pairs = Counter(pair for twin in twins for pair in zip(*twin, strict=False) if pair[0] in gone)
    names = dict(pair for pair, _ in reversed(pairs.most_common()))
    return [re.sub(r"(?<![\w.])\w+", lambda match: names.get(match[0], match[0]), line) for line in old]


def from_history(focus: Focus, earlier: Source) -> Iterator[Version]:
    """One statement, or part of a line, as `earlier` had it. The rest of the user's change stays."""
    unit = next((unit for unit in earlier.units if unit.names and unit.names == focus.unit.names), None)
    if not unit or (past := _body(earlier, unit)) == (present := _body(focus.source, focus.unit)):
        return
    old, lines = _renamed(past, present), focus.lines
    was, now = ([(indent(line), *LEXEME.findall(line)) for line in side] for side in (old, lines))
    for kind, a, b, c, d in SequenceMatcher(None, was, now, autojunk=False).get_opcodes():
        for at in range(a, b) if kind != "equal" else ():
            if len(statement := old[at : statement_end(old, at)]) <= RESTORED_LINES:
                for index in range(max(1, c), d + 1):
                    distance = 0.5 * (abs(index - c - at + a) + (kind == "replace"))
                    yield (RESTORING_COST + distance, (*lines[:index], *statement, *lines[index:]))
            for index in range(c, d):
                if SequenceMatcher(None, old[at].strip(), lines[index].strip()).ratio() > 0.6:
                    for line, *_ in partly([lines[index]], [indent(lines[index]) + old[at].strip()]):
                        yield (RESTORING_COST, (*lines[:index], line, *lines[index + 1 :]))
