"""Shows the loop's events on standard error as they happen."""

from collections.abc import Iterable

from rich.console import Group, RenderableType
from rich.live import Live
from rich.spinner import Spinner
from rich.text import Text

from reflexi.agent.clock import Clock
from reflexi.agent.events import Checked, Event, Found, Outcome, Reflected, Suspected, Tried, Working
from reflexi.cli.report import print_failures
from reflexi.cli.terminal import console, plain, say

GUESS = "  The model's guess: "


class Progress:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._stage, self._reflection = "", ""
        self._spinner = Spinner("dots")
        self._suspected: list[Suspected] = []
        self._verdicts: set[str] = set()

    def _render(self) -> RenderableType:
        status = f"{self._clock.elapsed:.0f}/{self._clock.limit:.0f} s  {plain(self._stage)}"
        self._spinner.text = Text(status[: console.width - 4], no_wrap=True)
        return Group(*[Text(plain(self._reflection), "dim")] * bool(self._reflection), self._spinner)

    def _show(self, event: Event) -> None:
        match event:
            case Working(stage):
                self._stage = stage
            case Checked(counts, failing, command=command):
                say(f"Tests ({command}): {counts}", "bold")
                print_failures(failing)
            case Found(text):
                say(text, "yellow")
            case Suspected(path, title, shown, suspects, whole):
                self._stage = f"Reflecting on {title}"
                if event not in self._suspected:
                    self._suspected.append(event)
                    say(f"Suspect: {title} in {path}" + f", {len(shown)} of its lines" * (not whole), "bold")
                    for number in sorted(suspects[:3]):
                        say(f"  {number:>4} │ {shown.get(number, '').strip()[:200]}", "yellow")
            case Reflected(text, done):
                self._reflection = "" if done else GUESS + text
                if done and text:
                    say(GUESS + text, "dim")
            case Tried(count, summary, verdict, _):
                self._stage = f"{count} tried  line {summary}"
                if verdict in ("mends", "passes") and verdict not in self._verdicts:
                    self._verdicts.add(verdict)
                    what = "passes" if verdict == "passes" else "mends some failures"
                    say(f"  Candidate {count} {what}, after {self._clock.elapsed:.1f} s", "green")

    def follow(self, events: Iterable[Event]) -> Outcome:
        live = Live(get_renderable=self._render, console=console, transient=True, refresh_per_second=8)
        try:
            if console.is_terminal:
                live.start()
            for event in events:
                if isinstance(event, Outcome):
                    return event
                self._show(event)
        finally:
            live.stop()
        raise AssertionError("the loop always ends with an outcome")
