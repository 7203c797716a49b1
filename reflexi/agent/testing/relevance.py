"""Ranks code for a reader with room for many functions: by coverage, by words shared with the failure, and by links.

Coverage alone cannot tell apart what every test runs, and says nothing of code that should have run.
"""

import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache

from reflexi.agent.code.lines import openers, words
from reflexi.agent.code.names import defined_names
from reflexi.agent.code.source import Source
from reflexi.agent.code.syntax import Unit
from reflexi.agent.policy import POLICY
from reflexi.agent.project.project import TEST_FILE
from reflexi.agent.testing.locate import Suspect
from reflexi.agent.testing.report import TestReport

FILES, TESTS = 30, 6
Key = tuple[Source, Unit]


def _terms(lines: Iterable[str]) -> set[str]:
    """Names, and the stems of the words that they are made of."""
    names = words(lines)
    return names | {part.lower()[:5] for name in names for part in re.findall(r"[A-Z]?[a-z]{3,}|[A-Z]{3,}", name)}


@lru_cache(maxsize=8192)
def _unit_terms(source: Source, unit: Unit) -> set[str]:
    return _terms([*source.lines[unit.start : unit.stop], *unit.names])


@lru_cache(maxsize=8192)
def _code_words(source: Source, unit: Unit) -> set[str]:
    return words(source.lines[row] for row in range(unit.start, unit.stop) if row not in unit.doc_lines)


def _query(report: TestReport, wish: str) -> set[str]:
    lines = [wish]
    for result in report.failing[:TESTS]:
        lines += [result.id.partition("::")[2], result.failure.message[:300] if result.failure else ""]
        for frame in (frame for frame in result.frames if TEST_FILE.search(frame.path)):
            if (source := report.source(frame.path)) and (unit := source.unit_at(frame.line)):
                body = max(unit.body, frame.line - 40)
                lines += [*source.lines[body : frame.line], *report.statement(*frame[:2])]
    return _terms(lines)


def relevant(report: TestReport, suspects: Sequence[Suspect], wish: str) -> list[Suspect]:
    """Every function, and every stretch between two, of the files that may matter."""
    covered = {(suspect.source, suspect.unit): suspect for suspect in suspects}
    paths = [*(s.source.path for s in suspects), *filter(report.scope.editable, report.imported), *report.scope.files]
    sources = list(filter(None, map(report.source, list(dict.fromkeys(paths))[:FILES])))
    keys = [
        (s, u) for s in sources for u in s.units if not u.is_test and any(map(str.strip, s.lines[u.start : u.stop]))
    ]
    query = _query(report, wish)
    spread = Counter(term for key in keys for term in _unit_terms(*key) & query)
    rarity = {term: math.log(1 + len(keys) / count) ** 2 for term, count in spread.items()}

    def shared(source: Source, unit: Unit) -> float:
        """Words in its name count twice. A long function shares more by chance."""
        terms = _unit_terms(source, unit)
        return sum(rarity[t] for t in [*terms & query, *_terms(unit.names[-1:]) & query]) / math.pow(
            20 + len(terms), 0.3
        )

    wordy = {key: shared(*key) for key in keys}
    most, top = max(wordy.values(), default=0) or 1, suspects[0].score if suspects else 1
    found = []
    for source, unit in keys:
        known = covered.get((source, unit))
        ran = math.sqrt(known.score / top) if known else 0
        lines = (
            known.lines
            if known
            else {n: 1.0 + len(_terms([source.lines[n]]) & query) for n in range(unit.start, unit.stop)}
        )
        score = ran + wordy[source, unit] / most * (POLICY.words_if_run if known else POLICY.words_if_not_run)
        found.append(Suspect(source, unit, lines, score))
    return sorted(found, key=lambda suspect: -suspect.score)


def linked(source: Source, unit: Unit) -> Iterator[tuple[float, Unit]]:
    """What a change to a function may well touch too, in its file, each with the strength of the link."""
    used, name = _code_words(source, unit), unit.names[-1] if unit.names else ""
    defined = {span.start for word, span in defined_names(source).items() if word in used}
    callees = [u for u in source.units if u.names[-1:] and u.names[-1] in used and u.names[-1][:2] != "__"]
    callers = [u for u in source.units if name and name[:2] != "__" and name in _code_words(source, u)]
    constants = [u for u in source.units if not u.names and not defined.isdisjoint(range(u.start, u.stop))]
    for group in callees, callers, constants:
        yield from ((1 / len(group) ** 0.15, other) for other in group)
    heads = filter(None, map(source.unit_at, openers(source.lines, unit.start, 0)))
    yield from ((0.9, head) for head in heads)  # Its class's docstring and attributes.
    family = [other for other in source.units if other.names and other.names[:-1] == unit.names[:-1]]
    yield from ((0.8, other) for other in family if other.names[-1] == "__init__")
    at = next((index for index, other in enumerate(family) if other.start >= unit.start), 0)
    yield from ((0.8, other) for other in family[max(0, at - 1) : at + 2])
