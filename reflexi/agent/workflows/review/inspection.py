"""`fix` where nothing fails: stubs, then examples and exceptions, then the model's doubts. It only ever suggests."""

import time
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import groupby
from random import Random

from reflexi.agent.clock import Stopped
from reflexi.agent.code.examples import Case
from reflexi.agent.code.focus import Focus
from reflexi.agent.code.functions import is_stub
from reflexi.agent.code.patch import Patch, fingerprint
from reflexi.agent.code.source import Source
from reflexi.agent.code.syntax import Unit
from reflexi.agent.events import Event, Found, Outcome, Working
from reflexi.agent.models.chat import Scorer
from reflexi.agent.models.reading import Reading
from reflexi.agent.project import git
from reflexi.agent.proposers.papers.placing import stub_author, versions
from reflexi.agent.ranking.conclusion import conclude, confirmed_alone
from reflexi.agent.testing import cases, evidence
from reflexi.agent.testing.cases import Answer
from reflexi.agent.testing.judge import Judge
from reflexi.agent.testing.locate import recent_revisions
from reflexi.agent.testing.report import TestReport
from reflexi.agent.testing.vetting import Vetter
from reflexi.agent.workflows import inputs
from reflexi.agent.workflows.fix import Repair
from reflexi.agent.workflows.mending import mend
from reflexi.agent.workflows.review import opinion
from reflexi.agent.workflows.review.findings import Subject, examine, regression_test
from reflexi.agent.workflows.write import Composer

FILES, FUNCTIONS = 12, 60
EVIDENCE_SECONDS = 5.0
WEIGHED = 4

Suggesting = Generator[Event, None, Outcome | None]


def reviewed(repair: Repair) -> Iterator[Event]:
    """A repair's events, going on to an inspection where it finds nothing to fix."""
    for event in repair.events():
        if isinstance(event, Outcome) and event.status == "clean" and repair.first and not repair.runner.scope.tests:
            yield from Inspection(repair, repair.first, event).events(lately_changed(repair.first))
        else:
            yield event


def lately_changed(report: TestReport) -> list[tuple[Source, Unit]]:
    """The Python functions in scope: those with uncommitted edits first, then those of recent commits."""
    project, paths = report.scope.project, [path for path in report.scope.sources if path.endswith(".py")]
    revisions = recent_revisions(project)
    names = [set(project.touched), *(set(git.names(project.root, "diff-index", "--name-only", r)) for r in revisions)]
    paths.sort(key=lambda path: [path not in found for found in names])
    ranked = []
    for source in filter(None, map(report.source, paths[:FILES])):
        changed = [git.changed_lines(project.root, source.path, revision, False) for revision in revisions]
        for unit in (unit for unit in source.units if unit.names and not unit.is_test):
            ranked.append(([lines.isdisjoint(range(unit.start, unit.stop)) for lines in changed], source, unit))
    return [(source, unit) for _, source, unit in sorted(ranked, key=lambda entry: entry[0])]


