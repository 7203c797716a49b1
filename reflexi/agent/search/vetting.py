"""Drops candidates before they cost a test run: repeats, broken syntax, and cheats that no maintainer would take."""

import re
from collections import Counter
from collections.abc import Sequence

from reflexi.agent.checks.survey import Survey
from reflexi.agent.code.dead_code import dead_code
from reflexi.agent.code.focus import Focus
from reflexi.agent.code.lines import LEXEME, indent, indent_steps, split_comment
from reflexi.agent.code.names import defined_names
from reflexi.agent.code.source import Edit
from reflexi.agent.code.syntax import parse, standalone

ESCAPES = re.compile(
    r"\b(_?exit|Exit|quit|abort|kill|[sS]kip\w*|xfail|importorskip)\s*\(|SystemExit|SkipTest|\bpytest\b|noqa"
    r"|except\s*(BaseException|Exception)?\s*:|\bprint(ln!)?\s*\(|console\.log|\binput\s*\(|\bbreakpoint\b"
)
DEFINITION = re.compile(r"\b(?:def|class|function|fn|func)\s+(\w+)")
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
    return len(ODD.findall(text)) + sum(LEXEME.findall(line).count(name) == 1 > line.count("{") for name, line in loops)


class Vetter:
    def __init__(self, survey: Survey, focus: Focus, wish: str = "") -> None:
        self._focus, self._seen = focus, set[tuple[object, ...]]()
        source, unit, self._wish = focus.source, focus.unit, wish
        self._text = list(source.lines[unit.start : unit.stop])
        self._broken, self._dead = self._shape(())
        self._steps = set(indent_steps(source.lines[max(0, unit.start - 200) : unit.stop + 200]))
        failures = [result.failure for result in survey.failing if result.failure]
        frames = [frame for failure in failures for frame in failure.frames]
        tested = [line for frame in frames if frame.path != source.path for line in survey.statement(*frame[:2])]
        tested += [str(call) for result in survey.failing for call in result.calls[-1:]]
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

    def _shape(self, edits: Sequence[Edit]) -> tuple[bool, int]:
        """Whether the edited unit fails to parse, and how much dead code it holds."""
        source, unit, text = self._focus.source, self._focus.unit, self._edited(edits)
        root = parse(source.language, standalone(source.language, source.lines, unit, text) if unit.names else text)
        return (root.has_error, 0 if root.has_error else dead_code(root)) if root else (False, 0)

    def _cheats(self, removed: list[str], added: list[str]) -> bool:
        old, new = "\n".join(removed), "\n".join(added)
        # An instruction may well ask for a print, an assert or a new name.
        escapes = len(ESCAPES.findall(new)) > len(ESCAPES.findall(old)) and not self._wish
        asserts = [{line.strip() for line in side if "assert" in line} for side in (removed, added)]
        vanished = Counter(DEFINITION.findall(old)) - Counter(DEFINITION.findall(new))
        fresh = Counter(DEFINITION.findall(new)) - Counter(DEFINITION.findall(old))
        taken = self._focus.unit.names or defined_names(self._focus.source)
        if any(name in fresh for name in taken):  # One definition would shadow the other.
            return True
        if escapes or (asserts[0] != asserts[1] and "assert" not in self._wish):
            return True
        if _oddities(new) > _oddities(old) or (vanished and "rename" not in self._wish.lower()):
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
        broken, dead = self._shape(edits)
        return self._broken or not (broken or dead > self._dead)

    def is_new(self, edits: Sequence[Edit]) -> bool:
        key = tuple((e.start, e.stop, *((indent(line), *LEXEME.findall(line)) for line in e.lines)) for e in edits)
        if key in self._seen:
            return False
        self._seen.add(key)
        return True
