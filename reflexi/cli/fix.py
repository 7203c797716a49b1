"""`reflexi fix`."""

import signal
from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from reflexi.agent.clock import Clock, Stopped
from reflexi.agent.errors import UserError
from reflexi.agent.events import EXIT_CODES, Outcome
from reflexi.agent.probing.tracebacks import crashes_in
from reflexi.agent.project import settings
from reflexi.agent.project.scope import Scope
from reflexi.agent.project.store import Store
from reflexi.agent.session import Request, Session
from reflexi.cli import annotations, models, report
from reflexi.cli.progress import Progress
from reflexi.cli.terminal import ask, interactive, piped, say

FORMATS = ("diff", "json", "github", "sarif")


@contextmanager
def interruptible(clock: Clock) -> Iterator[None]:
    """Ctrl-C asks the loop to stop, so that it can still hand over its best so far."""
    previous = signal.signal(signal.SIGINT, lambda *_: clock.cancelled.set())
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, previous)


def _search(paths: list[str], request: Request, started: float, **flags: Any) -> tuple[Outcome, Path]:
    scope = Scope.of(paths)
    chosen = settings.load(scope.project.root, scope.project.folder, **flags)
    clock = Clock(chosen.time_limit, started)
    with closing(Session(chosen, clock)) as session:
        runner = session.runner(scope)
        runner.scope.project.python  # noqa: B018  A wrong interpreter is refused before any download.
        with clock.paused():
            model = models.ready(chosen)
        with suppress(Stopped):
            runner.prepare()  # First, since importing llama.cpp would hold it up.
        model.start()
        request = replace(request, log=piped())
        if request.log.strip() and not crashes_in(request.log):
            say("Standard input was read, and holds no traceback. In a shell's loop, add < /dev/null.", "yellow")
        with interruptible(clock):
            return Progress(clock).follow(session.fix(scope, model, request)), scope.project.root


def _saved(outcome: Outcome, root: Path, apply: bool, as_json: bool, wished: bool) -> tuple[bool, str | None]:
    """Whether the patch was applied, and what went wrong."""
    applied, error = False, None
    try:
        applied = _deliver(outcome, Store(root), apply, as_json, wished)
    except OSError as failure:
        error = f"The run could not be saved ({failure.strerror}), so nothing was written: free some of the disk."
    except UserError as refusal:
        error = str(refusal)
    if error:  # The patch is still worth having.
        say(f"reflexi: {error}", "red")
    return applied, error


def fix(
    paths: list[str], wish: str | None, apply: bool, form: str, started: float, trace: Path | None, **flags: Any
) -> int:
    if form not in FORMATS:
        raise UserError(f"There is no format {form}: choose from {', '.join(FORMATS)}.")
    with annotations.github_log() if form == "github" else nullcontext():
        outcome, root = _search(paths, Request(wish, trace=trace), started, **flags)
        if form in ("diff", "github"):
            report.print_diff(outcome)
        report.print_account(outcome)
        applied, error = _saved(outcome, root, apply, form != "diff", bool(wish))
    if form == "json":
        report.print_json(outcome, applied=applied, error=error)
    elif form != "diff":
        (annotations.print_github if form == "github" else annotations.print_sarif)(outcome)
    return EXIT_CODES["error" if error and apply and outcome.patch else outcome.status]


def _agrees(question: str) -> bool:
    return ask(f"{question}? [y/N] ").lower() in ("y", "yes")


def _deliver(outcome: Outcome, store: Store, apply: bool, as_json: bool, wished: bool) -> bool:
    if not outcome.offers:
        if not outcome.answer:
            store.outdate()
        return False
    if (count := len(outcome.alternatives)) and not as_json:
        say(f"{count} other passing {'patch is' if count == 1 else 'patches are'} listed by --json.", "dim")
    run = store.save(outcome)
    if apply:
        wanted = outcome.status == "fixed" or (outcome.status == "suggested" and wished)
    elif wanted := interactive() and not as_json:
        wanted = bool(outcome.patch) and _agrees(f"Apply this patch{' in spite of the doubt' * bool(outcome.doubts)}")
        if outcome.test_patch and (wanted or not outcome.patch) and _agrees("Apply the edits to tests"):
            run, wanted = store.with_tests(run), True
    if wanted:
        store.apply(run)
    say("Applied. reflexi undo takes it back." if wanted else f"Nothing was changed. {report.how_to_take(outcome)}")
    return wanted
