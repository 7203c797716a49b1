"""Takes a survey: runs the tests, and sorts out which failures count."""

import math
import time
from collections.abc import Mapping
from difflib import get_close_matches

from reflexi.agent.checks import static
from reflexi.agent.checks.discovery import Runner, related_tests, test_files
from reflexi.agent.checks.results import Planned, Result
from reflexi.agent.checks.suite import Suite
from reflexi.agent.checks.survey import OLD, UNNAMED, UNRELATED, Survey, hang_limit, setup_fault
from reflexi.agent.clock import Clock
from reflexi.agent.code.source import Source
from reflexi.agent.code.syntax import Unit
from reflexi.agent.errors import UserError
from reflexi.agent.repository.scope import Scope

REPEATS = 4
MOMENT = 0.2


def _collect(survey: Survey, runner: Runner, clock: Clock, related: list[str]) -> None:
    limit = 2 * hang_limit(clock)
    collected = runner.open(survey.files(), limit, True, survey.only)
    if related and not survey.only and any(error.kind == "timeout" for error in collected.errors):
        survey.only = related
        collected = runner.open(survey.files(), limit, True, related)
    if collected.complaint.strip() and not collected.errors:
        raise UserError(f"The tests did not start: {' '.join(collected.complaint.split())[-300:]}")
    for error in collected.errors if not survey.changed else ():
        if error.kind == "timeout" and not any(survey.scope.editable(frame.path) for frame in error.frames):
            raise UserError(
                f"Importing the tests took over {limit:.0f} s: raise --time-limit, or narrow them with --test."
            )
    survey.collected = collected


def _untraced(runner: Runner, plan: list[Planned]) -> list[Result]:
    """Tracing slows tests severalfold. This stops at a failure, and runs that again for its evidence."""
    *results, last = runner.run([step._replace(floor=math.inf) for step in plan], budget=1) or []
    again = plan[len(results)]._replace(limit=1) if last.kind == "timeout" else plan[len(results)]
    return results + ((last.failure and runner.run([again], detail=True)) or [last])


def _run_tests(survey: Survey, runner: Runner, clock: Clock, related: list[str], earlier: Survey | None) -> None:
    """Likely tests first. Once something fails, the rest get little time and no tracing: the search needs it more."""
    tests, scope, limit = survey.collected.tests, survey.scope, hang_limit(clock)
    if survey.collected.commands:
        limit *= 2
    if earlier:
        touched = [r.id for r in earlier.results.values() if not r.passed or r.lines.keys() & survey.changed.keys()]
        lost = tuple(error.id for error in earlier.collected.errors)
        likely = {*touched, *(name for name in tests if name.startswith(lost))}
    elif scope.failing:
        likely = set(scope.failing)
    elif scope.tests:
        likely = set(filter(scope.selects, tests))
    else:
        likely = {name for name in tests if name.split("::")[0].endswith(tuple(related))}
    first, rest = [name for name in tests if name in likely], [name for name in tests if name not in likely]
    if earlier:
        survey.results |= {name: earlier.results[name] for name in rest if name in earlier.results}
        rest = []
    plan, start = [Planned(name, limit) for name in first + rest], time.monotonic()
    hung: set[tuple[str, Unit | None]] = set()
    found = False

    def places(result: Result) -> set[tuple[str, Unit | None]]:
        sources = ((survey.source(f.path), f) for f in result.frames if scope.editable(f.path))
        return {(frame.path, source.unit_at(frame.line)) for source, frame in sources if source}

    while plan:
        if (found or (survey.brief and len(plan) < len(tests))) and not hung:
            results = _untraced(runner, plan)
        else:
            results = runner.run(plan, detail=True, budget=min(2, limit / 5)) or []
        del plan[: len(results)]
        # Once a test has hung, the rest get a moment each. One that needs longer elsewhere stays unjudged.
        judged = (r for r in results if not hung or r.kind != "timeout" or hung & places(r))
        survey.results |= {result.id: result for result in judged}
        if not hung and results[-1].kind == "timeout" and (hung := places(results[-1])):
            plan, start = [step._replace(limit=MOMENT) for step in plan], time.monotonic() - 0.3 * limit
        spent = time.monotonic() - start
        found = any(r.failure and scope.selects(r.id) and survey.involves_scope(r) for r in survey.results.values())
        if clock.left < limit or (found and spent > limit * (0.6 if len(plan) <= len(rest) else 0.99)):
            return


