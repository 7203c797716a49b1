"""Proposers that need no model. Each patch costs only a test run."""

import ast
import heapq
import os
from collections.abc import Hashable, Iterable, Iterator
from functools import cached_property
from itertools import combinations, product

from reflexi.agent.code import importing, neighbours
from reflexi.agent.code.awaiting import awaiting, callee
from reflexi.agent.code.focus import Focus, Version
from reflexi.agent.code.patch import Patch, edits_between
from reflexi.agent.code.spans import nodes, spliced
from reflexi.agent.code.syntax import PYTHON
from reflexi.agent.policy import POLICY
from reflexi.agent.proposers import borrowing, conversions, slips
from reflexi.agent.proposers.proposer import Proposer, Site, Steps
from reflexi.agent.ranking.attempts import Attempt
from reflexi.agent.ranking.shrinking import in_view
from reflexi.agent.testing.locate import earlier_versions


class Rules(Proposer):
    """Rules need no context, so one proposer covers a whole function, or hundreds of its lines."""

    @staticmethod
    def covers(site: Site) -> Hashable:
        return site.report, site.place, (site.focus.window.start - site.focus.unit.start) // (POLICY.rule_lines // 2)

    @cached_property
    def focus(self) -> Focus:
        site = self.site.focus
        middle = (site.window.start + site.window.stop) // 2
        return Focus.around(site.source, site.unit, middle, lambda _: 0, self.policy.rule_lines) or site


class Evident(Rules):
    """What the failure itself spells out: a missing import or `await`, a misspelt name, or a shared default."""

    def _versions(self) -> Iterator[Version]:
        report = self.site.report
        misspelt = ((wrong, os.path.basename(right).removeprefix("$")) for wrong, right in report.misspelt.items())
        yield from slips.renamed(self.focus, [*misspelt, *((wrong, right) for _, wrong, right in report.misnamed)])
        yield from slips.fresh_defaults(self.focus)

    def _awaited(self) -> Iterator[Patch]:
        source, wanted = self.focus.source, self.site.report.unawaited
        calls = (node for node in (nodes(source) if wanted else ()) if isinstance(node, ast.Call))
        spans = ((call, range(call.lineno - 1, call.end_lineno or 0)) for call in calls)
        stale = [
            c
            for c, rows in spans
            if any((path, name) == (source.path, callee(c)) and row in rows for path, row, name in wanted)
        ]
        if stale:
            new = spliced(source, [change for call in stale for change in awaiting(source, call)])
            yield Patch.of(source, edits_between(source, new), "edit", 0, self.policy.evident_credit)

    @cached_property
    def _patches(self) -> list[Patch]:
        report, source, credit = self.site.report, self.focus.source, self.policy.evident_credit
        paths = [path for path in report.imported or report.scope.project.files[:200] if path.endswith(".py")]
        names = report.undefined if source.language is PYTHON else []
        lines = (
            line
            for name in names
            for line in importing.import_lines(source, name, filter(None, map(report.source, paths)))
        )
        imports = [
            Patch.of(source, [importing.placed(source, line)], "import", 0, credit) for line in dict.fromkeys(lines)
        ]
        return [
            *imports,
            *self._awaited(),
            *filter(None, (self.focus.patch(new, "edit", cost, credit) for cost, new in self._versions())),
        ]

    def worth(self) -> float:
        return 0 if self.turns or not self._patches else self.policy.evident_worth

    def propose(self) -> Steps:
        yield from self._patches


