"""Writes the check that a function lacks, at a statement that raised. Rules give the condition."""

import ast
import math
import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from itertools import product

from reflexi.agent.code.checks import Check, checks
from reflexi.agent.code.focus import Focus, Version
from reflexi.agent.code.functions import Function, definition
from reflexi.agent.code.lines import depth, indent, indent_steps, openers, statement_end, words
from reflexi.agent.code.patch import Patch
from reflexi.agent.code.syntax import tree
from reflexi.agent.policy import POLICY
from reflexi.agent.proposers.corrections import Forks
from reflexi.agent.proposers.proposer import Steps
from reflexi.agent.proposers.rules import Deletions
from reflexi.agent.proposers.slips import BASE_COST
from reflexi.agent.ranking.attempts import Attempt
from reflexi.agent.testing.findings import ABOUT_NONE
from reflexi.agent.testing.report import TestReport
from reflexi.agent.testing.results import Frame

EMPTY = {"int": "0", "float": "0.0", "str": '""', "bool": "False", "list": "[]", "dict": "{}", "set": "set()"}
ANY = ["None", "0", '""', "[]", "False"]
PROMISED = re.compile(r"""\b(?:None|True|False|\d+(?:\.\d+)?)\b|"[^"\n]*"|(?<!\w)'[^'\n]*'""")


def _needed(report: TestReport, focus: Focus) -> list[tuple[int, Check]]:
    """Each check, with the shown line on which its statement begins."""
    raised = [(f, r.failure.message) for r in report.failing if r.failure and r.kind == "exception" for f in r.frames]
    raised += [(Frame(f.path, f.line), f.text) for f in report.findings if ABOUT_NONE.search(f.text)]
    found = []
    for frame, error in raised if definition(focus.source, focus.unit) else ():
        if frame.path == focus.source.path and frame.line in focus.rows and frame.line >= focus.unit.body:
            at = max(at for at in range(focus.rows.index(frame.line) + 1) if depth("\n".join(focus.lines[:at])) <= 0)
            found += [(at, check) for check in checks(focus.lines, at, error, frame.values)]
    return list(dict.fromkeys(found))


def _rows(focus: Focus, at: int, check: Check) -> list[int]:
    """Where it may stand: as far up as all that it names has been set, or just above the statement."""
    setting = re.compile(rf"\b({'|'.join(words([check.fails]))})\b[\w, ]*(=(?!=)| in |\.(append|add|extend|pop)\()")
    body = bisect_left(focus.rows, focus.unit.body)
    top = 1 + max((row for row in range(body, at) if setting.search(focus.lines[row])), default=body - 1)
    return [row for row in dict.fromkeys([top, at]) if depth("\n".join(focus.lines[:row])) <= 0]


def _results(function: Function, examples: Iterable[str]) -> list[str]:
    """What a function might return for nothing: by its annotation, else by the results that it was seen to give."""
    declared = re.findall(r"(?:^|\| )(\w+)", ast.unparse(function.returns).lower()) if function.returns else []
    if {"optional", "none"} & {*declared}:
        return ["None"]
    seen = (getattr(module.body[0], "value", None) for module in map(tree, examples) if module)
    kinds = declared or [type(getattr(node, "value", node)).__name__.lower() for node in seen]
    own = (node.value for node in ast.walk(function) if isinstance(node, ast.Return))
    known = [EMPTY[k] for k in kinds if k in EMPTY] + [ast.unparse(n) for n in own if isinstance(n, ast.Constant)]
    return [*known, *([] if declared and known else ANY)]


def _credited(patch: Patch) -> Patch:
    """The failure asks for these lines, so their size costs nothing. The docstring may even give their value."""
    promised = {value for place in patch.places for value in PROMISED.findall(place.unit.doc)}
    told = any(line.strip().removeprefix("return ") in promised for _, edit in patch.edits for line in edit.lines)
    credit = min(POLICY.guard_credit * (1 + told / 2) + patch.size, POLICY.evident_credit - 1)
    return replace(patch, origin="guard", credit=credit)


