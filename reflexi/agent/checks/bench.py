"""Runs tests on a candidate by the quickest faithful route: swapped into the warm suite, else imported afresh."""

from collections.abc import Sequence
from dataclasses import dataclass

from reflexi.agent.checks.discovery import Runner, related_tests, runner_for
from reflexi.agent.checks.exposure import Allowances, check_root
from reflexi.agent.checks.results import Failure, Planned, Result
from reflexi.agent.checks.roster import Roster
from reflexi.agent.checks.sandbox import Message, Sandbox
from reflexi.agent.checks.suite import Collected, Suite
from reflexi.agent.checks.survey import Survey, hang_limit
from reflexi.agent.checks.surveying import take_survey
from reflexi.agent.clock import Clock
from reflexi.agent.code.lines import indent
from reflexi.agent.code.source import Edit, Source
from reflexi.agent.code.syntax import PYTHON, Unit, standalone
from reflexi.agent.repository.scope import Scope


@dataclass(frozen=True)
class Change:
    """New versions of some files. With `unit`, only that function's body differs from the survey's."""

    sources: tuple[Source, ...] = ()
    unit: Unit | None = None

    @classmethod
    def of(cls, source: Source, unit: Unit, edits: Sequence[Edit]) -> "Change":
        level = len(indent(source.lines[unit.start]))
        in_body = unit.names and all(unit.body <= edit.start and edit.stop <= unit.stop for edit in edits)
        stays_inside = all(len(indent(line)) > level for edit in edits for line in edit.lines)
        return cls((source.edited(*edits),), unit if in_body and stays_inside else None)

    def reaching(self, survey: Survey, results: Sequence[Result]) -> list[Result]:
        """The results that this could affect. Code that runs at import could affect any."""
        if not self.unit:
            return list(results)
        path = self.sources[0].path
        if not survey.imported.get(path, frozenset()).isdisjoint(range(self.unit.body, self.unit.stop)):
            return list(results)
        return [result for result in results if result.reaches(path, range(self.unit.start, self.unit.stop))]


def _swap_request(old: Source, unit: Unit, text: Sequence[str]) -> Message:
    """Only the function is compiled, on its own line numbers, so the cost does not grow with the file."""
    lines = standalone(PYTHON, old.lines, unit, text)
    future = [line for line in old.lines[: min(unit.start, 200)] if line.startswith("from __future__ import ann")][:1]
    padding = [""] * (unit.start - len(future) - len(lines) + len(text))
    source = "\n".join([*future, *padding, *lines, ""])
    return {"path": old.path, "line": unit.start + 1, "names": unit.names, "source": source}


