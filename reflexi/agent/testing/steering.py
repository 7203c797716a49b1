"""What a user's words say of a patch: where it may be, as in "leave average_order alone", and what it must hold."""

import re
from functools import lru_cache
from typing import NamedTuple

from reflexi.agent.code.lines import STRING, WORD
from reflexi.agent.code.patch import Patch
from reflexi.agent.code.source import Source
from reflexi.agent.code.syntax import Unit

CLAUSE = re.compile(
    r"(?i)[.;:!?](?:\s+|$)|\n|,? +(?=but\b|instead\b|rather\b|without\b)|, +(?=not\b|and\b|so\b)| and (?=leave|keep|do)"
)
NAME = r"(?:the )?(?:function |method |file |class )?`?([\w./]*\w)(?:\(\))?`?"
NAMES = rf"({NAME}(?:(?:,| and| or) {NAME})*)(?![\w'\u2019])"
SPARED = re.compile(
    rf"(?i)\b(?:leave|keep) {NAMES} (?:alone|unchanged|untouched|as it is|as they are|as is)\b"
    rf"|^\W*not (?:in|inside) {NAMES}"
    rf"|(?:\bnot|n['\u2019]t|\bnever|\bwithout) (?:touch|chang|edit|modif|alter)\w* {NAMES}"
    rf"|^\W*{NAMES} (?:is (?:fine|right|correct)$|(?:should|must) not change)"
)
CHOSEN = re.compile(
    rf"(?i)\b(?:(?:do|fix|handle|change|put|check) (?:it|that|this)|(?:bug|fault|fix) (?:is|belongs|goes)|only)"
    rf" (?:in|inside) (?:the \w+, )?{NAME}|\b(?:only (?:change|edit|touch)) {NAME}"
)
# What an instruction wants gone, and its examples.
NOT_ASKED = re.compile(
    r"(?i)\b(instead of|rather than|not|from|remove|drop) \S+|\b(like|such as|as in) .*"
    r"|\w+\(.*?\)( *(==|->|returns|gives) *\S+)?"
)
NAMED_WEIGHT = 2


def _names(source: Source, unit: Unit) -> set[str]:
    return {*unit.names, unit.title, source.path, source.path.rpartition("/")[2]}


class Steering(NamedTuple):
    spared: frozenset[str]
    chosen: frozenset[str]
    words: frozenset[str]

    def spares(self, source: Source, unit: Unit) -> bool:
        return not self.spared.isdisjoint(_names(source, unit))

    def chooses(self, source: Source, unit: Unit) -> bool:
        return not self.chosen.isdisjoint(_names(source, unit))

    def weight(self, unit: Unit) -> float:
        return NAMED_WEIGHT if self.words.intersection(unit.names[-1:]) else 1


@lru_cache(maxsize=16)
def steering(hint: str) -> Steering:
    """A later clause overrules an earlier one."""
    spared, chosen = set[str](), set[str]()
    for clause in CLAUSE.split(hint):
        if names := {name for match in SPARED.findall(clause) for name in re.findall(NAME, " ".join(match))} - {
            "and",
            "or",
        }:
            spared, chosen = spared | names, chosen - names
        elif names := {name for match in CHOSEN.findall(clause) for name in match if name}:
            spared, chosen = spared - names, names
    return Steering(frozenset(spared), frozenset(chosen), frozenset(WORD.findall(hint)))


def left_out(wish: str, patch: Patch) -> list[str]:
    """The numbers, quoted texts and exceptions that an instruction names, and that the edited code does not have."""
    asked = NOT_ASKED.sub("", wish)
    code = "\n".join(line for place in patch.places for line in place.lines)
    numbers = {float(number) for number in re.findall(r"(?<![\w.])\d+\.?\d*", code)}

    def near(number: float) -> set[float]:  # As a percentage, in cents, or at the other side of a bound.
        return {
            number,
            number / 100,
            100 + number,
            100 - number,
            1 + number / 100,
            1 - number / 100,
            100 * number,
            number + 1,
            number - 1,
        }

    lacking = [
        n for n in re.findall(r"(?<![\w.])\d+(?:\.\d+)?(?!\w)", asked) if float(n) > 1 and not near(float(n)) & numbers
    ]
    texts = [text[1:-1] for text in re.findall(rf"(?<!\w)(?:{STRING})", asked)] + re.findall(
        r"\b[A-Z]\w+Error\b", asked
    )
    return lacking + [text for text in texts if text not in code and not re.search(r"[{<]", text)]
