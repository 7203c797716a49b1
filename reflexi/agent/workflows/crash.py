"""Starts from a traceback: reproduces the crash in the sandbox, mends it, and offers the reproduction as a test."""

import ast
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from typing import NamedTuple

from reflexi.agent.clock import Stopped
from reflexi.agent.code.lines import STRING
from reflexi.agent.code.patch import Patch, sources_of
from reflexi.agent.code.source import Originals
from reflexi.agent.events import Checked, Event, Found, Outcome, Working
from reflexi.agent.probing.probe import Probe, as_files
from reflexi.agent.probing.prober import Prober, account_of, around, value_of
from reflexi.agent.probing.tracebacks import Crash, Spot
from reflexi.agent.probing.variants import mentioned
from reflexi.agent.testing.report import TestReport
from reflexi.agent.testing.results import Result
from reflexi.agent.workflows.fix import Repair
from reflexi.agent.workflows.linting import EXPLAINED

ENTRIES = 3  # Frames, from the innermost, at which to try to enter.
SLIP = 4  # Lexemes.
KEPT = 30  # Probes that return, to keep as tests for the search.
FURTHER = 4  # Probes that get as far as the function, to vary once more.


class Reproduction(NamedTuple):
    probe: Probe
    working: Mapping[Probe, str]
    """Others near it that return, with their results."""
    rivals: Mapping[Probe, str]
    """Others that raise the very same, and so may be what really happened."""


