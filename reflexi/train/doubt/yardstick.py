"""Collects patches that pass their tests, each with its label and all that doubt could know of it."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import asdict, dataclass, replace
from itertools import islice, zip_longest
from pathlib import Path
from random import Random
from typing import Any

from reflexi.agent.clock import Stopped
from reflexi.agent.code.patch import Patch, diff
from reflexi.agent.code.source import Source
from reflexi.agent.errors import UserError
from reflexi.agent.models.chat import Chat, Prompt
from reflexi.agent.models.reading import Likelihood
from reflexi.agent.policy import POLICY
from reflexi.agent.proposers.agenda import Agenda
from reflexi.agent.proposers.corrections import Forks
from reflexi.agent.proposers.proposer import Run
from reflexi.agent.proposers.rules import Slips
from reflexi.agent.proposers.strategies import Strategy
from reflexi.agent.ranking.attempts import Attempt
from reflexi.agent.ranking.signals import Facts
from reflexi.agent.testing import evidence
from reflexi.agent.testing.behaviour import Observation, alike
from reflexi.agent.testing.locate import locate
from reflexi.agent.testing.report import TestReport
from reflexi.agent.workflows.fix import Repair
from reflexi.train.data.injection import bugs
from reflexi.train.data.tasks import Task, rows
from reflexi.train.data.workspace import runner_for, workspace
from reflexi.train.doubt.situations import REAL, WEAK, Situation, situations
from reflexi.train.doubt.truth import Truth, Truths

VERSION = 1
SECONDS, RIGHT_KEPT, WRONG_KEPT, NEAR_MISSES, NEAR_MISSES_TRIED = 60, 3, 3, 1, 30
FORKED_SHARE, CRITIC_SHARE = 0.15, 0.1  # Of the situations. Each costs as much as all the rest.
STRATEGY = Strategy([Slips, Forks], replace(POLICY, fork_batches=4, rules_effort=100))


@dataclass(frozen=True)
class Labelled:
    task: str
    project: str
    situation: str
    origin: str
    size: int
    patch: str
    fault: str
    """What shows it to be wrong. Empty if it is right."""
    score: float
    """By which the search ranks it."""
    critic: float | None
    facts: Facts

    @classmethod
    def parse(cls, fields: dict[str, Any]) -> "Labelled":
        facts = fields["facts"]
        facts |= {side: {key: Observation(*seen) for key, seen in facts[side].items()} for side in ("before", "after")}
        facts["likelihood"] = facts["likelihood"] and Likelihood(*facts["likelihood"])
        fields["facts"] = Facts(**facts)
        return cls(**fields)


def load(path: Path) -> list[Labelled]:
    return [Labelled.parse(patch) for _, row in rows(path) for patch in row["patches"]]


def _search(run: Run, first: TestReport) -> Iterator[Attempt | None]:
    """Rules and forks at the likeliest place, going on past any pass."""
    kinds = STRATEGY.proposers[: 1 + (run.rng.random() < FORKED_SHARE)]
    agenda = Agenda(run, kinds)
    agenda.add(first, locate(first)[:1], 1)
    for _ in kinds:
        if proposer := agenda.next():
            patches = (step for step in proposer.propose() if isinstance(step, Patch))
            yield from (run.attempts.test(first, patch, by_model=bool(proposer.needs)) for patch in patches)
            proposer.turns += 10  # The next turn is another's.


def _near_misses(run: Run, first: TestReport, answer: Patch) -> Iterator[Attempt]:
    """The true fix with a slip in it, as a model that nearly has it would write."""
    (fixed,), (_, edit) = answer.sources, answer.edits[0]
    unit, rows = fixed.unit_at(edit.start), range(edit.start, edit.start + len(edit.lines))
    possible = (bug.edit for bug in (bugs(fixed, unit) if unit else ()))
    slips = [slip for slip in possible if slip.start in rows and slip.stop <= rows.stop]
    for slip in run.rng.sample(slips, min(len(slips), NEAR_MISSES_TRIED)):
        patch = Patch.between(first.scope.originals, [fixed.edited(slip)], "near miss")
        if (attempt := run.attempts.test(first, patch)) and attempt.passes:
            yield attempt


def _critic(run: Run, attempt: Attempt) -> float:
    """The log-odds that a model that reads the function, the failure and the diff calls the patch right."""
    report, (source, unit, _) = attempt.report, attempt.patch.places[0]
    code = "\n".join(source.lines[unit.start : unit.stop])[-900:]
    failure = evidence.failure_text(report, report.failing[0])
    edits = " ".join(evidence.describe_edits(attempt.patch))[:400]
    request = f"{code}\n\n{failure[:400]}\n\nA patch makes that test pass. {edits}\nIs it the right fix? Say Yes or No."
    return run.model.replies(Prompt("You review patches.", request), 1, run.rng, run.runner.clock).odds("Yes", "No")[0]


def _passing(run: Run, first: TestReport, situation: Situation) -> list[Attempt]:
    """The answer first, then the most promising of what the search finds, and some near misses."""
    real, code = situation.kind == REAL, Source.decode(situation.task.path, situation.answer.encode())
    answer = Patch.between(first.scope.originals, [code], "maintainers" if real else "answer")
    # Like a capable model's, a maintainer's patch is taken whole, and its likelihood is not asked.
    answer = replace(answer, credit=POLICY.reasoned_credit * real)
    usable = real or (len(answer.places) == 1 and answer.size < POLICY.short_code)
    found = sorted((a for a in _search(run, first) if a and a.passes), key=lambda attempt: attempt.promise)
    own = run.attempts.test(first, answer) or run.attempts.find(first, answer) if usable else None
    near = _near_misses(run, first, answer) if own and situation.kind == WEAK else ()
    return [a for a in dict.fromkeys([own, *found[:2], *islice(near, NEAR_MISSES), *found[2:6]]) if a and a.passes]


def _project(task: Task) -> str:
    if task.project:
        return Path(task.project).name.rpartition("-")[0]
    return "HumanEvalFix" if task.hidden else "exercises" if task.function else "Refactory"


def _labelled(situation: Situation, truth: Truth, model: Chat, python: str, rng: Random) -> Iterator[Labelled]:
    """No patch has a right rival, so a wrong one stands as it would with the true fix out of reach."""
    task, asks = situation.task, rng.random() < CRITIC_SHARE
    with workspace(task) as root, closing(runner_for(root, task.path, task.test, python, SECONDS)) as runner:
        if not (first := runner.report({})).failing:
            return
        run = Repair(runner, model, STRATEGY, rng.randrange(2**32)).start(STRATEGY)
        passing, had_bug = _passing(run, first, situation), situation.kind in (REAL, WEAK)
        faults = {a: truth.fault(a.patch.sources[0].data) if had_bug else "the code was right" for a in passing}
        right = [a for a in passing if not faults[a] and truth.vouches_for(a.patch.sources[0].data)][:RIGHT_KEPT]
        wrong = [attempt for attempt in passing if faults[attempt]][:WRONG_KEPT]
        known = {attempt: run.ranking.examined(attempt) for attempt in [*right, *wrong]}
        for attempt, facts in known.items():
            attempt.facts = facts
        for attempt, facts in known.items():
            lead = run.ranking.lead(attempt, [rival for rival in wrong if not alike(facts.after, known[rival].after)])
            patch, critic = attempt.patch, _critic(run, attempt) if asks else None
            about = task.id, _project(task), situation.kind, patch.origin, patch.size, diff(patch.changes).decode()
            yield Labelled(*about, faults[attempt], run.ranking.score(attempt), critic, replace(facts, lead=lead))


def collect(
    groups: Sequence[Sequence[Task]], model: Chat, python: str, output: Path, say: Callable[[str], object]
) -> None:
    """The groups take turns, so a run that is cut short has some of each. It resumes from `output`."""
    output.touch()
    done = {row["task"] for _, row in rows(output)}
    with ExitStack() as stack:
        truths = Truths(python, stack)
        for task in (task for turn in zip_longest(*groups) for task in turn if task and task.id not in done):
            rng, found = Random(task.id), list[Labelled]()
            # Some old trees' tests cannot run, and some searches outlast their time.
            with suppress(UserError, Stopped), truths.of(task) as truth:
                real = [Situation(REAL, task, task.reference or "")] * bool(task.project and task.test)
                for situation in real or situations(task, truth.with_bug(), rng):
                    found += _labelled(situation, truth, model, python, rng)
            with output.open("a") as file:
                print(json.dumps({"version": VERSION, "task": task.id, "patches": [*map(asdict, found)]}), file=file)
            say(f"{task.id}: {sum(not p.fault for p in found)} right, {sum(bool(p.fault) for p in found)} wrong")
