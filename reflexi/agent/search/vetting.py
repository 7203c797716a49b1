"""Drops candidates before they cost a test run: repeats, broken syntax, and cheats that no maintainer would take."""

import re
from collections.abc import Sequence

from reflexi.agent.code.dead_code import dead_code
from reflexi.agent.code.evasions import Evasions
from reflexi.agent.code.focus import Focus
from reflexi.agent.code.lines import LEXEME, STRING, indent, indent_steps, split_comment
from reflexi.agent.code.names import defined_names
from reflexi.agent.code.source import Edit
from reflexi.agent.code.syntax import JAVASCRIPT, PYTHON, broken, parse, standalone
from reflexi.agent.testing.report import TestReport

LITERAL = re.compile(r"""['"].{2,}['"]|\d{2,}(\.\d+)?|[3-9]""")
RETURNS_LITERAL = re.compile(r"""\s*return +([-\d\s.,()\[\]{}:]|'[^']*'|"[^"]*")+;?""")
# Right by luck, or roundabout: `2 * + i`, `n % - i`, `x + 0`, `not a != b`.
ODD = re.compile(
    r"[-+*/%] *\+ *[\w(]|[-+*/%] +- +[\w(]|\bnot +not\b|\bnot (?!in )(?:(?!\b(?:and|or|if)\b)[^,:'\"])*!="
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


class Vetter:
    def __init__(self, report: TestReport, focus: Focus, wish: str = "") -> None:
        self._focus, self._seen = focus, set[tuple[object, ...]]()
        source, unit, self._wish = focus.source, focus.unit, wish
        self._text = list(source.lines[unit.start : unit.stop])
        self._broken, self._dead, self._evasions = self._shape(())
        self._misnamed = {name for _, name, _ in report.misnamed}
        self._steps = set(indent_steps(source.lines[max(0, unit.start - 200) : unit.stop + 200]))
        failures = [result.failure for result in report.failing if result.failure]
        frames = [frame for failure in failures for frame in failure.frames]
        tested = [line for frame in frames if frame.path != source.path for line in report.statement(*frame[:2])]
        tested += [str(call) for result in report.failing for call in result.calls[-1:]]
        self._tested = _literals("\n".join(tested)) - _literals("\n".join(self._text))
        self._expected = {text.replace(" ", "") for f in failures for text in [f.expected] if _literals(text)}
        # Where a check only says "it crashes here", deleting that line would satisfy it.
        weak = [failure for failure in failures if failure.kind in ("command", "syntax", "undefined")]
        self._kept = {frame.line for failure in weak for frame in failure.frames if frame.path == source.path}

    def _edited(self, edits: Sequence[Edit]) -> list[str]:
        text, start = list(self._text), self._focus.unit.start
        for edit in reversed(edits):
            text[edit.start - start : edit.stop - start] = edit.lines
        return text

    def _shape(self, edits: Sequence[Edit]) -> tuple[bool, int, Evasions]:
        """Whether the edited unit fails to parse, how much dead code it holds, and what it could cheat with."""
        source, unit, text = self._focus.source, self._focus.unit, self._edited(edits)
        lines = standalone(source.language, source.lines, unit, text) if unit.names else text
        own = parse(source.language, lines)
        # A like language's grammar still finds the calls.
        root = own or parse(JAVASCRIPT if source.language.comment == "//" else PYTHON, lines)
        assert root
        return broken(source.language, own, lines), dead_code(own) if own and not own.has_error else 0, Evasions(root)

    def _evades(self, new: Evasions) -> bool:
        """An instruction may well ask for a print, an assert or a new name."""
        old, fresh = self._evasions, new.definitions - self._evasions.definitions
        if any(name in fresh for name in self._focus.unit.names or defined_names(self._focus.source)):
            return not self._broken  # One definition would shadow the other.
        if self._broken:  # What a parser made of broken code says little.
            return new.escapes > old.escapes + 1
        gone = (old.definitions - new.definitions).keys() - self._misnamed
        return (
            (new.escapes > old.escapes and not self._wish)
            or (new.assertions != old.assertions and "assert" not in self._wish)
            or bool(gone and "rename" not in self._wish.lower())
        )

    def _cheats(self, removed: list[str], added: list[str]) -> bool:
        if _oddities("\n".join(added)) > _oddities("\n".join(removed)):
            return True
        for line in added:
            special_case = re.search(r"\b(el)?if\b.*(==| in )", line) and _literals(line) & self._tested
            if special_case and not any(_literals(was) and re.search(r"\b(el)?if\b", was) for was in removed):
                return True
            canned = RETURNS_LITERAL.fullmatch(line) and not any(map(RETURNS_LITERAL.fullmatch, removed))
            if canned and "".join(LEXEME.findall(line)[1:]).replace('"', "'").replace(" ", "") in self._expected:
                return True
        return False

    def acceptable(self, edits: Sequence[Edit]) -> bool:
        source = self._focus.source
        marker = source.language.comment
        removed = [split_comment(line, marker)[0] for edit in edits for line in source.lines[edit.start : edit.stop]]
        added = [code for edit in edits for line in edit.lines if (code := split_comment(line, marker)[0])]
        for edit in edits:
            was, now = (LEXEME.findall("\n".join(side)) for side in (source.lines[edit.start : edit.stop], edit.lines))
            if self._kept.intersection(range(edit.start, edit.stop)) and len(was) > 2 and len(now) < len(was) / 2:
                return False
        try:
            "".join(added).encode(source.encoding)
        except UnicodeError:
            return False
        if not edits or self._cheats(removed, added):
            return False
        if self._steps and not self._broken and set(indent_steps(self._edited(edits))) - self._steps:
            return False
        unparsed, dead, evasions = self._shape(edits)
        return not self._evades(evasions) and (self._broken or not (unparsed or dead > self._dead))

    def is_new(self, edits: Sequence[Edit]) -> bool:
        key = tuple((e.start, e.stop, *((indent(line), *LEXEME.findall(line)) for line in e.lines)) for e in edits)
        if key in self._seen:
            return False
        self._seen.add(key)
        return True
