"""A run in progress: the failure, the suspect lines, the reflection and the latest candidates."""

from collections import deque

from textual.content import Content
from textual.widgets import Static

from reflexi.agent.events import Checked, Event, Found, Reflected, Suspected, Tried
from reflexi.cli.terminal import plain
from reflexi.cli.tui.code import NEWLINE, listing

LISTED_LINES, CANDIDATES = 9, 3
VERDICTS = {
    "passes": ("✓ passes ", "$text-success"),
    "mends": ("◐ mends  ", "$text-warning"),
    "further": ("→ further", "$text-warning"),
    "breaks": ("✗ breaks ", "$text-error"),
    "fails": ("· fails  ", "$text-muted"),
}


class Activity(Static):
    """Events arrive far faster than frames, so they only change state. `draw` is called on a timer."""

    def __init__(self) -> None:
        super().__init__()
        self.display = False
        self._parts: dict[str, Content] = dict.fromkeys(["failure", "source", "reflection"], Content(""))
        self._recent: deque[Tried] = deque(maxlen=CANDIDATES)
        self._best: Tried | None = None
        self._stale = False

    def take(self, event: Event) -> None:
        match event:
            case Checked(_, failing) if failing:
                name, text = next(iter(failing.items()))
                more = f" and {len(failing) - 1} more" * (len(failing) > 1)
                self._parts["failure"] = Content.assemble((plain(f"✗ {name}{more}\n"), "$text-error"), plain(text))
            case Found(text):
                self._parts["failure"] = Content.styled(plain(text), "$text-warning")
            case Suspected(path, title, shown, suspects):
                self.border_title = Content(plain(f"{title} in {path}"))
                nearest = sorted(shown, key=lambda number: abs(number - [*suspects, 0][0]))[:LISTED_LINES]
                self._parts["source"] = listing(path, {n: shown[n] for n in sorted(nearest)}, suspects[:3])
            case Reflected(text) if text:
                self._parts["reflection"] = Content.styled(plain(f"The model's guess: {text}"), "italic $text-muted")
            case Tried():
                self._recent.append(event)
                self._best = event if event.verdict in ("passes", "mends") else self._best
        self._stale = True

    def draw(self) -> None:
        if self._stale:
            shown = {tried.count: tried for tried in [self._best, *self._recent] if tried}
            rows = [
                Content.assemble(VERDICTS[t.verdict], (plain(f" line {t.summary}"), "$text-muted")).truncate(
                    max(20, self.size.width), ellipsis=True
                )
                for t in list(shown.values())[:CANDIDATES]
            ]
            parts = [part for part in [*self._parts.values(), *rows] if part]
            self.update(NEWLINE.join(parts))
            self.display, self._stale = bool(parts), False

    def finish(self, keep_source: bool) -> None:
        """Once there is a patch to read, the search that led to it is only in the way."""
        if not keep_source:
            self._parts["source"] = self._parts["reflection"] = Content("")
        self._recent.clear()
        self._best, self._stale = None, True
        self.draw()
