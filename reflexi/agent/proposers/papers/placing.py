"""Sets a method to work on a place in a file: a stub to fill, or code to write again."""

from collections.abc import Iterator
from contextlib import suppress
from random import Random

from reflexi.agent.code import functions
from reflexi.agent.code.focus import Focus
from reflexi.agent.code.importing import with_imports
from reflexi.agent.code.patch import Patch
from reflexi.agent.code.source import Source
from reflexi.agent.code.syntax import Unit
from reflexi.agent.events import Reflected, Working
from reflexi.agent.models.chat import Chat
from reflexi.agent.proposers.papers.choice import steps
from reflexi.agent.proposers.papers.problem import Author, Draft, Judged, Problem
from reflexi.agent.sandbox.sandbox import Sandbox
from reflexi.agent.testing import evidence

SPECIFICATION_CHARACTERS = 2000


def stub_author(sandbox: Sandbox, model: Chat, source: Source, unit: Unit, rng: Random, failure: str = "") -> Author:
    head = functions.signature(source, unit)
    rows = range(unit.start, unit.stop)
    task = evidence.task_text(Focus(source, unit, tuple(rows), rows), None, SPECIFICATION_CHARACTERS)

    def placed(code: str) -> Source | None:
        with suppress(UnicodeError):
            code.encode(source.encoding)
            return with_imports(source.edited(functions.filling(source, unit, code.removeprefix(head))))
        return None

    task += f"\n\nFor now, {failure}" * bool(failure)
    return Author(Problem(task, head=head, examples=functions.examples_of(source, unit)), model, sandbox, placed, rng)


def versions(
    method: str, sandbox: Sandbox, model: Chat, focus: Focus, task: str, failure: str, rng: Random, heat: float = 0
) -> Iterator[Patch | Reflected | Working]:
    """A method's versions of the shown lines, which stand as its first answer."""

    def placed(code: str) -> Source:
        return focus.source.edited(*focus.edits(code.split("\n")))

    # A stale example must not veto a patch that passes real tests.
    examples = [] if failure else functions.examples_of(focus.source, focus.unit)
    problem = Problem(task, focus.source.language.name, "", examples, focus.text, failure)
    for step in steps(method, Author(problem, model, sandbox, placed, rng, heat)):
        if isinstance(step, Draft):
            yield focus.patch(step.code.split("\n"), "rewrite")
        elif not isinstance(step, Judged):
            yield step
