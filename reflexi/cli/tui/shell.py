"""The app's frame: its layout, its log, and the one worker thread on which the agent runs."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from rich.text import Text
from textual.app import App, ComposeResult
from textual.containers import Horizontal, Vertical, VerticalScroll
from textual.content import Content
from textual.message import Message
from textual.widget import Widget
from textual.widgets import Footer, OptionList, Static

from reflexi.agent.clock import Stopped
from reflexi.agent.errors import UserError
from reflexi.agent.events import Event, Tried, Working
from reflexi.agent.models.chat import Chat
from reflexi.agent.project.settings import Settings
from reflexi.agent.session import Session
from reflexi.cli.terminal import plain
from reflexi.cli.tui.activity import Activity
from reflexi.cli.tui.prompt import Prompt

SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
FOLLOWED_FRAMES = 4  # A new entry takes a few frames to find its size. After that, scrolling is the user's.


@dataclass(eq=False)
class Job:
    events: Callable[[], Iterator[Event]]
    on_event: Callable[[Event], None]
    activity: Activity | None = None
    cancelled: bool = False


@dataclass
class Happened(Message):
    job: Job
    event: Event


@dataclass
class Ended(Message):
    job: Job
    error: str | None


class Shell(App[None]):
    CSS_PATH = Path(__file__).with_name("app.tcss")

    def __init__(self, root: Path, settings: Settings, model: Chat, commands: list[str]) -> None:
        super().__init__()
        self.root, self.model, self.session = root, model, Session(settings, warm=True)
        self.prompt = Prompt(commands)
        self.failures, self.files = OptionList(id="failures"), OptionList(id="files")
        self.history = VerticalScroll(id="log", can_focus=False)
        self._title, self._status = Static(id="title"), Static(id="status")
        self.jobs: list[Job] = []
        self._newest: Widget | None = None
        self._frames_to_follow = 0
        self._thread = ThreadPoolExecutor(1)
        self._stage, self._tried = "", Tried(0, "", "", 0)

    def compose(self) -> ComposeResult:
        self.failures.border_title, self.files.border_title = "Failing", "Files"
        yield self._title
        yield Horizontal(Vertical(self.failures, self.files, id="side"), self.history, id="body")
        yield self._status
        yield self.prompt
        yield Footer(compact=True, show_command_palette=False)

    def on_mount(self) -> None:
        self._draw()
        self.set_interval(0.1, self._draw)

    def on_unmount(self) -> None:
        self.action_cancel()
        self._thread.submit(self.session.close)
        self._thread.shutdown()

    def add(self, widget: Widget) -> None:
        self.history.mount(widget)
        self._newest, self._frames_to_follow = widget, FOLLOWED_FRAMES

    def _follow(self) -> None:
        """Scroll to the end, unless that would hide the start of the newest entry."""
        if self._frames_to_follow and self._newest and self._newest.is_attached:
            self._frames_to_follow -= 1
            if self._newest.virtual_region.height:
                self.history.scroll_to(y=self._newest.virtual_region.y, animate=False)

    def say(self, text: str, kind: str = "note") -> None:
        self.add(Static(Content(plain(text)), classes=kind))

    @staticmethod
    def fill(options: OptionList, labels: list[str]) -> None:
        options.set_options([Text(plain(label), no_wrap=True, overflow="ellipsis") for label in labels])
        options.highlighted = 0 if labels and options.has_focus else None

    def _draw(self) -> None:
        title = Content.assemble(("reflexi", "bold $text-primary"), plain(f"  {self.root.name}  "))
        model = plain(f"{Path(self.model.name).name} {self.model.state}".strip())
        status, clock = "", self.session.clock
        if self.jobs:
            status = f"{SPINNER[int(clock.elapsed * 10) % len(SPINNER)]} {self._stage}  {clock.elapsed:.0f} s"
            if self._tried.count:
                status += f"  {self._tried.count} tried  {self._tried.tokens / clock.elapsed:.0f} tokens/s"
            if activity := self.jobs[0].activity:
                activity.draw()
                self._frames_to_follow = FOLLOWED_FRAMES
        self._follow()
        for widget, content in (
            (self._title, title + Content.styled(model, "$text-muted")),
            (self._status, Content(status)),
        ):
            if widget.content != content:
                widget.update(content, layout=False)

    def start(self, job: Job) -> None:
        if job.activity:
            self.add(job.activity)
        self.jobs.append(job)
        self.refresh_bindings()
        self._thread.submit(self._work, job)

    def _work(self, job: Job) -> None:
        error = None
        try:
            self.session.clock.restart()
            for event in () if job.cancelled else job.events():
                self.post_message(Happened(job, event))
        except Stopped:
            error = None if job.cancelled else "The tests did not finish within the time limit."
        except Exception as failure:  # Whatever went wrong, the app goes on.
            error = str(failure) if isinstance(failure, UserError) else f"reflexi failed: {failure!r}"
            self.session.close()
        self.post_message(Ended(job, error))

    def on_happened(self, message: Happened) -> None:
        job, event = message.job, message.event
        if isinstance(event, Working):
            self._stage = event.stage
        elif isinstance(event, Tried):
            self._stage, self._tried = "Searching", event
        elif job.activity:
            self._stage = "Reflecting"
        if job.activity:
            job.activity.take(event)
        job.on_event(event)

    def on_ended(self, message: Ended) -> None:
        self.jobs.remove(message.job)
        self._tried = Tried(0, "", "", 0)
        self.refresh_bindings()
        if message.error:
            self.say(message.error, "error")
        self._draw()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action != "cancel" or bool(self.jobs)

    def action_cancel(self) -> None:
        for job in self.jobs:
            job.cancelled = True
        self.session.clock.cancelled.set()
        self.prompt.focus()
