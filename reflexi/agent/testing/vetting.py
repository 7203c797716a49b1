"""Drops patches that have broken syntax, or cheats that no maintainer would take."""

import ast
import re
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

from reflexi.agent.code.dead_code import dead_code
from reflexi.agent.code.evasions import Evasions
from reflexi.agent.code.functions import definition
from reflexi.agent.code.lines import LEXEME, STRING, indent_steps, split_comment
from reflexi.agent.code.names import defined_names
from reflexi.agent.code.patch import Patch, Place
from reflexi.agent.code.source import Source
from reflexi.agent.code.syntax import Unit, broken, parse, parse_roughly
from reflexi.agent.policy import POLICY
from reflexi.agent.testing.findings import ABOUT_NONE, SILENCING, UNUSED
from reflexi.agent.testing.report import TestReport
from reflexi.agent.testing.steering import left_out, steering

LITERAL = re.compile(r"""['"].{2,}['"]|\d{2,}(\.\d+)?|[3-9]""")
RETURNS_LITERAL = re.compile(r"""\s*return +([-\d\s.,()\[\]{}:]|'[^']*'|"[^"]*")+;?""")
PLAIN_TYPE = re.compile(r"int|float|str|bytes|bool|(list|dict|set|tuple)(\[.*\])?")
# Right by luck, or roundabout: `2 * + i`, `n % - i`, `x + 0`, `not a != b`.
ODD = re.compile(
    r"[-+*/%] *\+ *[\w(]|[-+*/%] +- +[\w(]|: {2,}[a-z]+ |\bnot +not\b|\bnot (?!in )(?:(?!\b(?:and|or|if)\b)[^,:'\"])*!="
    r"|[\w)\]] *([-+] *0|\* *1)(\.0?)?(?![\w.])"
)


def _literals(text: str) -> set[str]:
    return {lexeme.replace('"', "'") for lexeme in LEXEME.findall(text) if LITERAL.fullmatch(lexeme)}


def _oddities(text: str) -> int:
    """Operators that do nothing, and comprehensions that ignore a variable."""
    targets = ((names, line) for line in text.split("\n") for names in re.findall(r"\S +for ([\w, ()]+?) in ", line))
    loops = ((name, line) for names, line in targets for name in re.findall(r"\b[a-z]\w*", names))
    return len(ODD.findall(re.sub(STRING, "''", text))) + sum(
        LEXEME.findall(line).count(name) == 1 > line.count("{") for name, line in loops
    )


def _returns_nothing(source: Source, unit: Unit, added: list[str]) -> bool:
    def count(lines: Sequence[str]) -> int:
        return sum(line.split() in (["return"], ["return", "None"]) for line in lines)

    function = definition(source, unit) if count(added) > count(source.lines[unit.start : unit.stop]) == 0 else None
    return bool(function and function.returns and PLAIN_TYPE.fullmatch(ast.unparse(function.returns)))


class Shape(NamedTuple):
    broken: bool
    dead: int
    evasions: Evasions


def _shape(place: Place) -> Shape:
    language, lines = place.source.language, place.alone
    own = parse(language, lines)
    root = own or parse_roughly(language, lines)
    return Shape(broken(language, own, lines), dead_code(own) if own and not own.has_error else 0, Evasions(root))


