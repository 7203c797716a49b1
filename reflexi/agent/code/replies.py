"""Takes edits from a model's reply, as models really write them: quoted text, a diff, or a whole function."""

import re
from collections.abc import Iterator, Mapping, Sequence
from difflib import SequenceMatcher
from itertools import pairwise
from textwrap import dedent
from typing import NamedTuple

from reflexi.agent.code.focus import Focus
from reflexi.agent.code.importing import placed
from reflexi.agent.code.lines import indent, indent_steps
from reflexi.agent.code.names import import_rows
from reflexi.agent.code.patch import Patch
from reflexi.agent.code.source import Edit, Source
from reflexi.agent.code.syntax import Unit

BLOCK = re.compile(
    r"(?ms)^[ \t]*<{4,9} ?SEARCH[^\n]*\n(.*?)^[ \t]*={4,9}[ \t]*\n(.*?)^[ \t]*>{4,9}(?: ?REPLACE)?[ \t]*$"
)
FENCED = re.compile(r"(?ms)^([ \t]*)(`{3,})[^\n`]*\n(.*?)^\1\2[ \t]*$")
HUNK = re.compile(r"(?m)^(?:@@(?: -(\d+))?.*|```(?:diff|patch))\n((?:(?!--- .*\n\+\+\+ )(?:[-+ \\].*)?(?:\n|\Z))+)")
ELISION = re.compile(r"(?im)^\s*(\.\.\.\s*$|(#|//).*(\.\.\.|rest of|unchanged|remains? the same|as before))")

Shown = Mapping[Source, Sequence[int]]
"""The rows that the model saw of each file that may change, the likeliest first."""


class Unusable(Exception):
    """The message is for the model."""


class Quote(NamedTuple):
    old: list[str]
    new: list[str]
    at: int
    """Where it stands in the reply."""
    line: int | None = None


def without_thinking(reply: str) -> str:
    """Some templates open the thought themselves, and a reply that was cut off may never close it."""
    return re.sub(r"(?s)\A(?:(?!```).)*?</think>|\A\s*<think>(?:.*?</think>|.*)", "", reply).strip("\n")


def without_docstring(code: str) -> str:
    """The function's own docstring was not shown, and stays in the file."""
    return re.sub(r'''(?s)\A(.*?\bdef .*?:\n)\s*r?("""|\'\'\').*?\2\n''', r"\1", code, count=1)


def fences(reply: str) -> list[str]:
    return [match[3] for match in FENCED.finditer(reply)]


def _quotes(reply: str) -> list[Quote]:
    found = [Quote(m[1].split("\n")[:-1], m[2].split("\n")[:-1], m.start()) for m in BLOCK.finditer(reply)]
    for match in () if found else HUNK.finditer(reply):
        lines = [line or " " for line in match[2].rstrip("\n").split("\n")]
        old, new = ([line[1:] for line in lines if line[0] in kept] for kept in (" -", " +"))
        found += [Quote(old, new, match.start(), int(match[1]) if match[1] else None)] * (old != new)
    return found


def _matches(source: Source, old: Sequence[str]) -> Iterator[list[int]]:
    """The rows of each place that has these lines, whatever their indentation and the blank lines between."""
    wanted, rows = (
        [line.strip() for line in old if line.strip()],
        [n for n, line in enumerate(source.lines) if line.strip()],
    )
    texts = [source.lines[row].strip() for row in rows]
    for at in (at for at, text in enumerate(texts) if wanted and text == wanted[0]):
        yield from [rows[at : at + len(wanted)]] * (texts[at : at + len(wanted)] == wanted)