class Bench:
    def __init__(self, scope: Scope, command: str | None, allowances: Allowances, clock: Clock) -> None:
        check_root(scope.project, allowances)
        self.scope, self.clock = scope, clock
        self._command, self._allowances = command, allowances
        self._extra: list[str] = []
        self._roster = Roster()
        self._warm, self._cold, self._fresh = self.new_runner(), self.new_runner(), self.new_runner()
        self._loaded: Survey | None = None
        self._swappable: dict[tuple[Survey, str, Unit], bool] = {}

    def new_sandbox(self, hash_seed: int = 0) -> Sandbox:
        return Sandbox(self.scope.project, self._allowances, self.clock, hash_seed)

    def new_runner(self, hash_seed: int = 0) -> Runner:
        return runner_for(self.new_sandbox(hash_seed), self._command, self._extra, self._roster)

    def close(self) -> None:
        for runner in self._warm, self._cold, self._fresh:
            runner.sandbox.close()

    def prepare(self, *, fresh: bool = False) -> None:
        """Start the first sandbox, or the one that `fresh` will hand out. It imports the test runner unattended."""
        if isinstance(runner := self._fresh if fresh else self._warm, Suite) and not runner.sandbox.running:
            runner.sandbox.send(op="prepare", runner=runner.runner)

    def fresh(self) -> Runner:
        """One that has run none of the project's code. The caller closes it."""
        runner, self._fresh = self._fresh, self.new_runner()
        return runner

    @property
    def sandbox(self) -> Sandbox:
        return self._warm.sandbox

    def turn_to(self, scope: Scope) -> None:
        """Take another request on the same, unchanged project."""
        self.scope, self._loaded, self._swappable = scope, None, {}
        if self._extra:
            self._restart([])

    def _restart(self, extra: list[str]) -> None:
        self.close()
        self._extra = extra
        self._warm, self._cold, self._fresh = self.new_runner(), self.new_runner(), self.new_runner()

    def survey(self, changed: dict[str, Source], earlier: Survey | None = None, *, brief: bool = False) -> Survey:
        self._loaded = None
        survey = take_survey(self.scope, self._warm, self.clock, changed, earlier, brief)
        settled = earlier or self._command or self._extra or survey.failing or survey.only
        related = [] if settled else related_tests(self.scope)
        files = {name.split("::")[0] for name in [*survey.collected.tests, *survey.results]}
        if related and not any(file.endswith(tuple(related)) or not file.endswith(".py") for file in files):
            self._restart(related)  # The project's `testpaths` leaves these out.
            return self.survey(changed, brief=brief)
        self._loaded = survey
        return survey

    def warm(self, survey: Survey) -> Runner:
        if self._loaded is not survey:
            self._warm.open(survey.files(), 2 * hang_limit(self.clock), True, survey.only)
            self._loaded = survey
        return self._warm

    def cold(self, survey: Survey, change: Change, names: Sequence[str]) -> tuple[Runner, Collected]:
        """The files of the tests `names`, imported afresh over `change`."""
        limit = 2 + 3 * min(survey.importing, hang_limit(self.clock))
        return self._cold, self._cold.open(survey.files(*change.sources), limit, False, names)

    def _canary_dies(self, survey: Survey, change: Change, old: Source, unit: Unit) -> bool:
        """A deliberately broken candidate proves that the tests run swapped code."""
        known = set(survey.collected.tests)
        reaching = change.reaching(survey, [*survey.failing, *survey.results.values()])
        plan = [Planned(r.id, hang_limit(self.clock)) for r in reaching if r.lines and r.id in known][:1]
        canary = [*old.lines[unit.start : unit.body], indent(old.lines[unit.start]) + "\t__import__('os')._exit(3)"]
        if not (plan and self.warm(survey).forkable):
            return False
        results = self._warm.run(plan, swap=_swap_request(old, unit, canary))
        return bool(results and results[0].kind == "crash")

    def _swap(self, survey: Survey, change: Change) -> Message | None:
        new, unit = change.sources[0], change.unit
        if not (unit and new.language is PYTHON and (old := survey.source(new.path))):
            return None
        if (key := (survey, new.path, unit)) not in self._swappable:
            self._swappable[key] = self._canary_dies(survey, change, old, unit)
        text = new.lines[unit.start : unit.stop + len(new.lines) - len(old.lines)]
        return _swap_request(old, unit, text) if self._swappable[key] else None

    def run(self, survey: Survey, change: Change, plan: Sequence[Planned], detail: bool = False) -> list[Result]:
        if not plan:
            return []
        # Another process would import the file, and never see a swap.
        watched = not any(survey.results[step.id].opaque for step in plan)
        swap = watched and self._swap(survey, change)
        if swap and (results := self.warm(survey).run(plan, swap=swap, detail=detail)) is not None:
            return results
        runner, collected = self.cold(survey, change, [step.id for step in plan])
        if missing := {step.id for step in plan}.difference(collected.tests):
            return [Result(min(missing), "failed", Failure("crash"), progress=-1)]
        return runner.run(plan, detail=detail) or []

    def probe(self, survey: Survey, change: Change, name: str, inputs: Sequence[Sequence[str]]) -> list[str]:
        swap = self._swap(survey, change)
        return self.warm(survey).probe(swap, change.sources[0].path, name, inputs) if swap else []
