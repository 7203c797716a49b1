"""What the hook prints when a commit breaks something: the cause, and a tested patch if one is found in time."""

import shlex
from collections.abc import Iterator, Mapping
from contextlib import closing

from reflexi.agent.code.patch import diff
from reflexi.agent.events import Checked, Event, Outcome
from reflexi.agent.models.chat import Chat, Unavailable
from reflexi.agent.models.local import Local
from reflexi.agent.project.scope import Scope
from reflexi.agent.project.settings import Settings
from reflexi.agent.project.store import Store
from reflexi.agent.session import Request, Session
from reflexi.agent.testing.results import Result
from reflexi.agent.workflows.commit import Commit
from reflexi.cli import catalog, models, report
from reflexi.cli.terminal import coloured_diff, console, say


def _name_failures(failures: Mapping[str, Result], checked: Checked) -> bool:
    """Flaky tests, and those that the sandbox stopped, are not the commit's fault."""
    real = {name: result for name, result in failures.items() if name not in checked.excused}
    if real:
        say(f"reflexi: this commit breaks {len(real)} check{'s' * (len(real) > 1)}", "bold red")
        brief = {name: result.failure.message if result.failure else "" for name, result in real.items()}
        report.print_failures(
            {name: (checked.failing | checked.others).get(name, text) for name, text in brief.items()}
        )
    for name in failures.keys() - real.keys():
        say(f"reflexi could not judge {name}: {checked.excused[name]}", "yellow")
    return bool(real)


def _at_hand(chosen: Settings) -> tuple[Chat, bool]:
    """The model, and whether it needs no download."""
    if server := models.served(chosen):
        return server, True
    model, critic = (
        catalog.find(chosen.model or catalog.DEFAULT),
        catalog.find(chosen.critic).path if chosen.critic else None,
    )
    return Local(model.name, model.path, critic), all(path.exists() for path in (model.path, critic) if path)


def advise(commit: Commit, failures: Mapping[str, Result], scope: Scope) -> bool:
    """Whether the commit is to blame for any of `failures`, or for a use that it leaves out of date."""
    model, ready = _at_hand(commit.settings)
    if ready:
        model.start()
    with closing(Session(commit.settings, commit.clock)) as session:
        return _follow(commit, failures, session.fix(scope, model, Request(inspects=False, searches=ready)), ready)


def _until_unavailable(events: Iterator[Event]) -> Iterator[Event]:
    """The commit is to blame, or not, whether or not a model can be had."""
    try:
        yield from events
    except Unavailable as error:
        say(f"No patch was looked for. {error}", "yellow")


def _present(commit: Commit, outcome: Outcome, ready: bool) -> None:
    if not (ready or outcome.offers or outcome.origin):
        say("For a suggested patch, the hook needs a model: run reflexi model pull.")
        return
    if outcome.patch:
        console.print(coloured_diff(diff(outcome.patch)), end="")
    if outcome.doubts:
        say(f"This patch passes, but may be wrong. {outcome.doubts[0]} {outcome.contrast}".strip(), "yellow")
    else:
        report.print_account(outcome)
    if outcome.patch and commit.restores_head(outcome.patch):
        say("This patch only restores HEAD: the test may be what is out of date.", "yellow")
    if outcome.offers:
        Store(commit.project.root).save(outcome, staged=True)
        say(report.how_to_take(outcome), "bold")


def _follow(commit: Commit, failures: Mapping[str, Result], events: Iterator[Event], ready: bool) -> bool:
    blamed = False
    for event in _until_unavailable(events):
        if isinstance(event, Checked):
            blamed = _name_failures(failures, event)
            if forgotten := commit.forgotten([*event.failing.values(), *event.others.values()]):
                say(f"This commit lacks {', '.join(forgotten)}: git add {shlex.join(forgotten)}", "bold")
                return True
        elif isinstance(event, Outcome) and (event.origin == "following" or (blamed and event.status != "clean")):
            _present(commit, event, ready)
            blamed = True
    return blamed