def _reindented(quote: Quote, real: Sequence[str], step: str) -> list[str]:
    """The new lines, moved as the quoted ones would have to be to become the `real` ones."""
    old = [line for line in quote.old if line.strip()]
    if all(indent(line) == indent(own) for line, own in zip(old, real, strict=True)):
        if set(old) & set(quote.new) or not indent(old[0]) or all(map(indent, filter(str.strip, quote.new))):
            return quote.new
        return [indent(old[0]) * bool(line.strip()) + line for line in quote.new]  # Only the new lines lost theirs.
    theirs, anchors = next(iter(indent_steps([*old, *quote.new])), "    "), [0] * len(quote.new)
    was, now = ([line.strip() for line in side] for side in (old, quote.new))
    for kind, a, b, c, d in SequenceMatcher(None, was, now, autojunk=False).get_opcodes():
        anchors[c:d] = [max(0, a - 1) if kind == "insert" else min(a + n, b - 1) for n in range(d - c)]
    moved = []
    for line, anchor in zip(quote.new, anchors, strict=True):
        level = [n for n, quoted in enumerate(old) if indent(quoted) == indent(line)] or [anchor]
        anchor = min(level, key=lambda n: abs(n - anchor))
        deeper, base = (len(indent(line)) - len(indent(old[anchor]))) // len(theirs), indent(real[anchor])
        moved.append(
            (base + step * deeper if deeper >= 0 else base[: max(0, len(base) + deeper * len(step))]) + line.lstrip()
        )
    return [line if line.strip() else "" for line in moved]


def _trimmed(lines: Sequence[str]) -> tuple[int, int]:
    """How many blank lines it starts and ends with."""
    filled = [at for at, line in enumerate(lines) if line.strip()]
    return (filled[0], len(lines) - 1 - filled[-1]) if filled else (0, 0)


class Editor:
    def __init__(self, shown: Shown) -> None:
        self._shown = shown
        self._edits: dict[tuple[Source, int], Edit] = {}

    def _nearest(self, old: Sequence[str]) -> str:
        def likeness(source: Source, row: int) -> float:
            lines = source.lines[row : row + len(old)]
            return sum(
                SequenceMatcher(None, a.strip(), b.strip()).ratio() for a, b in zip(old[:4], lines, strict=False)
            )

        source, row = max(((s, row) for s, rows in self._shown.items() for row in rows), key=lambda at: likeness(*at))
        return f"The nearest real lines are in {source.path}:\n" + "\n".join(
            source.lines[row : row + min(len(old), 12) + 1]
        )

    def _place(self, quote: Quote, before: str) -> tuple[Source, list[int]]:
        """In the file that the reply last named, else in any. Of several places, one that was shown."""
        named = sorted(self._shown, key=lambda source: -before.rfind(source.path.rpartition("/")[2]))
        found = next(filter(None, ([(source, rows) for rows in _matches(source, quote.old)] for source in named)), [])
        if not found:
            raise Unusable(
                "These lines are in no file that may change:\n"
                + "\n".join(quote.old[:12])
                + "\n"
                + self._nearest(quote.old)
            )
        if quote.line is not None:
            return min(found, key=lambda place: abs(place[1][0] - (quote.line or 0)))
        found = [place for place in found if (place[0], place[1][0]) not in self._edits] or found
        found = [(source, rows) for source, rows in found if rows[0] in self._shown[source]] or found
        if len(found) > 1:
            raise Unusable(
                f"These lines occur {len(found)} times, so quote more around them:\n" + "\n".join(quote.old[:12])
            )
        return found[0]

    def quote(self, quote: Quote, reply: str) -> None:
        if len(ELISION.findall("\n".join(quote.new))) > len(ELISION.findall("\n".join(quote.old))):
            raise Unusable("It leaves code out. Write every line of the new text.")
        source, rows = self._place(quote, reply[: quote.at])
        step = next(iter(indent_steps(source.lines[max(0, rows[0] - 50) : rows[-1] + 50])), "    ")
        new, start, stop = _reindented(quote, [source.lines[row] for row in rows], step), rows[0], rows[-1] + 1
        # Blank lines at the ends of the quote stand for the file's own.
        above, below = _trimmed(quote.old)
        start -= min(above, _trimmed(["x", *source.lines[max(0, start - above) : start]])[1])
        stop += min(below, _trimmed([*source.lines[stop : stop + below], "x"])[0])
        self._edits[source, rows[0]] = Edit(start, stop, tuple(new))

    def _function(self, written: Source, unit: Unit) -> tuple[Source, Unit] | None:
        """A function takes the place of its namesake, whose docstring and comments stay."""
        units = ((source, source.unit_at(row)) for source, rows in self._shown.items() for row in rows)
        source, old = next(((s, u) for s, u in units if u and u.names[-len(unit.names) :] == unit.names), (None, None))
        if not (source and old):
            return None
        text = [written.lines[row] for row in range(unit.start, unit.stop) if row not in unit.doc_lines]
        if len(ELISION.findall("\n".join(text))) > len(ELISION.findall("\n".join(source.lines[old.start : old.stop]))):
            raise Unusable("It leaves code out. Write the whole function, or only the lines that change.")
        rows = [row for row in range(old.start, old.stop) if source.lines[row].strip() and row not in old.doc_lines]
        while source.lines[rows[0]].lstrip().startswith("@") and not text[0].lstrip().startswith("@"):
            del rows[0]  # Decorators that it did not repeat stay.
        step = next(iter(indent_steps(source.lines[old.start : old.stop])), "    ")
        text = _reindented(Quote(text[:1], text, 0), [source.lines[rows[0]]], step)
        self._edits = {
            key: e for key, e in self._edits.items() if not (key[0] is source and old.start <= e.start <= old.stop)
        }
        edits = Focus(source, old, tuple(rows), range(old.start, old.stop)).edits(text)
        self._edits |= {(source, -1 - 2 * edit.start - (edit.stop > edit.start)): edit for edit in edits}
        return source, old

    def code(self, text: str) -> None:
        """Whole functions, with any imports and new helpers that come with them."""
        written = Source.decode(next(iter(self._shown)).path, dedent(text).encode(errors="replace"))
        functions = [unit for unit in written.units if unit.names and not unit.names[-1].startswith("test")]
        replaced = {unit: self._function(written, unit) for unit in functions}
        if not (first := next(filter(None, replaced.values()), None)):
            return
        source, old = first
        for unit in (unit for unit, place in replaced.items() if not place and unit.names[-1] not in source.text):
            lines = dedent("\n".join(written.lines[unit.start : unit.stop])).split("\n")
            level = indent(source.lines[old.start]) * bool(re.search(r"\((self|cls)\b", "".join(lines[:3])))
            at = next(row for row in range(old.start, -1, -1) if level or not row or source.lines[row][:1].strip())
            helper = (*(level + line if line else "" for line in lines), *[""] * (1 if level else 2))
            self._edits[source, 10**7 + len(self._edits)] = Edit(at, at, helper)
        for line in (written.lines[row] for row in import_rows(written) if written.lines[row] not in source.lines):
            if line.split()[-1] in "\n".join(new for edit in self._edits.values() for new in edit.lines):
                self._edits[source, 10**7 + len(self._edits)] = placed(source, line)

    def patch(self) -> Patch:
        after = []
        for source in self._shown:
            edits = sorted((e for (own, _), e in self._edits.items() if own is source), key=lambda e: (e.start, e.stop))
            if any(one.stop > other.start for one, other in pairwise(edits)):
                raise Unusable("Two of its edits overlap. Make them one.")
            after += [source.edited(*edits)] * bool(edits)
        return Patch.between({source.path: source for source in self._shown}, after)


