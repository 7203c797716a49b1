"""Mends many findings in one run: with the linter's own fixes first, and then by a search for each that is left."""

import re
from collections import ChainMap, Counter
from collections.abc import Generator, Iterator, Mapping
from contextlib import closing, suppress
from dataclasses import replace

from reflexi.agent.clock import Stopped
from reflexi.agent.code.patch import Patch, sources_of
from reflexi.agent.code.source import Source
from reflexi.agent.events import Event, Found, Outcome, Working
from reflexi.agent.proposers.advice import MEANT
from reflexi.agent.ranking.conclusion import conclude, confirmed_alone, seconds_to_confirm
from reflexi.agent.testing.evidence import describe_edits
from reflexi.agent.testing.findings import Finding
from reflexi.agent.testing.judge import Judge
from reflexi.agent.testing.report import TestReport, hang_limit
from reflexi.agent.testing.runner import TestRunner
from reflexi.agent.testing.veto import Veto
from reflexi.agent.workflows.instruct import Search

# The boldest first, since the project's tests have a veto.
OWN_FIXES = {
    r"\bruff check\b": ["--fix --unsafe-fixes", "--fix"],
    r"\beslint(?=\s|$)": ["--fix"],
    r"\bcargo clippy\b": ["--fix --allow-dirty --allow-no-vcs"],
}
SHARERS, LISTED = 3, 5  # One finding may take as much as a third of the time that is left.
EXPLAINED = (
    "advice",
    "guard",
    "import",
    "reasoning",
)  # These origins follow from the message, and are no blind search.
BLIND = "Many edits would satisfy the checker, and a blind search found this one."


def _own_fixes(runner: TestRunner, first: TestReport) -> Iterator[Patch]:
    """The command runs with its option for fixing, on a view of the project that is then thrown away."""
    paths = [
        path
        for path in dict.fromkeys(f.path for f in first.findings)
        if first.scope.editable(path) and first.source(path)
    ]
    for pattern, option in (
        (p, option) for p, options in OWN_FIXES.items() if re.search(p, first.command) for option in options
    ):
        with closing(sandbox := runner.new_sandbox()):
            sandbox.show(first.files())
            command = re.sub(pattern, rf"\g<0> {option}", first.command).replace(
                str(sandbox.project.root), str(sandbox.view)
            )
            sandbox.send(op="command", command=command, limit=hang_limit(runner.clock), detail=False, variables={})
            files = sandbox.ask(op="read", files=paths) if sandbox.receive(2 * hang_limit(runner.clock)) else {}
        fixed = (Source.decode(path, text.encode("latin-1")) for path, text in files.items())
        if patch := Patch.between(first.scope.originals, fixed, "linter"):
            yield patch


class Linting:
    def __init__(self, runner: TestRunner, first: TestReport, search: Search, veto: Veto) -> None:
        self._runner, self._first, self._search, self._veto = runner, first, search, veto
        self._clock, self._left = runner.clock, list(first.findings)
        self._sources: Mapping[str, Source] = first.changed
        self._searched: list[Outcome] = []

    def _take(self, sources: Mapping[str, Source]) -> None:
        self._runner.tolerate(Counter())
        report = self._runner.report(dict(sources), self._first)
        if report.findings or all(result.static for result in report.failing):
            self._sources, self._left = sources, report.findings

    def _mend(self, finding: Finding, seconds: float) -> Iterator[Event]:
        """For this search, the command passes if it finds nothing but the others."""
        outcome = Outcome("not_fixed")
        yield Found(str(finding))
        self._runner.tolerate(Counter(other.key for other in self._left) - Counter([finding.key]))
        with self._clock.granting(seconds):
            report = self._runner.report(dict(self._sources))
            report.failing = [result for result in report.failing if not result.static]  # The checker has these too.
            yield from self._search(report, outcome) if report.failing else ()
        patch = Patch.between(
            ChainMap(dict(self._sources), self._first.scope.originals), sources_of(outcome.patch).values()
        )
        if outcome.status == "fixed" and outcome.origin not in EXPLAINED and not self._is_slip(patch):
            outcome.status, outcome.doubts = "doubtful", [BLIND]
        self._searched.append(
            outcome if outcome.status == "fixed" else replace(outcome, edits=" ".join(describe_edits(patch)))
        )
        if outcome.status == "fixed":
            self._take({**self._sources, **sources_of(outcome.patch)})

    def _is_slip(self, patch: Patch) -> bool:
        """A blind search is believed for one lexeme in the place of another, in code that passing tests run."""
        return patch.size <= 2 and not patch.lost[0] and self._veto.vouches(patch)

    def events(self) -> Generator[Event, None, Outcome]:
        first, clock, given_up = self._first, self._clock, Counter[tuple[str, str]]()
        with suppress(Stopped):
            yield Working("Taking the linter's own fixes")
            if own := next((patch for patch in _own_fixes(self._runner, first) if not self._veto.forbids(patch)), None):
                self._take({**self._sources, **{source.path: source for source in own.sources}})
            while (left := clock.left - seconds_to_confirm(first, clock.limit)) > 2 * first.seconds:
                waiting = [f for f in self._left if first.scope.editable(f.path) and not given_up[f.key]]
                if not waiting or clock.cancelled.is_set():
                    break
                waiting.sort(key=lambda finding: not MEANT.search(f"{finding.text}\n{finding.detail}"))
                before = len(self._left)
                yield from self._mend(waiting[0], left / min(len(waiting), SHARERS))
                given_up[waiting[0].key] += len(self._left) >= before
        self._runner.tolerate(Counter())
        return self._conclusion()

    def _conclusion(self) -> Outcome:
        first, believed = self._first, [outcome for outcome in self._searched if outcome.status == "fixed"]
        # A patch in doubt would keep the others from being applied, so it is offered only alone.
        doubted = next((o for o in self._searched if o.doubts and not first.findings[1:]), None)
        sources = sources_of(doubted.patch) if doubted else self._sources
        patch = Patch.between(first.scope.originals, sources.values(), next((o.origin for o in believed), "linter"))
        best = confirmed_alone(Judge(self._runner), first, patch) if patch else None
        outcome = Outcome(
            "not_fixed", tried=sum(o.tried for o in self._searched), suspects=[*map(_place, self._left)][:LISTED]
        )
        conclude(outcome, first, [best] if best else [], self._clock)
        weighed = [o.confidence for o in [*believed, *filter(None, [doubted])] if o.confidence is not None]
        if doubted and outcome.status == "fixed":
            return replace(
                outcome, status="doubtful", doubts=doubted.doubts, confidence=min(weighed), origin=doubted.origin
            )
        if best:
            outcome.effect = f"Findings before: {len(first.findings)}. After: {len(self._left)}."
            outcome.confidence = min(weighed, default=None) if outcome.status == "fixed" else None
            outcome.status = "partial" if best.remaining else outcome.status
        outcome.notes += [f"Left: {finding}" for finding in self._left[:LISTED] if best]
        outcome.notes += [f"Left out, as in doubt: {o.edits} {o.doubts[0]}" for o in self._searched if o.doubts][
            :LISTED
        ]
        return outcome


def _place(finding: Finding) -> str:
    return f"{finding.path}:{finding.line + 1} ({finding.text[:80]})"
