"""Tells a capable model what a person would want to know, in as many tokens as it has room for."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import pairwise

from reflexi.agent.code.lines import openers, statement_end
from reflexi.agent.code.names import defined_names
from reflexi.agent.code.source import Source
from reflexi.agent.project import git
from reflexi.agent.project.project import TEST_FILE
from reflexi.agent.testing import evidence
from reflexi.agent.testing.locate import Suspect
from reflexi.agent.testing.report import TestReport
from reflexi.agent.testing.results import Result

Piece = tuple[Source, Sequence[int]]
GAP = "⋮"
TOP_SITES, CONTEXT_LINES, HEAD_LINES = 3, 3, 60
TESTS_SHARE, DIFF_SHARE, SITE_SHARE = 0.25, 0.1, 0.4


def _fenced(language: str, lines: Iterable[str]) -> str:
    """The fence is longer than any in the text, so that the text stays text."""
    text = "\n".join(lines)
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`{3,}", text))])
    return f"{fence}{language}\n{text}\n{fence}"


def listing(source: Source, rows: Iterable[int]) -> str:
    lines = []
    for before, row in pairwise([-1, *sorted(rows)]):
        between = source.lines[before + 1 : row]
        lines += [*([GAP] if any(map(str.strip, between)) else between), source.lines[row]]
    return f"{source.path}\n{_fenced(source.language.name, lines)}"


def definitions(report: TestReport, name: str, paths: Iterable[str]) -> Iterator[Piece]:
    """Of a function, constant or class, with or without its class's name in front."""
    names = tuple(name.split("."))
    for source in (s for s in filter(None, map(report.source, paths)) if names[-1] in s.text):
        units = [unit for unit in source.units if unit.names and names[-2:] in (unit.names[-2:], unit.names[-1:])]
        heads = (row for row, line in enumerate(source.lines) if re.match(rf"\s*class {re.escape(names[-1])}\b", line))
        spans = [range(unit.start, unit.stop) for unit in units] + [
            range(n, statement_end(source.lines, n)) for n in heads
        ]
        yield from ((source, span) for span in spans or filter(None, [defined_names(source).get(name)]))


class Brief:
    def __init__(self, report: TestReport, count: Callable[[str], int], room: int, values: bool) -> None:
        """Without `values`, those of local variables are left out."""
        self._report, self._count, self._values = report, count, values
        self._size = self._room = room
        self.shown: dict[Source, list[int]] = {}

    def fits(self, text: str, share: float = 1) -> str:
        """`text`, or as many of its first lines as fit, with a mark where it was cut."""
        lines, room = text.split("\n"), min(self._room, share * self._size)
        while lines and self._count("\n".join(lines)) > room:
            lines = [*lines[: len(lines) * 3 // 4 - 1], GAP] if len(lines) > 2 else []
        self._room -= self._count(text := "\n".join(lines))
        return text

    def failure(self, result: Result) -> str:
        if (
            result.static and result.failure and result not in self._report.failing
        ):  # Its line is one of the patched file's.
            return result.failure.message
        told = evidence.failure_text(self._report, result, values=self._values)
        trail = [f"{frame.path}:{frame.line + 1}" for frame in result.frames]
        said = result.failure.message if result.failure else ""
        output = said[-1500:] if result.kind == "command" else said if result.kind == "assertion" else ""
        parts = [f"{result.id}:", told, output * (output.removeprefix("AssertionError: ") not in told)]
        return "\n".join(filter(None, [*parts, f"Traceback: {' > '.join(trail)}" * (len(trail) > 1)]))

    def tests(self) -> str:
        """One failure of each test function, with that function up to the statement that fails."""
        report, parts = self._report, list[str]()
        distinct = {result.id.partition("[")[0]: result for result in reversed(report.failing)}
        for result in list(distinct.values())[::-1][:3]:
            for frame in [frame for frame in result.frames if TEST_FILE.search(frame.path)][:1]:
                if (source := report.source(frame.path)) and (unit := source.unit_at(frame.line)):
                    head = next((n for n in range(unit.start, unit.body) if "def " in source.lines[n]), unit.start)
                    stop = min(unit.stop, frame.line + len(report.statement(*frame[:2])) + 2 * CONTEXT_LINES)
                    parts.append(listing(source, {*range(head, unit.body), *range(max(head, frame.line - 30), stop)}))
            parts.append(self.failure(result))
        texts = (self.fits(part, TESTS_SHARE / 2) for part in parts if self._room > (1 - TESTS_SHARE) * self._size)
        return "\n\n".join([f"Failing: {len(report.failing)} of {sum(report.counts)} checks.", *texts])

    def uncommitted(self, paths: Sequence[str]) -> str:
        project = self._report.scope.project
        options = ["-p", "-U1", "--no-ext-diff", *["--cached"] * project.staged]
        diff = (git.run(project.root, "diff-index", *options, "HEAD", "--", *paths) or b"") if paths else b""
        lines = re.sub(r"(?m)^(diff|index|---) .*\n", "", diff.decode(errors="replace"))
        return lines and "The user's uncommitted edits:\n" + _fenced("diff", [self.fits(lines.rstrip(), DIFF_SHARE)])

    def show(self, source: Source, rows: Sequence[int], share: float = 1) -> bool:
        """All of the rows, under the lines that open their blocks, or none."""
        if not rows:
            return False
        known = self.shown.get(source, [])
        fresh = dict.fromkeys(
            [*rows, *(n for row in (rows[0], rows[-1]) for n in openers(source.lines, row, 0))]
        ).keys() - set(known)
        size = self._count("\n".join(source.lines[row] for row in fresh)) + 2 + 12 * (not known)
        if fits := size <= min(self._room, share * self._size):
            self._room -= size
            self.shown[source] = known + sorted(fresh)
        return fits

    def _site(self, suspect: Suspect) -> None:
        """Whole; else without its docstring; else the stretches around its most suspect lines."""
        source, unit, before = suspect.source, suspect.unit, self._room
        rows = range(max(0, unit.start - CONTEXT_LINES), min(len(source.lines), unit.stop + CONTEXT_LINES))
        code = [row for row in rows if row not in unit.doc_lines]
        if not (self.show(source, rows, SITE_SHARE / 2) or self.show(source, code, SITE_SHARE)):
            for line in suspect.top_lines:
                near = [row for row in range(line - CONTEXT_LINES, line + CONTEXT_LINES + 1) if row in rows]
                if not self.show(source, near) or before - self._room > SITE_SHARE * self._size:
                    return

    def code(self, suspects: Sequence[Suspect], asked: Iterable[Piece]) -> str:
        for source, rows in asked:
            if not self.show(source, rows, SITE_SHARE):
                self.show(source, rows[:HEAD_LINES])
        for rank, suspect in enumerate(suspects):
            source, fresh = suspect.source, suspect.source not in self.shown
            self._site(suspect)
            head = enumerate(source.lines[: 2 * HEAD_LINES] if fresh and rank < TOP_SITES else ())
            if imports := [row for row, line in head if re.match(r"(lazy )?(from|import|use) ", line)]:
                self.show(source, range(imports[0], statement_end(source.lines, imports[-1])), DIFF_SHARE / 2)
            if self._room < 40:
                break
        return "\n\n".join(listing(source, rows) for source, rows in self.shown.items())
