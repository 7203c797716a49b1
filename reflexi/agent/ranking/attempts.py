"""Every patch that a run has tried, and how each fared."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property

from reflexi.agent.code.lines import LEXEME, indent
from reflexi.agent.code.patch import Patch, fingerprint
from reflexi.agent.policy import Policy
from reflexi.agent.ranking.signals import Facts
from reflexi.agent.testing.judge import Judge, Verdict
from reflexi.agent.testing.report import TestReport
from reflexi.agent.testing.results import Call, Result
from reflexi.agent.testing.vetting import Vetter
from reflexi.agent.trace import Trace


@dataclass(eq=False)
class Attempt:
    report: TestReport
    """Of the version that the patch edits."""
    patch: Patch
    verdict: Verdict
    objection: str = ""
    """Why it was refused."""
    likeliest: float | None = None
    """The least cost that a model has given it."""
    naturalness: float | None = None
    """How much likelier the model finds it than the old code, with its credit."""
    facts: Facts | None = None
    """None until it has passed, and has been examined."""
    support: float = 0.0
    approval: float = 0.0
    """The critic's log-odds of Correct, beside its rival's."""
    calls: Sequence[Call] = ()
    results: dict[str, Result] | None = None
    """What a fresh process found. None until one has run."""
    remaining: int = field(init=False)
    """How many checks in scope still fail."""

    def __post_init__(self) -> None:
        self.remaining = len(self.report.failing) - self.verdict.mended

    @cached_property
    def whole(self) -> Patch:
        """As edits to the user's own files."""
        return Patch.between(self.report.scope.originals, self.report.changed.values()).then(self.patch)

    @property
    def in_all(self) -> tuple[TestReport, Patch]:
        """The report that its search began with, and all its edits since."""
        if not (first := self.report.first):
            return self.report, self.patch
        return first, Patch.between(
            {old.path: first.changed.get(old.path, old) for old in self.whole.files}, self.whole.sources
        )

    @property
    def silences(self) -> bool:
        """Whether it changes a line that raised an error, and leaves many of the checks that failed there failing."""
        rows = {(source.path, row) for source, edit in self.patch.edits for row in range(edit.start, edit.stop)}
        raised = [result.frames[-1] for result in self.report.failing if result.frames and result.kind != "timeout"]
        return self.verdict.mended < 0.75 * sum(frame[:2] in rows for frame in raised)

    @property
    def passes(self) -> bool:
        return self.verdict.kind == "passes"

    @property
    def promise(self) -> float:
        """Lower is better. It needs neither the model nor another test."""
        return self.patch.cost + self.patch.size / 2 - self.patch.credit


def _key(report: TestReport, patch: Patch) -> object:
    """Patches that differ only in spacing are one."""
    lines = ((s, e.start, e.stop, *((indent(n), *LEXEME.findall(n)) for n in e.lines)) for s, e in patch.edits)
    return report, *lines


class Attempts:
    def __init__(
        self,
        judge: Judge,
        policy: Policy,
        trace: Trace,
        wish: str,
        rejected: Collection[bytes],
        veto: Callable[[Patch], bool],
    ) -> None:
        """`rejected` are the fingerprints of patches that the user turned down. `veto` is a further check on a pass."""
        self.judge, self._policy, self._trace, self._rejected, self._veto = judge, policy, trace, rejected, veto
        self._vetter = cache(lambda report: Vetter(report, "" if report.failing else wish))
        self._known: dict[object, Attempt] = {}
        self.tested: list[Attempt] = []

    def find(self, report: TestReport, patch: Patch) -> Attempt | None:
        return self._known.get(_key(report, patch))

    def _judged(self, report: TestReport, patch: Patch) -> Attempt:
        def objection() -> str:
            whole = Attempt(report, patch, Verdict("refused")).whole if self._rejected else None
            turned_down = whole and fingerprint(whole.changes) in self._rejected
            return "the user has turned it down" if turned_down else self._vetter(report).objection(patch)

        lines = sum(place.unit.stop - place.unit.start for place in patch.places)
        quick = not report.collected.commands and all(place.in_body for place in patch.places)
        early = lines < self._policy.lines_an_effort or not quick or any(r.effort > 1 for r in report.failing)
        if early and (why := objection()):
            return Attempt(report, patch, Verdict("refused"), why)
        attempt = Attempt(report, patch, self.judge.trial(report, patch))
        if attempt.verdict.helps and not early and (why := objection()):
            attempt = Attempt(report, patch, Verdict("refused"), why)
        elif attempt.passes and self._veto(attempt.whole):
            attempt = Attempt(report, patch, Verdict("breaks"))
        self.tested.append(attempt)
        return attempt

    def test(self, report: TestReport, patch: Patch, *, by_model: bool = False) -> Attempt | None:
        """None if it is empty, or has been tried already."""
        known = self._known.get(key := _key(report, patch))
        if not patch:
            return None
        # A patch that a blind search was refused may be let through for a model that gives its reasons.
        fresh = not known or (bool(known.objection) and patch.credit > known.patch.credit)
        attempt = self._known[key] = known if known and not fresh else self._judged(report, patch)
        if by_model:
            attempt.likeliest = min(patch.cost, patch.cost if attempt.likeliest is None else attempt.likeliest)
        if patch.credit > attempt.patch.credit:
            attempt.patch, attempt.naturalness = replace(attempt.patch, credit=patch.credit), None
        if fresh and self._trace:
            self._trace("attempt", patch=attempt.whole, verdict=attempt.verdict.kind, objection=attempt.objection)
        return attempt if fresh else None