def alternatives(reply: str) -> list[str]:
    """A reply that writes one function several times offers several answers."""
    blocks = [match[0] for match in FENCED.finditer(without_thinking(reply))]
    names = [name for block in blocks for name in set(re.findall(r"(?m)^\s*(?:async )?def (?!test)(\w+)", block))]
    return blocks if len(names) > len(set(names)) and not _quotes(reply) else [reply]


def patch_from(reply: str, shown: Shown) -> Patch:
    """Raises Unusable unless every edit applies, and some edit changes something."""
    reply = without_thinking(reply.replace("\r\n", "\n").replace("\0", ""))
    editor, quotes = Editor(shown), _quotes(reply)
    blocks = [] if quotes else [Quote(match[3].split("\n")[:-1], [], match.start()) for match in FENCED.finditer(reply)]
    for block in blocks:
        editor.code("\n".join(block.old))
    if blocks[1:] and not editor.patch() and any(next(_matches(source, blocks[-2].old), None) for source in shown):
        quotes = [blocks[-2]._replace(new=blocks[-1].old)]  # "Replace this with that."
    for quote in quotes:
        editor.quote(quote, reply)
    if not (patch := editor.patch()):
        raise Unusable(
            "It changes nothing: its new text is the same as the old." if quotes or blocks else "It holds no edit."
        )
    return patch