class Deletions(Rules):
    """A deletion leaves no token to fork on."""

    def versions(self) -> Iterator[tuple[str, Iterable[Version]]]:
        yield "deletion", slips.deletions(self.focus, self.site.suspicion)

    @cached_property
    def _pending(self) -> list[tuple[float, tuple[str, ...], str]]:
        return sorted((cost, tuple(lines), origin) for origin, versions in self.versions() for cost, lines in versions)

    def worth(self) -> float:
        return self.policy.rules_worth if not self.turns or self._pending else 0

    def propose(self) -> Steps:
        """A function with many suspect lines has more to try, and gets longer."""
        policy, pending = self.policy, self._pending
        suspect = len(self.site.suspect.lines.keys() & self.focus.rows)
        until = self.run.effort + policy.rules_effort * max(1 + bool(self.run.ranking.winner), suspect / 60)
        while pending and self.run.effort < until and pending[0][0] < policy.rules_cost + self.turns:
            cost, lines, origin = heapq.heappop(pending)
            yield self.focus.patch(lines, origin, cost, policy.history_credit * (origin == "history"))


class Slips(Deletions):
    """Single edits that undo common slips, and code that the project has elsewhere or had before."""

    def versions(self) -> Iterator[tuple[str, Iterable[Version]]]:
        focus, report, suspicion = self.focus, self.site.report, self.site.suspicion
        yield from super().versions()
        yield "edit", slips.undone(focus, suspicion, report.messages)
        yield "edit", conversions.converted(focus, suspicion, report)
        yield "edit", borrowing.from_file(focus, suspicion, report.undefined)
        for earlier in earlier_versions(report.scope.project, focus.source.path):
            yield "history", borrowing.from_history(focus, earlier)


class Combinations(Proposer):
    """Works from the attempts so far, wherever they were made."""

    _seen = 0

    @staticmethod
    def covers(site: Site) -> Hashable:
        return site.report

    def _attempts(self, start: int = 0) -> list[Attempt]:
        return [attempt for attempt in self.run.attempts.tested[start:] if attempt.report is self.site.report]


class Repeats(Combinations):
    """The same slip is often made more than once, so a substitution that helped is tried wherever it recurs."""

    def _helpful(self) -> list[Attempt]:
        return [attempt for attempt in self._attempts(self._seen) if attempt.verdict.helps and not attempt.passes]

    def worth(self) -> float:
        fresh = self._helpful() and not self.run.ranking.winner
        return self.policy.evident_worth * (1 + self.turns) * bool(fresh)

    def propose(self) -> Steps:
        helpful, until = self._helpful(), self.run.effort + self.policy.rules_effort / 2
        for patch in (attempt.patch for attempt in sorted(helpful, key=lambda attempt: attempt.promise)):
            if self.run.effort < until and (viewed := in_view(self.run.reader, self.policy, patch)):
                yield from (viewed[0].patch(new, patch.origin, patch.cost - 1) for new in neighbours.repeated(*viewed))
        self._seen = len(self.run.attempts.tested)


class Pairs(Combinations):
    """Two bugs may hide behind one assertion, so that neither's fix helps alone. The model's favourites go together."""

    def _pairs(self) -> list[Patch]:
        places: dict[object, list[Patch]] = {}
        liked = ((a.likeliest, a.patch) for a in self._attempts() if a.likeliest is not None and not a.passes)
        for cost, patch in sorted(liked, key=lambda pair: pair[0]):
            if len(patch.places) == 1:
                places.setdefault(patch.places[0][:2], []).append(Patch(patch.edits, patch.origin, cost))
        sides = combinations((patches[: self.policy.paired] for patches in places.values()), 2)
        pairs = (one | other for side in sides for one, other in product(*side))
        return sorted((p for p in pairs if not self.run.attempts.find(self.site.report, p)), key=lambda p: p.cost)

    def worth(self) -> float:
        places = {attempt.patch.places[0][:2] for attempt in self._attempts() if attempt.likeliest is not None}
        return self.policy.pairs_worth * (len(places) > max(1, self._seen))

    def propose(self) -> Steps:
        self._seen = len({attempt.patch.places[0][:2] for attempt in self._attempts() if attempt.likeliest is not None})
        until = self.run.effort + self.policy.rules_effort
        yield from (patch for patch in self._pairs() if self.run.effort < until)
