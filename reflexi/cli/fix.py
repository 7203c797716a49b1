"""`reflexi fix`."""

import signal
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from typing import Any

from reflexi.agent.clock import Clock, Stopped
from reflexi.agent.events import EXIT_CODES, Outcome
from reflexi.agent.loop import Repair
from reflexi.agent.repository.scope import Scope
from reflexi.agent.repository.workspace import bench_under
from reflexi.agent.review.inspection import reviewed
from reflexi.agent.storage import settings
from reflexi.agent.storage.store import Store
from reflexi.agent.strategy import strategy_named
from reflexi.cli import models, report
from reflexi.cli.progress import Progress
from reflexi.cli.terminal import ask, interactive, say


@contextmanager
def interruptible(clock: Clock) -> Iterator[None]:
    """Ctrl-C asks the loop to stop, so that it can still hand over its best so far."""
    previous = signal.signal(signal.SIGINT, lambda *_: clock.cancelled.set())
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, previous)


def fix(paths: list[str], wish: str | None, apply: bool, as_json: bool, started: float, **flags: Any) -> int:
    scope = Scope.of(paths)
    chosen = settings.load(scope.project.root, scope.project.folder, **flags)
    clock, strategy = Clock(chosen.time_limit, started), strategy_named(chosen.strategy)
    with closing(bench_under(chosen, scope, clock)) as bench:
        bench.scope.project.python  # noqa: B018  A wrong interpreter is refused before any download.
        with clock.paused():
            loader = models.ready(chosen)
        with suppress(Stopped):
            bench.prepare()  # First, since importing llama.cpp would hold it up.
        loader.start()
        with interruptible(clock):
            outcome = Progress(clock).follow(reviewed(Repair(bench, loader, strategy, chosen.seed, wish)))
    applied = _deliver(outcome, Store(scope.project.root), apply, as_json, bool(wish))
    if as_json:
        report.print_json(outcome, applied=applied)
    return EXIT_CODES[outcome.status]


def _deliver(outcome: Outcome, store: Store, apply: bool, as_json: bool, wished: bool) -> bool:
    if not as_json:
        report.print_diff(outcome)
    report.print_account(outcome)
    if not outcome.patch:
        return False
    if (count := len(outcome.alternatives)) and not as_json:
        say(f"{count} other passing {'patch is' if count == 1 else 'patches are'} listed by --json.", "dim")
    run = store.save(outcome)
    if apply:
        wanted = outcome.status == "fixed" or (outcome.status == "suggested" and wished)
    else:
        wanted = interactive() and not as_json and ask("Apply this patch? [y/N] ").lower() in ("y", "yes")
    if wanted:
        store.apply(run)
    say("Applied. reflexi undo takes it back." if wanted else "Nothing was changed. reflexi apply takes this patch.")
    return wanted
