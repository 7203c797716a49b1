"""A probe is one call and the statements that lead up to it, written as a test."""

import ast
from collections.abc import Iterable
from dataclasses import dataclass
from textwrap import indent

from reflexi.agent.code.source import Edit, Source

VALUE = "RuntimeWarning"  # A probe raises this with its result, which every test runner then reports.


@dataclass(frozen=True)
class Probe:
    file: Source
    """The test file that it goes into, which may be new and empty."""
    row: int
    head: str
    """Its decorators and signature, with {} for its name."""
    body: str
    """The last statement is the call."""
    margin: str = ""

    @property
    def call(self) -> str:
        return ast.unparse(ast.parse(self.body).body[-1])

    @property
    def setup(self) -> list[str]:
        return [ast.unparse(node) for node in ast.parse(self.body).body[:-1]]

    def __str__(self) -> str:
        steps = [step for step in self.setup if not step.startswith(("import ", "from "))]
        return f"`{self.call}`" + f" after `{'; '.join(steps)}`" * bool(steps)

    def test(self, name: str, last: str) -> str:
        """`last` is what it does with the call, which it names {}."""
        body = "\n".join([*self.setup, last.replace("{}", self.call, 1)])
        return f"{self.head.replace('{}', name)}\n{indent(body, '    ')}\n"

    def edit(self, name: str, last: str) -> Edit:
        gap = [""] * (1 if self.margin else 2 * bool(self.row))
        return Edit(self.row, self.row, (*gap, *indent(self.test(name, last), self.margin).split("\n")[:-1]))


def as_files(tests: Iterable[tuple[Probe, str, str]]) -> dict[str, bytes]:
    """Each probe comes with its test's name and last statement."""
    edits: dict[Source, list[Edit]] = {}
    for probe, name, last in tests:
        edits.setdefault(probe.file, []).append(probe.edit(name, last))
    return {file.path: file.edited(*own).data for file, own in edits.items()}
