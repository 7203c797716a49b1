"""What the user can do in the app."""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

from textual.app import SuspendNotSupported, SystemCommand
from textual.binding import Binding, BindingType
from textual.events import Paste
from textual.screen import Screen
from textual.widgets import Input, OptionList

from reflexi.agent.clock import Clock
from reflexi.agent.code.patch import fingerprint
from reflexi.agent.errors import UserError
from reflexi.agent.events import Checked, Event, Outcome
from reflexi.agent.models.chat import Chat
from reflexi.agent.probing.tracebacks import crashes_in
from reflexi.agent.project import settings
from reflexi.agent.project.project import Project
from reflexi.agent.project.scope import Scope
from reflexi.agent.project.store import Run, Store
from reflexi.agent.testing.steering import steering
from reflexi.agent.workflows.explain import is_question
from reflexi.cli import catalog, models
from reflexi.cli.tui import editor
from reflexi.cli.tui.activity import Activity
from reflexi.cli.tui.picker import Picker
from reflexi.cli.tui.requests import Request, mentions
from reflexi.cli.tui.review import Review
from reflexi.cli.tui.shell import Job, Shell
lazy from reflexi.agent.models.server import Server

COMMANDS = {
    "fix": "Fix what fails, in the files that you name or anywhere",
    "test": "Run the tests again",
    "diff": "Show the latest patch",
    "runs": "Reopen an earlier run",
    "undo": "Take back the patch that was applied last",
    "model": "Choose another model",
    "clear": "Clear the screen",
    "help": "List the commands and keys",
    "quit": "Leave reflexi",
}
WELCOME = (
    "Pick a failing test or a file to have it fixed, or say what to change. "
    "Tab moves between the panes, and Ctrl+P lists the commands."
)
KEYS = (
    "On a patch: a accepts, t accepts with its tests, r rejects, e edits, n and p step through others, "
    "h and Space pick hunks. Esc cancels."
)
ONLY_TESTS = "This edits only tests: press t to accept it."
ASK = "Say what to change, with @file, or /help"
ASK_FOLLOW_UP = "Press Tab, then say how to refine this patch"
ASK_REASON = "Say what was wrong, to steer the next try, or press Enter"


