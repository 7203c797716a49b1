"""Writes new code, a file or a stub's body, by one of the methods or by the default."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from random import Random

from reflexi.agent.clock import Stopped
from reflexi.agent.code import examples
from reflexi.agent.code.examples import Case
from reflexi.agent.code.importing import with_imports
from reflexi.agent.code.patch import FileChange
from reflexi.agent.code.source import Source
from reflexi.agent.code.syntax import PYTHON, language_of
from reflexi.agent.errors import UserError
from reflexi.agent.events import Event, Outcome, Working
from reflexi.agent.models.chat import Chat, Full, Scorer, Unavailable
from reflexi.agent.proposers.papers import choice, codecor
from reflexi.agent.proposers.papers.problem import Author, Draft, Judged, Problem
from reflexi.agent.proposers.papers.sampling import sampled
from reflexi.agent.proposers.strategies import Strategy
from reflexi.agent.sandbox.sandbox import Sandbox
from reflexi.agent.testing.behaviour import support
from reflexi.agent.testing.cases import Answer, complaint
from reflexi.agent.workflows import inputs
from reflexi.agent.workflows.mending import mend

TASK_TOKENS = 1200
POOLS = [[0, *[0.6] * 7], *[[0.9] * 12] * 4]  # The temperature of each row, round by round.
MENDING_SECONDS, MENDING_ROUND = 15.0, 2
JUDGING = 1.5


class TooLong(UserError):
    pass


def writing_task(language: str, task: str) -> str:
    return f"Write {language.capitalize()} code for this task:\n{task}"


def file_author(
    sandbox: Sandbox, model: Chat, path: str, task: str, rng: Random, given: list[Case] | None = None
) -> Author:
    """For a new file. Unless examples are `given`, they are read from the task."""
    language = language_of(path)

    def placed(code: str) -> Source | None:
        with suppress(UserError):
            return with_imports(Source.decode(path, code.encode()))
        return None

    found = given if given is not None else examples.find(task) if language is PYTHON else []
    problem = Problem(writing_task(language.name, task), language.name, examples=found)
    return Author(problem, model, sandbox, placed, rng)


@dataclass
class Composer:
    author: Author
    strategy: Strategy
    seed: int = 0
    source: Source | None = None
    """The whole file with the answer so far."""
    failures: dict[Case, Answer] = field(default_factory=dict)
    """The examples that it gets wrong."""
    drafts: list[Draft] = field(default_factory=list)
    verdicts: list[Judged] = field(default_factory=list)

    @property
    def account(self) -> str:
        total, wrong = len(self.author.problem.examples), [complaint(*pair) for pair in self.failures.items()]
        if not total:
            return "No example was given, so nothing has checked that it is right."
        return f"Examples that hold: {total - len(wrong)} of {total}." + "".join(f" {text}." for text in wrong[:3])

    def events(self) -> Iterator[Event]:
        author, clock = self.author, self.author.sandbox.clock
        clock.reserve += JUDGING
        try:
            yield Working("Loading the model")
            if (size := author.model.count(author.problem.task)) > TASK_TOKENS:
                raise TooLong(f"The task is {size} tokens long, over the limit of {TASK_TOKENS}: split it up.")
            yield from (
                self._by_method(self.strategy.policy.method) if self.strategy.policy.method else self._by_default()
            )
        except (Stopped, Full, Unavailable) as error:
            if isinstance(error, Unavailable) and not self.drafts:
                raise
        clock.reserve -= JUDGING
        with suppress(Stopped):
            if self.strategy.policy.method and self.drafts:
                self.failures = dict.fromkeys(author.problem.examples, Answer(error="timeout"))
                self._take(self.drafts.pop())

    def written(self, name: str) -> Iterator[Event]:
        """Its events, ending with the outcome for a new file."""
        yield from self.events()
        model, clock = self.author.model, self.author.sandbox.clock
        outcome = Outcome("not_fixed", seconds=clock.elapsed, tokens=model.tokens, model=model.name)
        if clock.cancelled.is_set():
            outcome.notes.append("Interrupted, so nothing was written.")
        elif not self.source:
            outcome.notes.append(
                "No draft was finished. What would help: a smaller task, or a larger --time-limit or --model."
            )
        else:
            outcome.status, outcome.origin = "partial" if self.failures else "suggested", "draft"
            outcome.patch = {name: FileChange(b"", self.source.data)}
            outcome.edits, outcome.effect = f"Wrote {name}.", self.account
        yield outcome

    def _take(self, draft: Draft) -> None:
        self.drafts.append(draft)
        self.source = self.author.placed(draft.code)
        self.failures = self.author.failures(draft.code)

    def _by_method(self, name: str) -> Iterator[Event]:
        for step in choice.steps(name, self.author):
            if isinstance(step, Draft):
                self.drafts.append(step)
            elif isinstance(step, Judged):
                self.verdicts.append(step)
            else:
                yield step

    def _by_default(self) -> Iterator[Event]:
        """Draft a pool and keep what passes the examples. If nothing does, repair the best as any bug is."""
        author, best = self.author, list[str]()
        runs = author.problem.language == PYTHON.name
        for number, heat in enumerate(POOLS, 1):
            yield Working(f"Drafting, round {number}")
            heat = (
                heat if isinstance(author.model, Scorer) else heat[: self.strategy.policy.samples]
            )  # No shared cache.
            for done, code in enumerate(sampled(author, heat if runs else heat[:1]), 1):
                if not best or len(author.failures(code)) < len(self.failures):
                    best = []
                    self._take(Draft(code, number - 1))
                best += [code] * (len(author.failures(code)) == len(self.failures))
                if not self.failures and done >= 0.75 * len(heat):  # The last to end are slow, and seldom right.
                    break
            if best and not self.failures:
                yield Working("Comparing the drafts")
                self._take(Draft(self._elected(best), number - 1))
                return
            expressions = all(case.stdin is None for case in author.problem.examples)
            if number == MENDING_ROUND and self.source and expressions:
                search = self.source, author.problem.examples, MENDING_SECONDS, self.seed
                _, found = yield from mend(author.sandbox, author.model, self.strategy, *search)
                if found:
                    self.source, self.failures = found[0], {}
                    self.drafts.append(Draft(self.drafts[-1].code, number))
                    return

    def _elected(self, codes: list[str]) -> str:
        """The draft that most others agree with, on inputs like the examples' or of the model's own making."""
        author = self.author
        name = codecor.function_name(author, codes[0])
        if len(set(codes)) < 2 or not name:
            return codes[0]
        seeds = author.problem.examples or codecor.generated_tests(author, name)
        probes = inputs.like([case.code for case in seeds], name, author.rng)
        answers = [[None if a.error else a.value or "?" for a in author.answers(code, probes)] for code in codes]
        shares = dict(zip(codes, support(answers), strict=True))
        return max(codes, key=lambda code: (round(shares[code], 3), -len(code)))
