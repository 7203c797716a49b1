"""Evidence against a function that needs no model: an example that it violates, or an exception that it never meant."""

from __future__ import annotations

import ast
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from random import Random

from reflexi.agent.code.examples import Case
from reflexi.agent.code.functions import definition, examples_of
from reflexi.agent.code.lines import WORD
from reflexi.agent.code.source import Source
from reflexi.agent.code.syntax import Unit
from reflexi.agent.sandbox.sandbox import Sandbox
from reflexi.agent.testing import cases
from reflexi.agent.testing.cases import Answer
from reflexi.agent.testing.report import TestReport
from reflexi.agent.workflows import inputs

# On an input that the code's author chose, each of these is the code's fault. The first three are on any input.
SLIPS = ("UnboundLocalError", "NameError", "AttributeError")
FAULTS = (*SLIPS, "TypeError", "IndexError", "KeyError", "ZeroDivisionError", "ValueError", "RecursionError", "timeout")


@dataclass
class Subject:
    """A function, with what it was tried on."""

    source: Source
    unit: Unit
    examples: list[Case]
    called: list[Case]
    """As the project calls it."""
    guessed: list[Case]
    answers: dict[Case, Answer] = field(default_factory=dict)
    """Only those that came out the same twice."""

    @classmethod
    def of(cls, report: TestReport, source: Source, unit: Unit, callers: Sequence[str], rng: Random) -> Subject:
        examples, function = examples_of(source, unit), definition(source, unit)
        if not isinstance(function, ast.FunctionDef) or len(unit.names) > 1:
            return cls(source, unit, examples, [], [])
        seen = [call for result in report.results.values() if result.passed for call in result.calls]
        tested = [str(call) for call in seen if call[:2] == (source.path, unit.title) and call.result][:8]
        seeds = [*(case.code for case in examples), *callers[:8], *tested] or inputs.from_annotations(function)
        return cls(
            source, unit, examples, [*map(Case, dict.fromkeys(callers[:8]))], inputs.like(seeds, unit.title, rng)
        )

    @property
    def cases(self) -> list[Case]:
        return [*self.examples, *self.called, *self.guessed]

    def _unmeant(self, answer: Answer, kinds: Sequence[str]) -> bool:
        """Raised by one of the file's own operations, and not by a `raise`, an `assert` or a library's check."""
        line = self.source.lines[answer.line] if 0 <= answer.line < len(self.source.lines) else "raise"
        own = answer.error == "timeout" or not re.search(r"\b(raise|assert)\b", line)
        return answer.loaded and own and answer.error.startswith(tuple(kinds))

    @property
    def satisfied(self) -> list[Case]:
        return [case for case in self.examples if case in self.answers and cases.holds(case, self.answers[case])]

    @property
    def violated(self) -> list[Case]:
        """An example that needs a missing file, or whose result is no plain value, shows nothing."""
        known = ((case, self.answers[case]) for case in self.examples if case in self.answers)
        return [c for c, a in known if not cases.holds(c, a) and (a.value or self._unmeant(a, FAULTS))]

    @property
    def crashes(self) -> list[Case]:
        """A made-up input may be one that the function was never for, so those count only if nearly all fail."""
        called = [
            case for case in self.called if case in self.answers and self._unmeant(self.answers[case], FAULTS[:-1])
        ]
        numeric = not any(re.search("['\"]", case.code) for case in self.guessed)
        kinds = (*SLIPS, *["TypeError", "IndexError"] * numeric)  # A string may have to be a path or a format.
        guessed = [case for case in self.guessed if case in self.answers and self._unmeant(self.answers[case], kinds)]
        return called or (guessed if len(guessed) > max(2, 0.8 * len(self.guessed)) else [])

    @property
    def returns(self) -> bool:
        function = definition(self.source, self.unit)
        return any(isinstance(node, ast.Return) and node.value for node in (ast.walk(function) if function else ()))


def examine(sandbox: Sandbox, subjects: Sequence[Subject]) -> str:
    """Try functions of one file on their cases. Returns what stopped the file from loading, if anything did."""
    source = subjects[0].source
    for wanted in [s.examples + s.called for s in subjects], [s.guessed for s in subjects]:
        # Each of the two groups has its own allowance of hangs.
        flat = list(dict.fromkeys(case for group in wanted for case in group))
        first = cases.run(sandbox, source.path, source.text, flat)
        if first and not first[0].loaded:
            return str(first[0])
        answers = dict(zip(flat, first, strict=True))
        returned = [case for case in flat if answers[case].value]
        for case, again in zip(returned, cases.run(sandbox, source.path, source.text, returned), strict=True):
            if again != answers[case]:
                del answers[case]
        for subject, group in zip(subjects, wanted, strict=True):
            subject.answers |= {case: answers[case] for case in group if case in answers}
    return ""


def regression_test(subject: Subject, case: Case, answer: Answer) -> str:
    name = "_".join(WORD.findall(subject.unit.title)).strip("_")
    setup = "".join(f"    {line}\n" for line in case.setup.splitlines())
    return f"def test_{name}():\n{setup}    assert {case.code} == {answer.value}\n"
