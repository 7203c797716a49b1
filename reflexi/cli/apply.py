"""`reflexi apply` and `reflexi undo`."""

from contextlib import closing
from pathlib import Path

from reflexi.agent.code.patch import diff, rebased
from reflexi.agent.errors import UserError
from reflexi.agent.project import settings
from reflexi.agent.project.project import Project
from reflexi.agent.project.store import Run, Store
from reflexi.cli.terminal import ask, coloured_diff, console, interactive, say
lazy from reflexi.agent.project.scope import Scope
lazy from reflexi.agent.session import Session


def _moved_to_work_tree(project: Project, store: Store, run: Run) -> Run:
    """A hook's patch was made for the staged files. With unstaged edits beside it, it is another patch to test."""
    scope, sources = Scope.of([str(project.root / path) for path in run.files]), []
    for path, change in run.patch.items():
        if not (source := rebased(change, scope.originals[path])):
            raise UserError(f"{path} no longer has the lines that the patch changes, so nothing was written.")
        sources.append(source)
    say("The work tree differs from what was staged, so the patch is tested again.")
    chosen = settings.load(project.root, scope.project.folder)
    with closing(Session(chosen)) as session:
        outcome = session.retest(scope, sources)
    if not outcome.after:
        raise UserError(f"{outcome.notes[0]} Nothing was written.")
    say(f"Tests before: {outcome.before}. After: {outcome.after}.")
    return store.save(outcome)


def apply(tests: bool) -> None:
    project = Project.around(Path.cwd())
    store = Store(project.root)
    run = store.with_tests(store.latest()) if tests else store.latest()
    doubts = run.doubts
    if run.staged and not store.holds(run, "before", "after"):
        run = _moved_to_work_tree(project, store, run)
    if doubts := doubts or run.doubts:
        say(f"This patch is in doubt. {' '.join(doubts)}", "yellow")
        if interactive() and ask("Apply it all the same? [y/N] ").lower() not in ("y", "yes"):
            raise UserError("Nothing was written.")
    store.apply(run)
    console.print(coloured_diff(diff(run.patch)), end="")
    say(f"Applied to {', '.join(run.files)}{', not staged' * run.staged}. reflexi undo takes it back.")


def undo() -> None:
    run = Store(Project.around(Path.cwd()).root).undo()
    say(f"Restored {', '.join(run.files)}.")
