"""Collects patches that pass their tests, each with its label and all that doubt could know of it."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import asdict, dataclass, replace
from itertools import zip_longest
from pathlib import Path
from random import Random
from typing import Any

from reflexi.agent.clock import Stopped
from reflexi.agent.code.patch import Patch, diff
from reflexi.agent.code.source import Source
from reflexi.agent.errors import UserError
from reflexi.agent.models.chat import Chat, Prompt
from reflexi.agent.policy import POLICY
from reflexi.agent.proposers.agenda import Agenda
from reflexi.agent.proposers.corrections import Forks
from reflexi.agent.proposers.proposer import Run
from reflexi.agent.proposers.rules import Slips
from reflexi.agent.proposers.strategies import Strategy
from reflexi.agent.ranking.attempts import Attempt
from reflexi.agent.ranking.signals import Facts
from reflexi.agent.testing import evidence
from reflexi.agent.testing.behaviour import Observation
from reflexi.agent.testing.locate import locate
from reflexi.agent.testing.report import TestReport
from reflexi.agent.workflows.fix import Repair
from reflexi.train.data.tasks import Task, rows
from reflexi.train.data.workspace import runner_for, workspace
from reflexi.train.doubt.situations import REAL, WEAK, Situation, situations
from reflexi.train.doubt.truth import Truth, Truths

VERSION = 1
SECONDS, RIGHT_KEPT, WRONG_KEPT = 60, 2, 3
FORKED_SHARE, CRITIC_SHARE = 0.25, 0.12  # Of the situations. Each costs as much as all the rest.
# The critic is asked apart, and rivals that only shrinking would find are not worth their time here.
STRATEGY = Strategy(
    [Slips, Forks], replace(POLICY, close=0, finalists=4, fork_batches=4, rules_effort=120, tidying_effort=30)
)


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


def _critic(run: Run, attempt: Attempt) -> float:
    """The log-odds that a model that reads the function, the failure and the diff calls the patch right."""
    report, (source, unit, _) = attempt.report, attempt.patch.places[0]
    code, failure = (
        "\n".join(source.lines[unit.start : unit.stop])[-900:],
        evidence.failure_text(report, report.failing[0]),
    )
    edits = " ".join(evidence.describe_edits(attempt.patch))[:400]
    request = f"{code}\n\n{failure[:400]}\n\nA patch makes that test pass. {edits}\nIs it the right fix? Say Yes or No."
    return run.model.replies(Prompt("You review patches.", request), 1, run.rng, run.runner.clock).odds("Yes", "No")[0]


def _passing(run: Run, first: TestReport, situation: Situation) -> list[Attempt]:
    code = Source.decode(situation.task.path, situation.answer.encode())
    answer = Patch.between(first.scope.originals, [code], "maintainers" if situation.kind == REAL else "answer")
    # Like a capable model's, a maintainer's patch is taken whole, and its likelihood is not asked.
    answer = replace(answer, credit=POLICY.reasoned_credit * (situation.kind == REAL))
    found = [*_search(run, first)]
    small = situation.kind == REAL or (len(answer.places) == 1 and answer.size < POLICY.short_code)
    found.append(run.attempts.test(first, answer) or run.attempts.find(first, answer) if small else None)
    if passing := list(dict.fromkeys(attempt for attempt in found if attempt and attempt.passes)):
        run.ranking.rank(passing)
    return [attempt for attempt in run.ranking.passing if attempt.facts]


def _labelled(situation: Situation, truth: Truth, model: Chat, python: str, rng: Random) -> Iterator[Labelled]:
    """The best right and wrong patches. None has a right rival, as when the true fix is out of reach."""
    task, asks = situation.task, rng.random() < CRITIC_SHARE
    project = (
        Path(task.project).name.rpartition("-")[0] if task.project else "HumanEvalFix" if task.hidden else "Refactory"
    )
    with workspace(task) as root, closing(runner_for(root, task.path, task.test, python, SECONDS)) as runner:
        if not (first := runner.report({})).failing:
            return
        run = Repair(runner, model, STRATEGY, rng.randrange(2**32)).start(STRATEGY)
        passing = sorted(_passing(run, first, situation), key=run.ranking.score, reverse=True)
        had_bug = situation.kind in (REAL, WEAK)
        faults = {a: truth.fault(a.patch.sources[0].data) if had_bug else "the code was right" for a in passing}
        wrong = [attempt for attempt in passing if faults[attempt]]
        for attempt in [*[a for a in passing if a not in wrong][:RIGHT_KEPT], *wrong[:WRONG_KEPT]]:
            assert attempt.facts
            patch, facts = attempt.patch, replace(attempt.facts, lead=run.ranking.lead(attempt, wrong))
            text, critic = diff(patch.changes).decode(), _critic(run, attempt) if asks else None
            about = task.id, project, situation.kind, patch.origin, patch.size, text
            yield Labelled(*about, faults[attempt], run.ranking.score(attempt), critic, facts)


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
