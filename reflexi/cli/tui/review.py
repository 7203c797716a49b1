"""A run's result, to read and to decide on."""

from typing import ClassVar

from textual.binding import Binding, BindingType
from textual.content import Content
from textual.widgets import Static

from reflexi.agent.code.patch import Changes
from reflexi.agent.events import Outcome
from reflexi.agent.project.store import Run
from reflexi.cli import report
from reflexi.cli.terminal import plain
from reflexi.cli.tui.code import NEWLINE, hunk_text
from reflexi.cli.tui.hunks import hunks, without

COLOURS = {"bold green": "bold $text-success", "bold yellow": "bold $text-warning", "bold red": "bold $text-error"}


class Review(Static, can_focus=True):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("a", "app.accept", "Accept"),
        Binding("t", "with_tests", "With tests"),
        Binding("r", "app.reject", "Reject"),
        Binding("e", "app.edit", "Edit"),
        Binding("n", "step(1)", "Next"),
        Binding("p", "step(-1)", show=False),
        Binding("h", "move", "Hunk"),
        Binding("space", "toggle_hunk", "Keep/drop"),
    ]

    def __init__(self, outcome: Outcome, run: Run | None) -> None:
        super().__init__()
        self.outcome, self.run = outcome, run
        self._patches = [outcome.patch, *outcome.alternatives]
        self._index, self._cursor, self._dropped = 0, 0, set[int]()
        self._hunks = hunks(outcome.patch)
        self.can_focus = outcome.offers

    @property
    def patch(self) -> Changes:
        return without(self._patches[self._index], self._dropped)

    @property
    def confirmed(self) -> bool:
        """Whether what is on screen is exactly what a fresh process tested."""
        return not self._index and not self._dropped and self.outcome.after is not None

    def on_mount(self) -> None:
        self._draw()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action == "with_tests":
            return bool(self.outcome.test_patch) and self.confirmed
        counts = {"step": len(self._patches), "move": len(self._hunks), "toggle_hunk": len(self._hunks)}
        return counts.get(action, 2) > 1

    def _draw(self) -> None:
        title, style = report.headline(self.outcome)
        self.border_title = Content.styled(title, COLOURS[style])
        if len(self._patches) > 1:
            self.border_subtitle = f"patch {self._index + 1} of {len(self._patches)}"
        doubts = [] if self._index else report.doubts(self.outcome)
        parts = [Content.styled(plain(text), "$text-warning") for text in doubts] + [Content("")] * bool(doubts)
        for index, (path, hunk) in enumerate(self._hunks):
            state = f"{'›' if index == self._cursor else ' '} [{' ' if index in self._dropped else 'x'}] "  # noqa: RUF001
            parts += [Content.styled(state * (len(self._hunks) > 1) + plain(path), "bold"), hunk_text(path, hunk)]
        for path, hunk in hunks(self.outcome.test_patch):
            parts += [Content.styled(f"{plain(path)}, only with t", "bold $text-warning"), hunk_text(path, hunk)]
        account = list(report.account(self.outcome))
        if self._index or self._dropped:
            account = ["This version is tested in a fresh process when you accept it."]
        self.update(NEWLINE.join([*parts, *[Content("")] * bool(parts), *(Content(plain(text)) for text in account)]))
        self.refresh_bindings()

    async def action_with_tests(self) -> None:
        await self.app.run_action("accept(True)")

    def action_step(self, step: int) -> None:
        self._index = (self._index + step) % len(self._patches)
        self._hunks, self._cursor, self._dropped = hunks(self._patches[self._index]), 0, set()
        self._draw()

    def action_move(self) -> None:
        self._cursor = (self._cursor + 1) % len(self._hunks)
        self._draw()

    def action_toggle_hunk(self) -> None:
        self._dropped ^= {self._cursor}
        self._draw()

    def close(self, verdict: str) -> None:
        self.can_focus, self.border_subtitle = False, verdict
