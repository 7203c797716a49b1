"""What a proposer is, and what it is given.

To add one, subclass Proposer in a file of its own, and name it in a strategy in `strategies.py`:

    class Negation(Proposer):
        def propose(self) -> Steps:
            focus = self.site.focus
            yield focus.patch([line.replace("== True", "== False") for line in focus.lines], "edit")

`focus.rows` gives each of those lines' numbers, and `site.suspicion` how suspect one is.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from random import Random
from typing import TYPE_CHECKING, ClassVar

from reflexi.agent.code.focus import Focus
from reflexi.agent.code.patch import Patch
from reflexi.agent.code.source import Source
from reflexi.agent.code.syntax import Unit
from reflexi.agent.events import Event
from reflexi.agent.models.chat import Chat, Scorer
from reflexi.agent.models.reading import Reader
from reflexi.agent.policy import Policy
from reflexi.agent.ranking.attempts import Attempt, Attempts
from reflexi.agent.ranking.choosing import Ranking
from reflexi.agent.testing.locate import Suspect
from reflexi.agent.testing.report import TestReport
from reflexi.agent.testing.runner import TestRunner

if TYPE_CHECKING:
    from reflexi.agent.models.engine import Engine

Steps = Iterator[Patch | Event | None]
"""Patches to test, and events to show. None lets the loop end the turn while there is nothing to test."""


@dataclass(frozen=True, eq=False)
class Site:
    """A place that may hold the bug."""

    report: TestReport
    """The evidence."""
    suspect: Suspect
    focus: Focus
    """As much of it as a small model is shown."""
    weight: float

    @property
    def place(self) -> tuple[Source, Unit]:
        return self.focus.source, self.focus.unit

    def suspicion(self, row: int) -> float:
        """A line that did not run is suspect if the one above did, since the missing code may belong there."""
        lines, text = self.suspect.lines, self.focus.source.lines
        above = next((n for n in range(row - 1, -1, -1) if text[n].strip() and n not in self.focus.unit.doc_lines), row)
        return 0.08 + max(lines.get(row, 0), 0.7 * lines.get(above, 0)) / max(lines.values())


@dataclass
class Run:
    """What the proposers of one search share."""

    runner: TestRunner
    model: Chat
    policy: Policy
    rng: Random
    wish: str | None
    reader: Reader
    attempts: Attempts
    ranking: Ranking

    @property
    def effort(self) -> float:
        """Spent so far, in the policy's units."""
        return self.runner.effort + self.model.effort

    @property
    def engine(self) -> Engine:
        """For a proposer that needs a Scorer."""
        assert isinstance(self.model, Scorer)
        return self.model.engine(self.runner.clock)


class Proposer(ABC):
    needs: ClassVar[type[Chat] | None] = None
    """What it needs of a model. It is left out where the model is not that."""
    thorough: ClassVar[bool] = False
    """Whether, after its turn, a patch that only helps is the best to be had at its site, and so worth building on."""

    def __init__(self, run: Run, site: Site) -> None:
        self.run, self.site, self.policy = run, site, run.policy
        self.turns = 0

    @staticmethod
    def covers(site: Site) -> Hashable:
        """Sites that give the same answer share one proposer, which gets the likeliest of them."""
        return site

    def worth(self) -> float:
        """How much its next turn promises, beside the policy's other worths. With 0 it gets no turn."""
        return 0 if self.turns else self.policy.rules_worth

    def further(self, passing: Attempt) -> float:
        """The effort for which its turn goes on after a first pass."""
        return self.policy.further

    def review(self) -> Steps:
        """A last word on a patch in its view that is about to be proposed."""
        return iter(())

    @abstractmethod
    def propose(self) -> Steps:
        """One turn. Each patch has been tested, and is among `run.attempts`, when the next step is asked for."""
