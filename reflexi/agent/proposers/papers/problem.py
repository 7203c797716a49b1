"""What every method works with: a problem, the model, and a sandbox to try drafts in."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from random import Random
from typing import NamedTuple

from reflexi.agent.code.examples import Case
from reflexi.agent.code.source import Source
from reflexi.agent.code.syntax import PYTHON, parse
from reflexi.agent.events import Reflected, Working
from reflexi.agent.models.chat import Chat, Prompt, Replies
from reflexi.agent.sandbox.sandbox import Sandbox
from reflexi.agent.testing import cases, static
from reflexi.agent.testing.cases import Answer

FUNCTION_TOKENS, PROGRAM_TOKENS = 280, 700
FUNCTION_END = r"\n\s*(?<=\n)(?=\S)"
PROGRAM_END = r"(^|\n)``|\n+(# ?(Example|Test|Usage)|assert )"


@dataclass(frozen=True)
class Problem:
    task: str
    language: str = "python"
    head: str = ""
    """A signature that every answer starts with."""
    examples: Sequence[Case] = ()
    first: str | None = None
    """The user's code, which stands as the first answer."""
    failure: str = ""
    """What is known to fail in `first`."""


class Draft(NamedTuple):
    """A method's answer so far."""

    code: str
    rounds: int = 0


class Judged(NamedTuple):
    """A verdict on some code, reached without running it."""

    code: str
    correct: bool


Steps = Iterator[Draft | Judged | Reflected | Working]


@dataclass
class Author:
    problem: Problem
    model: Chat
    sandbox: Sandbox
    placed: Callable[[str], Source | None]
    """The whole file that an answer makes."""
    rng: Random
    temperature: float = 0.0
    """For what a method would write greedily, so that a second try differs from the first."""
    _answers: dict[tuple[str, tuple[Case, ...]], list[Answer]] = field(default_factory=dict)

    def replies(self, prompt: Prompt, rows: int = 1) -> Replies:
        return self.model.replies(prompt, rows, self.rng, self.sandbox.clock)

    def codes(self, replies: Replies, heat: Sequence[float], known: str = "") -> Iterator[tuple[int, str | None]]:
        """Write an answer on each row, whose fence is open. None stands for one that was cut off or does not parse."""
        head, first = self.problem.head, self.problem.first
        replies.force(head)
        limit = FUNCTION_TOKENS if head else PROGRAM_TOKENS if first is None else len(first) // 2 + 140
        # The specification is already in view, and copying it into a docstring would take longer than the code.
        banned = b'"""' if head or first is not None else b""
        for row, text, _, whole in replies.finishing(limit, FUNCTION_END if head else PROGRAM_END, heat, known, banned):
            code = (head + text).rstrip() + "\n"
            yield row, code if whole and text.strip() and self.parses(code) else None

    def parses(self, code: str) -> bool:
        if not (source := self.placed(code)):
            return False
        if source.language is PYTHON:
            return not static.syntax_error(self.sandbox, source)
        root = parse(source.language, source.lines)
        return not (root and root.has_error)

    def answers(self, code: str, wanted: Sequence[Case]) -> list[Answer]:
        if (key := (code, tuple(wanted))) not in self._answers:
            source = self.placed(code)
            runs = source and source.language is PYTHON
            found = cases.run(self.sandbox, source.path, source.text, wanted) if source and runs else None
            self._answers[key] = found or [Answer(error="crash")] * len(wanted)
        return self._answers[key]

    def failures(self, code: str, wanted: Sequence[Case] | None = None) -> dict[Case, Answer]:
        """The cases that `code` gets wrong: by default, among the problem's examples."""
        wanted = self.problem.examples if wanted is None else wanted
        return {c: a for c, a in zip(wanted, self.answers(code, wanted), strict=True) if not cases.holds(c, a)}
