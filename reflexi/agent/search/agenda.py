"""Spreads the time over the suspects of the user's code, and of each better version found on the way."""

from dataclasses import dataclass
from functools import partial

from reflexi.agent.clock import Clock
from reflexi.agent.code.focus import Focus
from reflexi.agent.models.loader import Loader
from reflexi.agent.search.lead import Lead
from reflexi.agent.strategy import Strategy
from reflexi.agent.testing.locate import Suspect, locate
from reflexi.agent.testing.report import TestReport

SUSPECTS = 8
WINDOWS = 4
SKIM_BARGAIN = 4  # How much more a second of single edits finds than a second of the model.


@dataclass
class Entry:
    weight: float
    report: TestReport
    suspect: Suspect
    focus: Focus
    lead: Lead | None = None

    @property
    def priority(self) -> float:
        return float(self.weight / (1 + (self.lead.rounds if self.lead else 0)) ** 1.8)

    @property
    def skimmed(self) -> bool:
        return bool(self.lead and self.lead.skimmed)


class Agenda:
    def __init__(self, loader: Loader, clock: Clock, strategy: Strategy, wish: str | None) -> None:
        self._loader, self._engine = loader, partial(loader.engine, clock)
        self._strategy, self._wish = strategy, wish
        self._entries: list[Entry] = []
        self._skimmed_again = False
        self.current = 1.0
        """The priority of the lead that was last handed out."""

    def add(self, report: TestReport, weight: float) -> list[Suspect]:
        suspects = locate(report)[:SUSPECTS]
        for rank, suspect in enumerate(suspects):
            share = weight * (suspect.score / suspects[0].score) ** 2 * 0.85**rank
            lines = suspect.top_lines
            for window in range(WINDOWS):
                best = [line for line in lines if suspect.lines[line] >= 0.99 * suspect.lines[lines[0]]]
                # Among equally suspect lines, centre on the thickest cluster.
                centre = max(
                    best[:80], key=lambda line: sum(suspect.lines[n] ** 2 for n in lines if abs(n - line) <= 12)
                )
                focus = Focus.around(suspect.source, suspect.unit, centre, self._loader.count)
                if focus:
                    strength = (suspect.lines[centre] / max(suspect.lines.values())) ** 3
                    self._entries.append(Entry(share * strength * 0.8**window, report, suspect, focus))
                lines = [line for line in lines if line != centre and not (focus and line in focus.window)]
                if not lines:
                    break
        return suspects

    def skim_again(self) -> None:
        """Once, for the likeliest place: slow tests may have used up its time before the right single edit."""
        lead = max(self._entries, key=lambda entry: entry.weight).lead
        if lead and lead.unskimmed and not self._skimmed_again:
            lead.skimmed, self._skimmed_again = False, True

    def next(self) -> Lead | None:
        if not self._entries:
            return None
        bargain = SKIM_BARGAIN if self._strategy.skims else 1
        entry = max(self._entries, key=lambda entry: entry.priority * (1 if entry.skimmed else bargain))
        self.current = entry.priority
        if not entry.lead:
            entry.lead = Lead(self._engine, entry.report, entry.suspect, entry.focus, self._strategy, self._wish)
        if not entry.skimmed and entry.priority == max(other.priority for other in self._entries):
            self._loader.meanwhile(entry.lead.read)  # The model's next turn will be here.
        return entry.lead