@dataclass
class Inspection:
    repair: Repair
    first: TestReport
    outcome: Outcome
    """What the user is told if there is nothing to suggest."""

    def __post_init__(self) -> None:
        self._runner, self._model, self._rng = self.repair.runner, self.repair.model, Random(self.repair.seed)
        self._judge, self._clock, self._sandbox = Judge(self._runner), self._runner.clock, self._runner.new_sandbox()
        self._subjects: list[Subject] = []
        self._read, self._policy = 0, self.repair.strategy.policy

    def events(self, functions: Sequence[tuple[Source, Unit]]) -> Iterator[Event]:
        suggestion, tokens = None, self._model.tokens
        self._clock.reserve = min(self._clock.limit / 3, 1 + 1.5 * self.first.seconds)
        try:
            with closing(self._sandbox):
                suggestion = yield from self._look(functions)
        except Stopped:
            self.outcome.notes.append("The look for bugs that no test shows was stopped before its end.")
        if not suggestion and functions:
            self.outcome.notes.append(self._what_was_checked(len(functions)))
        outcome = suggestion or self.outcome
        yield replace(outcome, seconds=self._clock.elapsed, tokens=self._model.tokens - tokens)

    def _look(self, functions: Sequence[tuple[Source, Unit]]) -> Suggesting:
        stubs = [pair for pair in functions if is_stub(*pair)]
        for source, unit in stubs:
            if suggestion := (yield from self._fill(source, unit)):
                return suggestion
        yield Working("Trying docstring examples and likely inputs")
        self._gather([pair for pair in functions[:FUNCTIONS] if pair not in stubs])
        for subject in (subject for subject in self._subjects if subject.violated or subject.crashes):
            if suggestion := (yield from self._mend(subject)):
                return suggestion
        until = self._model.effort + self._policy.opinion_effort
        for subject in self._subjects:
            shows = any(answer.value for answer in subject.answers.values()) and not subject.violated
            if shows and self._model.effort < until and (suggestion := (yield from self._doubt(subject))):
                return suggestion
        return None

    def _gather(self, functions: Sequence[tuple[Source, Unit]]) -> None:
        until, order = time.monotonic() + EVIDENCE_SECONDS, [source for source, _ in functions]
        for source, pairs in groupby(sorted(functions, key=lambda pair: order.index(pair[0])), lambda pair: pair[0]):
            callers = inputs.from_callers(self.first, source)
            subjects = [Subject.of(self.first, source, u, callers.get(u.title, []), self._rng) for _, u in pairs]
            if error := examine(self._sandbox, subjects):
                self.outcome.notes.append(f"No example in {source.path} was tried, since importing it {error}.")
            self._subjects += subjects
            if time.monotonic() > until:
                break
        self._subjects.sort(key=lambda subject: functions.index((subject.source, subject.unit)))

    def _what_was_checked(self, total: int) -> str:
        examples = sum(len(subject.satisfied) for subject in self._subjects)
        others = sum(len(subject.answers.keys() - set(subject.examples)) for subject in self._subjects)
        tried = sum(bool(subject.answers) for subject in self._subjects)
        return (
            f"Functions run on examples or likely inputs: {tried} of {total}. Docstring examples that hold: "
            f"{examples}. Other inputs: {others}. Functions that the model read: {self._read}."
            + " Nothing was found."
            * (self.outcome.status == "clean")
        )

    def _breaks_a_test(self, change: Patch) -> bool:
        own = Patch.between(self.first.scope.originals, change.sources)  # The search had its own copy of the file.
        return fingerprint(own.changes) in self.repair.rejected or not self._judge.trial(self.first, own).helps

    def _suggest(self, new: Source, origin: str, effect: str, test: str = "") -> Outcome | None:
        """`new` as a suggestion, if a fresh process finds that it breaks nothing."""
        reserve, self._clock.reserve = self._clock.reserve, 0
        best = confirmed_alone(self._judge, self.first, Patch.between(self.first.scope.originals, [new], origin))
        self._clock.reserve = reserve
        if not (best and best.results is not None) or fingerprint(best.whole.changes) in self.repair.rejected:
            return None
        outcome = conclude(replace(self.outcome, notes=[]), self.first, [best], self._clock)
        return replace(outcome, effect=effect, regression_test=test)

    def _contrast(self, subject: Subject, new: Source, among: Sequence[Case]) -> tuple[Case, Answer] | None:
        """An input that tells `new` from the old code. None too if `new` fails an example, or raises more."""
        known = [case for case in subject.cases if case in subject.answers]
        now = dict(zip(known, cases.run(self._sandbox, new.path, new.text, known), strict=True))
        if not all(cases.holds(case, now[case]) for case in [*subject.satisfied, *subject.violated]):
            return None
        if not (subject.violated or subject.crashes) and any(now[c].error and subject.answers[c].value for c in known):
            return None
        return next(
            ((c, now[c]) for c in among if c in now and now[c].value not in (None, subject.answers[c].value)), None
        )

    def _offer(self, subject: Subject, new: Source, origin: str, among: Sequence[Case], why: str) -> Outcome | None:
        if not (contrast := self._contrast(subject, new, among)):
            return None
        case, answer = contrast
        effect = f"`{case.code}` {subject.answers[case]}. With the patch it {answer}{why}."
        return self._suggest(new, origin, effect, regression_test(subject, case, answer))

    def _fill(self, source: Source, unit: Unit) -> Suggesting:
        yield Found(f"{unit.title} in {source.path} is a stub.")
        author = stub_author(self._sandbox, self._model, source, unit, self._rng)
        composer = Composer(author, self.repair.strategy, self.repair.seed)
        yield from composer.events()
        suggestion = composer.source and self._suggest(composer.source, "draft", composer.account)
        if not suggestion:
            self.outcome.status = "not_fixed"
            self.outcome.notes.append(f"{unit.title} is a stub, and no body was found that breaks no test.")
        elif composer.failures:
            suggestion.status = "partial"
        return suggestion or None

    def _mend(self, subject: Subject) -> Suggesting:
        source, unit, shown = subject.source, subject.unit, subject.violated or subject.crashes[:3]
        finding = f"In {unit.title} ({source.path}), {cases.complaint(shown[0], subject.answers[shown[0]])}."
        yield Found(finding)
        holding = [case for other in self._subjects if other.source is source for case in other.satisfied]
        search = self._sandbox, self._model, self.repair.strategy, source, shown + holding, self._policy.mending_seconds
        outcome, found = yield from mend(*search, self.repair.seed, returns=subject.returns, veto=self._breaks_a_test)
        self.outcome.tried += outcome.tried
        if self._clock.cancelled.is_set():
            raise Stopped
        if outcome.status in ("clean", "unchecked"):  # Given more time, the example holds, or may yet.
            return None
        why, least = (
            (", as its docstring says", self._policy.for_example) if subject.violated else ("", self._policy.for_crash)
        )
        for new in found if outcome.naturalness >= least and not outcome.doubts else ():
            if suggestion := self._offer(subject, new, outcome.origin, shown, why):
                return suggestion
        span = range(unit.start, unit.stop)
        if subject.violated and any(r.passed and r.reaches(source.path, span) for r in self.first.results.values()):
            self.outcome.notes.append(f"{finding} Its tests pass, so that example may be stale.")
        elif subject.violated or shown[0] in subject.called:  # A made-up input alone is too weak to fail on.
            self.outcome.status = "not_fixed"
            self.outcome.notes.append(f"{finding} No likely patch was found: the fault may not be in the code.")
        return None

    def _doubt(self, subject: Subject) -> Suggesting:
        yield Working(f"Reading {subject.unit.title}")
        source, unit, model = subject.source, subject.unit, self._model
        focus = Focus.around(source, unit, unit.body, model.count)
        if not (focus and focus.whole and isinstance(model, Scorer)):
            return None
        task, patches = evidence.task_text(focus, None), list[Patch]()
        reading = Reading(model.engine(self._clock), focus, task)
        self._read += 1
        if method := self._policy.method:
            for step in versions(method, self._sandbox, model, focus, task, "", self._rng):
                patches.insert(0, step) if isinstance(step, Patch) else (yield step)
        elif reading.engine.forkable:
            patches = opinion.surprises(reading, self._policy)
        others, weighed, vetter = [*subject.called, *subject.guessed], list[tuple[float, Patch]](), Vetter(self.first)
        for patch in (patch for patch in dict.fromkeys(patches) if not vetter.objection(patch)):
            self.outcome.tried += 1
            if (
                len(weighed) < WEIGHED
                and self._contrast(subject, patch.sources[0], others)
                and not self._breaks_a_test(patch)
            ):
                weighed.append((opinion.confidence(reading, patch), patch))
        confidence, best = max(weighed, key=lambda pair: pair[0], default=(0, None))
        if not best or confidence < self._policy.for_opinion:
            return None
        why = ". Nothing but the model's opinion says which is right"
        return self._offer(subject, best.sources[0], best.origin, others, why)