def _may_lack_state(survey: Survey, alone: Result) -> bool:
    """Whether it fails as if an earlier test had set something up: in another place, or by an error in the tests."""
    in_tests = alone.kind == "exception" and not any(survey.scope.editable(frame.path) for frame in alone.frames)
    return bool(alone.failure) and (in_tests or alone.ending != survey.results[alone.id].ending)


def _drop_flaky(survey: Survey, runner: Runner, clock: Clock) -> None:
    """A failure counts only if it comes back. Alone, it also shows its true cost and what a cache had hidden."""
    known, start = set(survey.collected.tests), time.monotonic()
    for repeat in range(REPEATS):
        plan = [Planned(r.id, hang_limit(clock)) for r in survey.failing if r.id in known and r.kind != "timeout"]
        results = {result.id: result for result in runner.run(plan, detail=True, budget=clock.limit / 30) or []}
        survey.others |= {name: "flaky" for name, result in results.items() if not result.failure}
        again = results if repeat == 0 else {}
        ordered = runner.dependent([r for r in again.values() if _may_lack_state(survey, r)], hang_limit(clock))
        survey.results |= ordered
        latest = (ordered.get(r.id) or again.get(r.id, r) for r in survey.failing if r.id not in survey.others)
        survey.failing = [result for result in latest if result.failure]
        if time.monotonic() - start > 0.3:
            return


def _sort_failures(survey: Survey, runner: Runner, first: bool) -> None:
    scope, sandbox, faults = survey.scope, runner.sandbox, []
    for result in survey.results.values():
        if not result.failure:
            continue
        chosen = result.static or result.id in survey.collected.commands or scope.selects(result.id)
        ours = chosen and survey.involves_scope(result)
        fault = setup_fault(scope, sandbox, result)
        if result.id in scope.known:
            survey.others[result.id] = OLD
        elif fault or not ours:
            survey.others[result.id] = fault or (UNRELATED if chosen else UNNAMED)
            faults += [f"{result.id or 'The suite'} failed because {fault}."] if fault and chosen else []
        else:
            survey.failing.append(result)
    reached = any(result.passed and survey.involves_scope(result) for result in survey.results.values())
    blocked = any(survey.involves_scope(survey.results[name]) for name, why in survey.others.items() if "--" in why)
    if first and not scope.project.staged and faults and not survey.failing and (blocked or not reached):
        raise UserError(faults[0])


def _check_reach(survey: Survey, runner: Runner) -> None:
    """Silence from tests that never saw the code must not pass for `clean`."""
    scope, collected, python = survey.scope, survey.collected, survey.scope.project.python.executable
    for path in scope.files:
        if path not in survey.imported and not any(path in result.lines for result in survey.results.values()):
            for copy in collected.installed:
                if f"/{path}".endswith("/" + copy.partition("-packages/")[2]):
                    raise UserError(f"The tests import {copy}, not {path}: install the project with pip install -e.")
    if collected.tests or survey.failing or not isinstance(runner, Suite):
        if scope.tests and not (survey.failing or any(map(scope.selects, collected.tests))):
            near = "".join(f" Did you mean {name}?" for name in get_close_matches(scope.tests[0], collected.tests, 1))
            raise UserError(f"No test matches {scope.tests[0]}.{near}")
    elif collected.errors:
        error = collected.errors[0]
        raise UserError(f"The tests cannot be imported: {error.failure and (error.failure.message or error.kind)}")
    elif runner.runner == "unittest" and test_files(scope):
        raise UserError(f"{python} has no pytest to run the tests with: install it there, or pass --python or --test.")
    elif scope.tests:
        raise UserError(f"No Python test matches {scope.tests[0]}: name the command that runs it with --test.")


def take_survey(
    scope: Scope, runner: Runner, clock: Clock, changed: Mapping[str, Source], earlier: Survey | None, brief: bool
) -> Survey:
    """With an `earlier` survey, only the tests that the change could affect run again."""
    survey = Survey(scope, changed, only=earlier.only if earlier else list(scope.only), brief=brief)
    start, related = time.monotonic(), related_tests(scope)
    for source in filter(None, map(survey.source, dict.fromkeys([*scope.inspected, *changed]))):
        survey.results |= {result.id: result for result in static.faults(runner.sandbox, source)}
    _collect(survey, runner, clock, related)
    survey.importing = time.monotonic() - start
    survey.results |= {error.id: error for error in survey.collected.errors}
    _run_tests(survey, runner, clock, related, earlier)
    survey.seconds = time.monotonic() - start
    _sort_failures(survey, runner, not earlier)
    _drop_flaky(survey, runner, clock)
    if not earlier and not scope.project.staged:
        _check_reach(survey, runner)
    return survey
