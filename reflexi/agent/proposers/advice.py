"""The edits that a linter's or a type checker's own message spells out."""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from difflib import get_close_matches
from functools import cached_property

from reflexi.agent.code.lines import LEXEME, indent, statement_end, words
from reflexi.agent.code.patch import Patch
from reflexi.agent.code.source import Edit
from reflexi.agent.proposers.proposer import Steps
from reflexi.agent.proposers.rules import Rules
from reflexi.agent.proposers.slips import BASE_COST, OPERAND
from reflexi.agent.ranking.attempts import Attempt
from reflexi.agent.testing.findings import ABOUT_NONE, UNUSED, Finding

FILES = 200
QUOTED = r"""[`'"]([^`'"\n]+)[`'"]"""
MEANT = re.compile(r"(?i)(?:maybe|did you mean(?: to write)?|similar name(?: exists)?:?) (.*)")
UNKNOWN = re.compile(r"does not exist|[Cc]annot find|has no attribute|Cannot access attribute")
SHOWN = re.compile(r"(?m)^ *(\d+) [|+~] (.*)")
MISMATCHES = [
    r'(?:got|has type) "(?P<got>[^"]+)"[,;] (?:expected|(?:variable|parameter|argument) has type) "(?P<wanted>[^"]+)"',
    r"""[Tt]ype ["'](?P<got>[^"']+)["'] is not assignable to .*type ["'](?P<wanted>[^"']+)["']""",
]
CONVERSIONS = {"str": "str", "int": "int", "float": "float", "list": "list", "set": "set", "tuple": "tuple"}
CONVERSIONS |= {"string": "String", "number": "Number"}


def _line(row: int, *lines: str) -> Edit:
    return Edit(row, row + 1, lines)


def _spelled_out(lines: Sequence[str], finding: Finding) -> Iterator[Edit]:
    row, line, said = finding.line, lines[finding.line], f"{finding.text}\n{finding.detail}"
    for number, text in SHOWN.findall(finding.detail.partition("help:")[2]):  # The line as it should be.
        if 0 < int(number) <= len(lines) and text != lines[int(number) - 1]:
            yield _line(int(number) - 1, text)
    for right in (name for meant in MEANT.findall(said) for name in re.findall(QUOTED, meant)):
        for wrong in (
            name for name in re.findall(QUOTED, finding.text) if name != right and name in LEXEME.findall(line)
        ):
            yield _line(row, re.sub(rf"\b{wrong}\b", right.replace("\\", r"\\"), line))
    for wrong in re.findall(QUOTED, finding.text) if UNKNOWN.search(finding.text) else ():
        for right in get_close_matches(wrong, words(lines) - {wrong}, 1, 0.75) if wrong in words([line]) else ():
            yield _line(row, re.sub(rf"\b{wrong}\b", right, line))
    if re.search(r"\bawait\b|Coroutine|Promise<", said):
        calls = (
            (at, m)
            for at in range(row, max(-1, row - 6), -1)
            for m in re.finditer(r"(?<![\w.])(?<!await )(?<!def )[\w.]+\(", lines[at])
        )
        yield from (_line(at, f"{m.string[: m.start()]}await {m.string[m.start() :]}") for at, m in calls)
    if UNUSED.search(finding.text) and (
        match := re.match(r"\s*(?:(?:const|let|var|mut) +)*\w+(?:: [^=]+)? = (.*)", line)
    ):
        yield _line(row, indent(line) + match[1]) if "(" in match[1] else Edit(row, statement_end(lines, row), ())


def _annotations(lines: Sequence[str], rows: Iterable[int], got: str, wanted: str) -> Iterator[Edit]:
    new = f"{wanted} | None" if got == "None" else got
    for at in rows:
        for found in re.finditer(rf"(?<=[:>] ){re.escape(wanted)}(?![\w\[]| \|)", lines[at]):
            yield _line(at, lines[at][: found.start()] + new + lines[at][found.end() :])


def _conversions(lines: Sequence[str], finding: Finding, wanted: str) -> Iterator[Edit]:
    line, name = lines[finding.line], CONVERSIONS.get(wanted.partition("[")[0])
    if name and not ABOUT_NONE.search(finding.text):
        whole = re.finditer(r"(?:(?<=return )|(?<== ))[^;#]*[^;#\s]", line)
        for value in [*whole, *re.finditer(rf"(?:(?<=[(\[])|(?<=, )|(?<=\w=)){OPERAND}(?=[,)\]}}])", line)]:
            yield _line(finding.line, f"{line[: value.start()]}{name}({value[0]}){line[value.end() :]}")


class Advice(Rules):
    @cached_property
    def _findings(self) -> list[Finding]:
        source, unit = self.site.place
        return [f for f in self.site.report.findings if f.path == source.path and unit.start <= f.line < unit.stop]

    def worth(self) -> float:
        return 0 if self.turns or not self._findings else self.policy.evident_worth

    def further(self, passing: Attempt) -> float:
        return 0 if passing.patch.credit >= self.policy.evident_credit else math.inf

    def propose(self) -> Steps:
        source = self.site.focus.source
        for finding in self._findings:
            for edit in _spelled_out(source.lines, finding):
                yield Patch.of(source, [edit], "advice", BASE_COST, self.policy.evident_credit)
            for match in filter(None, (re.search(pattern, finding.text) for pattern in MISMATCHES)):
                yield from self._for_mismatch(finding, match["got"], match["wanted"])

    def _at_callee(self, finding: Finding, got: str, wanted: str) -> Iterator[Patch]:
        """An argument may be right, and the annotation of its parameter wrong."""
        report, callee = self.site.report, re.findall(r'Argument \S+ to "(\w+)"', finding.text)
        for source in filter(None, map(report.source, report.scope.sources[:FILES] if callee else ())):
            for unit in (unit for unit in source.units if callee[0] in source.text and [*unit.names[-1:]] == callee):
                edits = _annotations(source.lines, range(unit.start, unit.body), got, wanted)
                yield from (Patch.of(source, [edit], "advice", BASE_COST) for edit in edits)

    def _for_mismatch(self, finding: Finding, got: str, wanted: str) -> Iterator[Patch]:
        """Either the value or the annotation is wrong. A remedy is evident where it alone satisfies the checker."""
        (source, unit), run = self.site.place, self.run
        rows = dict.fromkeys([*range(unit.start, unit.body), finding.line])
        edits = [*_annotations(source.lines, rows, got, wanted), *_conversions(source.lines, finding, wanted)]
        patches = [Patch.of(source, [edit], "advice", BASE_COST, self.policy.guard_credit) for edit in edits]
        patches += [replace(patch, credit=self.policy.guard_credit) for patch in self._at_callee(finding, got, wanted)]
        yield from patches
        passing = [p for p in patches if (attempt := run.attempts.find(self.site.report, p)) and attempt.passes]
        # To admit a None that the line does not write is no remedy, and to cut a fraction off loses something.
        lossy = ("None" in got and "None" not in source.lines[finding.line]) or (got, wanted) == ("float", "int")
        if len(passing) == 1 and not lossy:
            yield replace(passing[0], credit=self.policy.evident_credit)