class ReflexiApp(Shell):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape", "cancel", "Cancel"),
        Binding("ctrl+t", "command('test')", "Test"),
        Binding("ctrl+z", "command('undo')", "Undo", priority=True),
        Binding("ctrl+q", "quit", "Quit"),
        Binding("slash", "slash", show=False),
        Binding("pageup", "page(-1)", show=False, priority=True),
        Binding("pagedown", "page(1)", show=False, priority=True),
    ]

    def __init__(self, root: Path, chosen: settings.Settings, model: Chat) -> None:
        super().__init__(root, chosen, model, list(COMMANDS))
        self._store, self._request = Store(root), Request()
        self._failing: list[str] = []
        self._rejecting, self._rejected = False, frozenset[bytes]()
        self.review: Review | None = None

    def on_mount(self) -> None:
        self.say(WELCOME)
        if self.model.remote:
            self.say("Code and test output leave this machine for the server.", "error")
        self._settle()
        self.call_after_refresh(self.model.start)
        self.call_after_refresh(self._survey, announce=False)

    def get_system_commands(self, screen: Screen[Any]) -> Iterable[SystemCommand]:
        for name, purpose in COMMANDS.items():
            yield SystemCommand(name.capitalize(), purpose, partial(self.action_command, name))
        yield SystemCommand("Theme", "Change the colours", self.action_change_theme)

    def _guarded(self, act: Callable[[], object]) -> None:
        try:
            act()
        except (UserError, OSError, SuspendNotSupported) as error:
            self.say(str(error), "error")

    # Requests

    def _survey(self, announce: bool = True) -> None:
        def events() -> Iterator[Event]:
            self.call_later(self._list_files, sorted((scope := Scope.of([])).sources))
            yield from self.session.check(scope)

        def show(event: Event) -> None:
            if isinstance(event, Checked):
                self._failing = [*event.failing, *event.others]
                self.fill(self.failures, [f"✗ {name.rpartition('::')[2] or 'import'}" for name in self._failing])
                self.failures.border_title = f"Failing: {event.counts.failed} of {sum(event.counts)}"
                if announce:
                    self.say(f"Tests ({event.command}): {event.counts}")

        self.start(Job(events, show))

    def _list_files(self, files: list[str]) -> None:
        if files != self.prompt.completer.files:
            self.prompt.completer.files = files
            self.fill(self.files, files)

    def _run(self, events: Callable[[], Iterator[Event]], then: Callable[[Outcome], None]) -> None:
        if any(job.activity and not job.cancelled for job in self.jobs):
            raise UserError("A run is under way: wait for it, or press Esc.")
        self.action_cancel()  # A listing of failing tests need not hold up a request.
        activity = Activity()

        def show(event: Event) -> None:
            if isinstance(event, Outcome):
                activity.finish(keep_source=not event.patch)
                self._guarded(partial(then, event))

        self.start(Job(events, show, activity))

    def _ask(self, label: str, request: Request) -> None:
        self.say(f"› {label}", "request")  # noqa: RUF001
        request = replace(request, rejected=self._rejected)
        self._run(partial(request.fix, self.session, self.root, self.model), self._present)
        if is_question(request.wish or ""):  # Whatever is on screen still waits for its answer.
            return
        self._request = request
        if not request.base:
            self._settle("set aside")

    def _present(self, outcome: Outcome, run: Run | None = None) -> None:
        review = Review(outcome, run)
        self.add(review)
        if not (outcome.offers or outcome.answer):
            self._store.outdate()
        elif outcome.offers:
            self._settle("replaced")
            self.review, self.prompt.placeholder = review, ASK_FOLLOW_UP
            if not self.prompt.value:  # A letter meant for the prompt must not accept a patch.
                self.call_after_refresh(review.focus, scroll_visible=False)
            review.run = run or self._store.save(outcome)

    def _settle(self, verdict: str = "") -> None:
        if self.review:
            self.review.close(verdict)
        self.review, self._rejecting, self.prompt.placeholder = None, False, ASK
        self.prompt.focus()

    def _submit(self, text: str) -> None:
        paths, words = mentions(text, self.prompt.completer.files)
        words = self.prompt.whole(words)
        if text.startswith("/"):
            name, _, argument = text[1:].partition(" ")
            self._command(name, argument.strip())
        elif is_question(words) or crashes_in(words):
            self._ask(text, Request(paths=paths, wish=words))
        elif self._rejecting and text:
            wish = ". ".join(filter(None, [self._request.wish, words]))
            # A reason may point outside the file that the request named.
            within = () if steering(words).chosen or steering(words).spared else self._request.paths
            self._ask(text, replace(self._request, wish=wish, paths=paths or within))
        elif self._rejecting:
            self._settle()
        elif self.review and text and set(paths) <= self.review.patch.keys():
            self._ask(text, Request(paths=tuple(self.review.patch), wish=words, base=self.review.patch))
        elif text:
            self._ask(text, Request(paths=paths, wish=words or None))

    def on_input_submitted(self, event: Input.Submitted) -> None:
        self._guarded(partial(self._submit, self.prompt.take()))

    def on_paste(self, event: Paste) -> None:
        self.prompt.focus().paste(event.text)

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        if event.option_list is self.files:
            name = self.prompt.completer.files[event.option_index]
            self._guarded(partial(self._ask, f"Fix {name}", Request(paths=(name,))))
        elif event.option_list is self.failures:
            name = self._failing[event.option_index]
            path = name.partition(": ")[0]  # A static check is named for its file.
            request = (
                Request(paths=(path,)) if path != name and (self.root / path).is_file() else Request(tests=(name,))
            )
            self._guarded(partial(self._ask, f"Fix {name}", request))

    # Deciding on a patch

    def _apply(self, run: Run) -> None:
        self._store.apply(run)
        self._settle("applied")
        self.say(f"Applied to {', '.join(run.files)}. Ctrl+Z takes it back.")
        self._survey(announce=False)

    def _accept(self, review: Review, tests: bool) -> None:
        def retested(outcome: Outcome) -> None:
            self._present(outcome)
            # A version that does less than the one that was read, or raises a new doubt, is shown first.
            same = outcome.status == review.outcome.status and not outcome.doubts
            if outcome.after and (outcome.status == "fixed" or same) and self.review and self.review.run:
                self._apply(self.review.run)

        if tests and review.run:
            self._apply(self._store.with_tests(review.run))
        elif not review.patch:
            raise UserError(
                "Every hunk is dropped, so there is nothing to apply." if review.outcome.patch else ONLY_TESTS
            )
        elif review.confirmed and review.run:
            self._apply(review.run)
        else:
            self._run(partial(self._request.retest, self.session, self.root, review.patch), retested)

    def action_accept(self, tests: bool = False) -> None:
        if self.review:
            self._guarded(partial(self._accept, self.review, tests))

    def action_reject(self) -> None:
        if self.review:
            self._rejected |= {fingerprint(self.review.patch)}
            self._settle("rejected")
            self._rejecting, self.prompt.placeholder = True, ASK_REASON

    def _edit(self, review: Review) -> None:
        with self.suspend():
            patch = editor.edited(review.patch)
        if patch != review.patch:
            self._run(partial(self._request.retest, self.session, self.root, patch), self._present)

    def action_edit(self) -> None:
        if self.review:
            self._guarded(partial(self._edit, self.review))

    # Commands

    def _reopen(self, run: Run) -> None:
        self._request = Request(paths=tuple(run.files))
        self._present(run.outcome, run)
        if run.applied:
            self._settle("applied")

    def _pick(self, title: str, labels: list[str], then: Callable[[int], None]) -> None:
        self.push_screen(Picker(title, labels), lambda at: None if at is None else self._guarded(partial(then, at)))

    def _switch_model(self, name: str) -> None:
        if any(job.activity for job in self.jobs):
            raise UserError("A run is using the model: wait for it, or press Esc.")
        chosen = replace(self.session.settings, model=name, may_download=True)
        ready = chosen.server or catalog.find(name).path.exists()
        with nullcontext() if ready else self.suspend():
            model = Server(chosen.server, name) if chosen.server else models.local(chosen)
        self.model.close()
        self.model = model
        model.start()
        self.say(f"Using {model.name} until you quit." + " reflexi model use keeps it." * (not chosen.server))

    def _command(self, name: str, argument: str = "") -> None:
        match name:
            case "fix":
                paths, words = mentions(argument, self.prompt.completer.files)
                self._ask(f"Fix {argument or 'what fails'}", Request(paths=(*paths, *(() if paths else words.split()))))
            case "test":
                self._survey()
            case "diff":
                self._reopen(next(iter(self._store.runs()), None) or self._store.latest())
            case "runs":
                runs = self._store.runs() or [self._store.latest()]
                times = [time.strftime("%d %b %H:%M", time.localtime(run.time)) for run in runs]
                labels = [
                    f"{at}  {'applied' if r.applied else r.status}  {r.edits[:140]}"
                    for at, r in zip(times, runs, strict=True)
                ]
                self._pick("Earlier runs", labels, lambda index: self._reopen(runs[index]))
            case "undo":
                run = self._store.undo()
                self.say(f"Restored {', '.join(run.files)}.")
                for review in self.query(Review):
                    if review.run and review.run.name == run.name and review.border_subtitle == "applied":
                        review.close("undone")
                self._survey(announce=False)
            case "model" if argument:
                self._switch_model(argument)
            case "model" if server := self.session.settings.server:
                names = Server(server, None).models(Clock(3))
                self._pick("The server's models", names, lambda index: self._switch_model(names[index]))
            case "model":
                labels = [f"{m.name:<19} {m.state:<16} {m.note}" for m in catalog.listed()]
                self._pick("Models", labels, lambda index: self._switch_model(catalog.listed()[index].name))
            case "clear":
                self.action_cancel()
                self._settle()
                self.history.remove_children()
            case "help":
                self.say("\n".join([*(f"/{command:<6} {purpose}" for command, purpose in COMMANDS.items()), KEYS]))
            case "quit":
                self.exit()
            case _:
                raise UserError(f"There is no /{name}: /help lists the commands.")

    def action_command(self, name: str) -> None:
        self._guarded(partial(self._command, name))

    def action_slash(self) -> None:
        self.prompt.focus().insert_text_at_cursor("/")

    def action_page(self, direction: int) -> None:
        (self.history.scroll_page_down if direction > 0 else self.history.scroll_page_up)(animate=False)


def launch(**flags: str | None) -> None:
    project = Project.around(Path.cwd())
    chosen = settings.load(project.root, project.folder, **flags)
    ReflexiApp(project.root, chosen, models.ready(chosen)).run()
