"""Versions of code that are a small step from another. They need no model, and each costs only a test run."""

from collections import Counter
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from itertools import combinations

from tree_sitter import Node

from reflexi.agent.code.focus import Focus
from reflexi.agent.code.lines import LEXEME, WORD, indent, shared_ends, statement_end
from reflexi.agent.code.names import ASSIGNMENT
from reflexi.agent.code.spacing import SPACED_LEXEME
from reflexi.agent.code.syntax import Language, parse

MOST_PARTS = 5
# A slip to a neighbour in its family is likelier than to one further off.
FAMILIES = [
    family.split()
    for family in [
        *(
            "< <= >= >",
            "> < != ==",
            "=== !==",
            "+ - * // /",
            "* + %",
            "// % /",
            "** *",
            "+= -= *= =",
            "-= //= /= %=",
            "++ --",
        ),
        *("and or", "&& ||", "& | ^", "<< >>", "True False", "true false", "min max", "any all", "break continue"),
        *("lower upper", "startswith endswith", "floor ceil", "append extend", "lstrip strip rstrip"),
    ]
]
OPERATIONS = {"binary_operator", "boolean_operator", "binary_expression"}
WHOLE_VALUES = {"return_statement", "assignment"}


def swaps(line: str) -> Iterator[tuple[float, str]]:
    """The line with one operator, word or number changed for a near one."""
    for match in LEXEME.finditer(line):
        word, near = match[0], dict[str, float]()
        for family in (family for family in FAMILIES if word in family):
            near = {other: 0.6 * abs(at - family.index(word)) - 0.6 for at, other in enumerate(family)} | near
        if word.isdecimal() and len(word) < 9:
            near = {"0": 1.5, "1": 1.5, f"-{word}": 1.5, str(int(word) + 1): 0.5, str(int(word) - 1): 0.3}
        for other, cost in near.items():
            if other != word:
                yield cost + 2 * (word == "="), line[: match.start()] + other + line[match.end() :]


def _kernels(node: Node) -> list[Node]:
    if node.type == "parenthesized_expression" and node.parent and node.parent.type in WHOLE_VALUES:
        return node.named_children
    if (callee := node.child_by_field_name("function")) and callee.type == "identifier":
        arguments = node.child_by_field_name("arguments")
        return arguments.named_children if arguments and arguments.named_child_count == 1 else []
    return node.named_children if node.type in OPERATIONS else []


def simpler(language: Language, line: str) -> Iterator[str]:
    """The line with one operation cut down to an operand, a call to its only argument, or needless brackets gone."""
    code = line.strip().encode()
    root = parse(language, [code.decode() + " pass" * line.endswith(":")])
    pending = [root] if root else []
    while pending:
        pending += (node := pending.pop()).named_children
        for operand in _kernels(node):
            yield indent(line) + (code[: node.start_byte] + (operand.text or b"") + code[node.end_byte :]).decode()


def _changed(old: Sequence[str], new: Sequence[str]) -> tuple[int, int, int]:
    """Where the two start to differ, and where the difference stops in each."""
    head, tail = shared_ends(old, new)
    return head, len(old) - tail, len(new) - tail


def partly(old: Sequence[str], new: Sequence[str]) -> Iterator[list[str]]:
    """Some of the differences, fewest first, and at last all of them in the old layout."""
    head, old_stop, new_stop = _changed(old, new)
    was, now = (
        SPACED_LEXEME.findall("\n".join(old[head:old_stop])),
        SPACED_LEXEME.findall("\n".join(new[head:new_stop])),
    )
    matcher = SequenceMatcher(None, [text for _, text in was], [text for _, text in now], autojunk=False)
    steps = [step for step in matcher.get_opcodes() if step[0] != "equal"]
    for count in sorted({1, len(steps) - 1, len(steps)} - {0, -1}) if len(steps) <= MOST_PARTS else ():
        for chosen in combinations(steps, count):
            pieces = list(was)
            for _, a, b, c, d in reversed(chosen):
                pieces[a:b] = now[c:d]
            yield [*old[:head], *"".join(gap + text for gap, text in pieces).split("\n"), *old[old_stop:]]


def smaller(focus: Focus, new: list[str]) -> Iterator[list[str]]:
    """`new` less a part of its change, or less a variable that it left unused."""
    old = focus.lines
    steps = [step for step in SequenceMatcher(None, old, new, autojunk=False).get_opcodes() if step[0] != "equal"]
    for _, a, b, c, d in steps if len(steps) > 1 else ():
        yield new[:c] + old[a:b] + new[d:]
    yield from partly(old, new)
    for a, b, row in ((a, b, row) for _, a, b, c, d in steps for row in range(c, d)):
        stop, beside = statement_end(new, row), [line for line in old[a:b] if indent(line) == indent(new[row])]
        if all(SequenceMatcher(None, line, new[row]).ratio() < 0.6 for line in beside):  # It replaces nothing.
            yield new[:row] + new[stop:]
            freed = [indent(new[row]) + line.removeprefix(indent(new[row + 1])) for line in new[row + 1 : stop]]
            yield new[:row] + freed + new[stop:]
    before, after = (Counter(WORD.findall("\n".join(side))) for side in (old, new))
    for row, line in enumerate(new if focus.whole else ()):
        if (match := ASSIGNMENT.match(line)) and after[match[1]] == 1 < before[match[1]] and "(" not in line:
            yield new[:row] + new[row + 1 :]


def _substituted(line: str, was: str, now: str) -> str:
    return LEXEME.sub(lambda match: now if match[0] == was else match[0], line)


def repeated(focus: Focus, new: list[str]) -> Iterator[list[str]]:
    """The same slip is often made more than once: make `new`'s one substitution again, on its line and beyond."""
    head, old_stop, new_stop = _changed(focus.lines, new)
    if not old_stop == new_stop == head + 1:
        return
    was, now = LEXEME.findall(focus.lines[head]), LEXEME.findall(new[head])
    if len(was) == len(now) and len(pairs := {(a, b) for a, b in zip(was, now, strict=True) if a != b}) == 1:
        (swap,) = pairs
        rows = [row for row, line in enumerate(new) if swap[0] in LEXEME.findall(line)]
        for chosen in [[head], *([row] for row in rows), rows]:
            yield [_substituted(line, *swap) if row in chosen else line for row, line in enumerate(new)]


def rivals(focus: Focus, new: list[str]) -> Iterator[list[str]]:
    """Other small edits to a line that is now known to matter."""
    old, language = focus.lines, focus.source.language
    head, old_stop, new_stop = _changed(old, new)
    if new_stop == head + 1:
        yield from ([*new[:head], line, *new[head + 1 :]] for line in simpler(language, new[head]))
    if old_stop == head + 1:
        lines = [*simpler(language, old[head]), *(line for cost, line in sorted(swaps(old[head])) if cost < 1.5)]
        yield from ([*old[:head], line, *old[head + 1 :]] for line in lines)