class Guards(Deletions):
    """Tries each plain thing to do in that case. The tests choose."""

    def worth(self) -> float:
        return super().worth() * bool(self._pending)

    def _actions(self, at: int) -> Iterator[tuple[float, str]]:
        focus, function = self.focus, definition(self.focus.source, self.focus.unit)
        assert function
        if any(re.match(r"\s*(for|while)\b", focus.lines[row]) for row in openers(focus.lines, at, 0)):
            yield 0, "continue"
        if not any(isinstance(node, ast.Return) and node.value for node in ast.walk(function)):
            yield 0, "return"
            return
        calls = (call for result in self.site.report.results.values() if result.passed for call in result.calls)
        results = _results(function, [call.result for call in calls if call.result and call.name == function.name][:5])
        values = dict.fromkeys([*PROMISED.findall(focus.unit.doc)[:3], *results])
        yield from ((0.3 * rank, f"return {value}") for rank, value in enumerate(values))
        yield from ((2, f"return {arg.arg}") for arg in function.args.args if arg.arg not in ("self", "cls"))

    def _guarded(self, at: int, check: Check) -> Iterator[Version]:
        lines, stop = self.focus.lines, statement_end(self.focus.lines, at)
        step = next(iter(indent_steps(lines)), "    ")
        for rank, row in enumerate(_rows(self.focus, at, check)):
            for cost, action in self._actions(row):
                guard = f"{indent(lines[row])}if {check.fails}:", f"{indent(lines[row])}{step}{action}"
                yield cost + 0.2 * rank, [*lines[:row], *guard, *lines[row:]]
        if match := re.match(r"(\s*(?:if|elif|while) )(.*)", lines[at]):
            yield 0, [*lines[:at], f"{match[1]}{check.holds} and {match[2]}", *lines[at + 1 :]]
        elif not re.match(r"\s*(return|\w+ = )", lines[at]):
            block = [f"{indent(lines[at])}if {check.holds}:", *(step + line for line in lines[at:stop])]
            yield 0.5, [*lines[:at], *block, *lines[stop:]]
        for row, value in product(range(at, stop), [*ANY[:4], "{}"]) if check.defaulting else ():
            pattern, start = check.defaulting or ("", "")
            line = re.sub(pattern, f"{start}{value})".replace(", None)", ")"), lines[row], count=1)
            yield 0.4, [*lines[:row], line, *lines[row + 1 :]]

    def versions(self) -> Iterator[tuple[str, Iterable[Version]]]:
        for at, check in _needed(self.site.report, self.focus):
            base = BASE_COST - math.log(self.site.suspicion(self.focus.rows[at]))
            yield "guard", [(base + cost, lines) for cost, lines in self._guarded(at, check)]

    def propose(self) -> Steps:
        return (_credited(step) if isinstance(step, Patch) else step for step in super().propose())


class GuardForks(Forks):
    """Begins the check, and has the model, which has read the docstring, say what to do in that case."""

    @cached_property
    def _checks(self) -> list[tuple[int, Check]]:
        return _needed(self.site.report, self.focus)

    def worth(self) -> float:
        return 0 if self.turns or not self._checks else self.policy.guard_forks_worth

    def further(self, passing: Attempt) -> float:
        return self.policy.further_forking

    def propose(self) -> Steps:
        reading, lines = self.reading, self.focus.lines
        if not reading.engine.forkable:
            return
        reading.engine.plant(reading.opening + reading.code)
        self.forks.attach(len(reading.opening))
        for at, check in self._checks:
            for row in _rows(self.focus, at, check)[:1]:
                self.forks.begin(row, f"{indent(lines[row])}if {check.fails}:", 0)
            if check.defaulting and (match := re.search(check.defaulting[0], lines[at])):
                self.forks.begin(at, lines[at][: match.start()] + match.expand(check.defaulting[1]).rstrip(), 0)
        for patch in self.forked(self.policy.guard_batches):
            adds = patch and all(e.start == e.stop and len(e.lines) > 1 for _, e in patch.edits)
            within = patch and all(
                e.stop - e.start == len(e.lines) == 1 and e.lines[0][-1] != ":" for _, e in patch.edits
            )
            yield _credited(patch) if patch and (adds or within) else None
