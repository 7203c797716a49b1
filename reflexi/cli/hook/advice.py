"""What the hook prints when a commit breaks something: the cause, and a tested patch if one is found in time."""

import shlex
from collections.abc import Mapping

from reflexi.agent.code.patch import diff
from reflexi.agent.events import Checked, Outcome
from reflexi.agent.loop import Repair
from reflexi.agent.models.loader import Loader
from reflexi.agent.project.store import Store
from reflexi.agent.strategy import strategy_named
from reflexi.agent.testing.results import Result
from reflexi.agent.testing.runner import TestRunner
from reflexi.agent.workflows.commit import Commit
from reflexi.cli import catalog, report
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


def advise(commit: Commit, failures: Mapping[str, Result], runner: TestRunner) -> bool:
    """Whether the commit is to blame for any of `failures`."""
    chosen, blamed = commit.settings, False
    model = catalog.find(chosen.model or catalog.DEFAULT)
    critic = catalog.find(chosen.critic).path if chosen.critic else None
    loader, ready = Loader(model.name, model.path, critic), all(path.exists() for path in (model.path, critic) if path)
    if ready:
        loader.start()
    for event in Repair(runner, loader, strategy_named(chosen.strategy), chosen.seed).events():
        if isinstance(event, Checked):
            blamed = _name_failures(failures, event)
            if forgotten := commit.forgotten([*event.failing.values(), *event.others.values()]):
                say(f"This commit lacks {', '.join(forgotten)}: git add {shlex.join(forgotten)}", "bold")
                return True
            if blamed and event.failing and not ready:
                say("For a suggested patch, the hook needs a model: run reflexi model pull.")
            if not (blamed and event.failing and ready):
                break
        elif isinstance(event, Outcome):
            if event.patch:
                console.print(coloured_diff(diff(event.patch)), end="")
            report.print_account(event)
            if event.patch and commit.restores_head(event.patch):
                say("This patch only restores HEAD: the test may be what is out of date.", "yellow")
            if event.patch:
                Store(commit.project.root).save(event, staged=True)
                say("reflexi apply takes this patch.", "bold")
    return blamed
