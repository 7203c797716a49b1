"""Takes the user's uncommitted edits as meant: finishes a rename, a move or a new signature, and never undoes one."""

from dataclasses import replace

from reflexi.agent.code.patch import Patch
from reflexi.agent.events import Outcome
from reflexi.agent.following.intent import Intent
from reflexi.agent.project.project import TEST_FILE
from reflexi.agent.ranking.conclusion import conclude, confirmed_alone
from reflexi.agent.testing.judge import Judge
from reflexi.agent.testing.report import TestReport

LISTED = 5


def _listed(lead: str, places: list[str]) -> list[str]:
    more = f", and {len(places) - LISTED} more" * (len(places) > LISTED)
    return [f"{lead}: {', '.join(places[:LISTED])}{more}."] * bool(places)


def _count(patch: Patch) -> str:
    lines, files = sum(max(len(e.lines), e.stop - e.start) for _, e in patch.edits), len(patch.files)
    return f"{lines} line{'s' * (lines > 1)} in {files} file{'s' * (files > 1)}"


def _part(patch: Patch, paths: set[str]) -> Patch:
    return replace(patch, edits=tuple(pair for pair in patch.edits if pair[0].path in paths))


def followed(intent: Intent, judge: Judge, first: TestReport) -> Outcome | None:
    """None if every use is up to date, or if a test says that the edit meant something else."""
    whole, left, unsure = intent.followed
    if not (whole or left):
        return None
    scope, paths = first.scope, {source.path for source in whole.files}
    tests = set(filter(TEST_FILE.search, paths))
    own = {path for path in paths - tests if scope.project.staged or scope.editable(path)}
    cause = f"{'; '.join(map(str, intent.refactorings[:LISTED]))}."
    notes = _listed("These uses need you to update them", left)
    notes += _listed("With no PATH, reflexi fix would update these too", sorted(paths - tests - own))
    unfinished = bool(notes)
    notes += _listed("These may be uses too", unsure)
    if not (own or tests):
        outcome = conclude(Outcome("not_fixed"), first, [], judge.clock)
        return replace(outcome, status="not_fixed", origin="following", notes=[cause, *notes])
    if not (best := confirmed_alone(judge, first, _part(whole, own | tests))):
        return None
    outcome = conclude(Outcome("not_fixed"), first, [best], judge.clock)
    patch, apart = _part(best.whole, own), _part(best.whole, tests)
    outcome.patch, outcome.test_patch, outcome.effect = patch.changes, apart.changes, ""
    outcome.edits = cause + f" This patch follows that through {_count(patch)}." * bool(patch)
    outcome.notes += notes
    if apart:
        outcome.notes.append(
            f"Tests use it too, on {_count(apart)}. Those edits are apart, and were tested with the rest."
        )
    if best.remaining and not unfinished:
        outcome.notes.append("What still fails may have another cause: apply this, and run reflexi fix again.")
    return replace(outcome, status="partial") if apart or unfinished else outcome


def outdated_tests(intent: Intent, judge: Judge, first: TestReport) -> Outcome | None:
    """Where the tests fail only because something has a new value, the user knows which is right."""
    values = intent.new_values
    undoing = Patch(tuple((value.source, value.undoing) for value in values))
    if not (values and first.failing and judge.trial(first, undoing).kind == "passes"):
        return None
    outcome = conclude(Outcome("not_fixed"), first, [], judge.clock)
    changes = _listed("The tests may be out of date. They pass without your change of", [*map(str, values)])
    return replace(
        outcome,
        origin="following",
        notes=[*changes, "If you meant it, update the tests. If not, put the old value back."],
    )