def _reproduced(prober: Prober, crash: Crash, spots: Sequence[Spot]) -> Reproduction | None:
    """The further out a probe enters, the more like the real crash it is."""
    hints, inner = mentioned(crash.message), spots[-1]
    line = range(inner.row or 0, (inner.row or 0) + 1)
    for seeds in prober.seeds(*((spot.source, spot.unit) for spot in spots[-ENTRIES:])):
        for _ in range(2):
            results = prober.run(around(seeds, hints))
            near = [probe for probe, result in results.items() if result.reaches(inner.source.path, line)]
            if alike := {probe: n for probe in near if (n := crash.likeness(results[probe], inner))}:
                best = max(alike, key=alike.__getitem__)
                rivals = {p: account_of(results[p]) for p in alike if alike[p] == alike[best] and p is not best}
                return Reproduction(best, _working(prober, results, near), rivals)
            near = [probe for probe in near if probe not in seeds]
            if not (seeds := near[:: 1 + len(near) // FURTHER]):
                break
    return None


def _working(prober: Prober, results: Mapping[Probe, Result], near: Sequence[Probe]) -> dict[Probe, str]:
    """A spread of those that give the same result twice, and one that is short enough to be reported whole."""
    values = {p: value for p in near if (value := value_of(results[p])) and len(value) < 300 and " at 0x" not in value}
    chosen = sorted(values, key=lambda probe: -len(probe.body))[:: 1 + len(values) // (KEPT + 1)]
    again = prober.run(chosen) if chosen else {}
    return {probe: values[probe] for probe, result in again.items() if value_of(result) == values[probe]}


def _is_scattered(patch: Patch) -> bool:
    """A second edit may only be making up for a made-up input."""
    return sum(bool(place.unit.names) for place in patch.places) > 1 and patch.origin != "reasoning"


def _mended(repair: Repair, first: TestReport, prober: Prober, found: Reproduction, name: str) -> Iterator[Event]:
    """What worked must go on giving the same results, so that a patch can only deal with the crash."""
    scope, probe = first.scope, found.probe
    tests = [
        (other, f"still_{n}", f"assert repr({{}}) == {value!r}")
        for n, (other, value) in enumerate(found.working.items())
    ]
    overlay = {**scope.project.overlay, **as_files([(probe, name, "{}"), *tests])}
    project, known = (
        replace(scope.project, overlay=overlay),
        frozenset(r.id for r in first.results.values() if r.failure),
    )
    scope = replace(scope, project=project, originals=Originals(project.root, overlay), known=known, tests=())
    with closing(repair.runner.with_own_tests(scope)) as runner:
        for event in replace(repair, runner=runner, first=None, intent=None, veto=_is_scattered).events():
            if isinstance(event, Outcome):
                event.before, event.after = (
                    c and c._replace(passed=c.passed - len(tests)) for c in (event.before, event.after)
                )
                yield _with_test(event, first, prober, found, name)
            elif not isinstance(event, Checked):
                yield event


def _guesses(patch: Patch, origin: str) -> Iterator[str]:
    if origin not in EXPLAINED and patch.size > SLIP:
        yield "Many edits would avoid the crash, and a blind search found this one."
    for source, edit in patch.edits:
        values = (
            re.findall(rf"{STRING}|(?<![\w.])\d+(?:\.\d+)?", "\n".join(edit.lines)) if origin != "reasoning" else []
        )
        for value in [value for value in values if value.strip("'\"0.") not in source.text][:1]:
            yield f"The model made {value} up: the traceback does not say what should happen in this case."


def _with_test(outcome: Outcome, first: TestReport, prober: Prober, found: Reproduction, name: str) -> Outcome:
    """A traceback says what must not happen, and not what should, so the patch is at best suggested."""
    patch = Patch.between(first.scope.originals, sources_of(outcome.patch).values())
    if outcome.status == "fixed" and (doubts := list(_guesses(patch, outcome.origin))):
        outcome.status, outcome.doubts = "doubtful", doubts
    outcome.status = {"fixed": "suggested", "clean": "unchecked"}.get(outcome.status, outcome.status)  # type: ignore[assignment]
    last, probe = "{}", found.probe
    with suppress(Stopped, ValueError, SyntaxError):
        after = prober.run([probe, *found.rivals], sources_of(outcome.patch)) if outcome.patch else {}
        for rival in [p for p, was in found.rivals.items() if p in after and account_of(after[p]) == was][:1]:
            outcome.status = "doubtful" if outcome.status == "suggested" else outcome.status
            outcome.doubts = [
                f"The real input may have been another: {rival} still {found.rivals[rival]}.",
                *outcome.doubts,
            ]
        if result := after.get(probe):
            outcome.effect = f"With the patch, {probe} {account_of(result)}."
            value = ast.literal_eval(value_of(result) or "")
            last = f"assert {{}} {'is' if value is None or isinstance(value, bool) else '=='} {value!r}"
    outcome.regression_test = probe.test(name, last)
    if outcome.patch and probe.file is first.source(probe.file.path):
        outcome.test_patch = Patch.of(probe.file, [probe.edit(name, last)]).changes
    return outcome


def _unreproduced(crash: Crash, spots: Sequence[Spot], first: TestReport, *, sealed: bool) -> Outcome:
    if not spots:
        why = "None of its frames is in this project's Python files."
    elif spots[-1].row is None:
        why = f"{spots[-1]} no longer has the line that raised it, so it may be fixed already."
    elif not sealed:
        why = "Made-up inputs are tried only in a sandbox with no network."
    else:
        why = "No input near the tests' own raises it: add a test that does, and run reflexi fix."
    notes, suspects = [f"{crash} could not be reproduced. {why}"], [*map(str, reversed(spots))][:5]
    return Outcome("unchecked", before=first.counts, notes=notes, suspects=suspects, command=first.command)


def from_crash(repair: Repair, crashes: Sequence[Crash]) -> Iterator[Event]:
    """Of a chain of exceptions, it takes the last that passed through this project."""
    scope, clock, tokens = repair.runner.scope, repair.runner.clock, repair.model.tokens
    crash = next((crash for crash in crashes if crash.spots(scope)), crashes[0])
    spots, outcome = crash.spots(scope), Outcome("unchecked", notes=[f"Time ran out before {crash} was reproduced."])
    with suppress(Stopped), closing(repair.runner.with_own_tests()) as runner:
        yield Working("Reproducing the crash")
        first = runner.report({})
        if spots and any(crash.likeness(result, spots[-1]) for result in first.failing):
            yield from repair.events()
            return
        with closing(Prober(runner, first)) as prober:
            if spots and spots[-1].row is not None and (found := _reproduced(prober, crash, spots)):
                yield Found(f"Reproduced at {spots[-1]}: {found.probe} raises {crash.kind}.")
                name = f"{spots[-1].unit.title.replace('.', '_').strip('_').lower()}_does_not_crash"
                yield from _mended(repair, first, prober, found, name.replace("top-level code", "import"))
                return
        outcome = _unreproduced(crash, spots, first, sealed=runner.sealed)
    yield replace(outcome, seconds=clock.elapsed, model=repair.model.name, tokens=repair.model.tokens - tokens)