class Vetter:
    def __init__(self, report: TestReport, wish: str = "") -> None:
        """`wish` is an instruction, which may well ask for a print, an assert or a new name."""
        self._report, self._wish = report, wish
        self._misnamed = {name for _, name, _ in report.misnamed}
        self._failures = [result.failure for result in report.failing if result.failure]
        self._expected = {f.expected.replace(" ", "") for f in self._failures if _literals(f.expected)}
        # Where a check only says "it crashes here", deleting that line would satisfy it.
        weak = [failure for failure in self._failures if failure.kind in ("command", "syntax", "undefined")]
        self._kept = {frame[:2] for failure in weak for frame in failure.frames}
        self._kept -= {finding[:2] for finding in report.findings if UNUSED.search(finding.text)}
        self._before = cache(self._unedited)

    def _unedited(self, source: Source, unit: Unit) -> tuple[Shape, set[str], set[str]]:
        """A unit's shape, the indentation around it, and the literals that only failing tests have."""
        report, text = self._report, source.lines[unit.start : unit.stop]
        frames = [frame for failure in self._failures for frame in failure.frames if frame.path != source.path]
        tested = [line for frame in frames for line in report.statement(*frame[:2])]
        tested += [str(call) for result in report.failing for call in result.calls[-1:]]
        steps = set(indent_steps(source.lines[max(0, unit.start - 200) : unit.stop + 200]))
        return _shape(Place(source, unit, ())), steps, _literals("\n".join(tested)) - _literals("\n".join(text))

    def _evades(self, place: Place, old: Shape, new: Shape, reasoned: bool) -> bool:
        was, now = old.evasions, new.evasions
        if old.broken:  # What a parser made of broken code says little.
            return now.escapes > was.escapes + 1
        fresh, gone = now.definitions - was.definitions, (was.definitions - now.definitions).keys() - self._misnamed
        if (now.escapes > was.escapes and not self._wish) or (
            was.assertions - now.assertions and "assert" not in self._wish
        ):
            return True
        shadows = any(name in fresh for name in place.unit.names or defined_names(place.source))
        adds_assert = now.assertions - was.assertions and "assert" not in self._wish
        return not reasoned and bool(shadows or adds_assert or (gone and "rename" not in self._wish.lower()))

    def _special_cases(self, removed: list[str], added: list[str], tested: set[str], reasoned: bool) -> bool:
        canned = [line for line in added if RETURNS_LITERAL.fullmatch(line)]
        answers = {"".join(LEXEME.findall(line)[1:]).replace('"', "'").replace(" ", "") for line in canned}
        gives_answer = bool(answers & self._expected) and not any(map(RETURNS_LITERAL.fullmatch, removed))
        singles_out = any(re.search(r"\b(el)?if\b.*(==| in )", line) and _literals(line) & tested for line in added)
        singles_out &= not any(_literals(was) and re.search(r"\b(el)?if\b", was) for was in removed)
        # A real fix may name a test's input, as when it handles "\r\n", but then it computes its answer.
        return gives_answer or (singles_out and (not reasoned or bool(canned)))

    def _silences(self, source: Source, removed: str, added: str) -> bool:
        """Whether a checker would only stop looking. `str` takes a None too, and makes "None" of it."""
        stringifies = ABOUT_NONE.search(self._report.messages) and re.search(r"\b(str|repr|String)\(", added)
        marks = ((SILENCING.pattern, added, removed), (r"\) *(->|:) *\w|[(,] *\w+: *\w", removed, added))
        grown = any(len(re.findall(mark, more)) > len(re.findall(mark, less)) for mark, more, less in marks)
        return grown or not source.language.grammar or bool(stringifies and stringifies[0] not in removed)

    def _objection(self, place: Place, reasoned: bool) -> str:
        source, unit, edits = place
        marker, (old, steps, tested) = source.language.comment, self._before(source, unit)
        removed = [split_comment(line, marker)[0] for edit in edits for line in source.lines[edit.start : edit.stop]]
        added = [code for edit in edits for line in edit.lines if (code := split_comment(line, marker)[0])]
        if unit.is_test or not self._report.scope.editable(source.path):
            return "it edits a test, or a file that may not change"
        if steering(self._report.scope.hint).spares(source, unit):
            return f"the user wants {unit.title} left alone"
        was_text = "\n".join(line for edit in edits for line in source.lines[edit.start : edit.stop])
        if self._report.findings and self._silences(source, was_text, "\n".join(n for e in edits for n in e.lines)):
            return "it silences the finding, and does not mend it"
        for edit in (e for e in edits if any((source.path, row) in self._kept for row in range(e.start, e.stop))):
            was, now = (LEXEME.findall("\n".join(side)) for side in (source.lines[edit.start : edit.stop], edit.lines))
            if len(was) > 2 and len(now) < len(was) / 2 and not reasoned:
                return "it deletes the line that fails"
        try:
            "".join(line for edit in edits for line in edit.lines).encode(source.encoding)
        except UnicodeError:
            return f"it cannot be written in {source.encoding}"
        if self._special_cases(removed, added, tested, reasoned):
            return "it special-cases a test's input or answer"
        if _returns_nothing(source, unit, added):
            return "it returns None, which its annotation rules out"
        misindented = steps and not old.broken and set(indent_steps(place.lines)) - steps
        if not reasoned and (misindented or _oddities("\n".join(added)) > _oddities("\n".join(removed))):
            return "it is oddly written"
        if (new := _shape(place)).broken and not (old.broken or reasoned):
            return "it does not parse"
        if not (old.broken or new.broken) and new.dead > old.dead:
            return "it leaves code that can never run or does nothing"
        evades = self._evades(place, old, new, reasoned)
        return "it exits, skips, prints, swallows every error, or drops an assertion or a definition" * evades

    def objection(self, patch: Patch) -> str:
        """Why no maintainer would take it, if so. The checks for a blind search's litter spare a reasoned patch."""
        reasoned = patch.credit >= POLICY.reasoned_credit
        if not reasoned and (lacking := left_out(self._wish, patch)):
            return f"it leaves out {lacking[0]}, which the instruction spells out"
        return next(
            filter(None, (self._objection(place, reasoned) for place in patch.places)), "" if patch else "it is empty"
        )
