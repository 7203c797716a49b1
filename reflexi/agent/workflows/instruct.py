"""What the loop needs for an instruction where no test fails: a place to start, and its own strategy."""

import math
import re
from collections import Counter
from collections.abc import Callable, Generator, Iterator, Mapping
from dataclasses import replace

from reflexi.agent.code.lines import words
from reflexi.agent.code.patch import sources_of
from reflexi.agent.code.source import Source
from reflexi.agent.code.syntax import Unit
from reflexi.agent.events import Event, Outcome
from reflexi.agent.policy import POLICY
from reflexi.agent.proposers.instruction import Instruction
from reflexi.agent.proposers.reasoning import Reasoning
from reflexi.agent.proposers.strategies import Strategy
from reflexi.agent.testing.locate import Suspect
from reflexi.agent.testing.report import TestReport
from reflexi.agent.testing.runner import TestRunner
from reflexi.agent.testing.steering import steering

Search = Callable[[TestReport, Outcome], Iterator[Event]]
"""From a report, it fills an outcome in."""
FILES, ONE_STEP = 200, 18  # The second is in words.
MANY_STEPS = "A small model seldom gets every step of a long instruction right. Give one at a time, or use --server."
# Every harmless patch passes, so shrinking one would undo it, and none can be told from another by its tests.
BLIND = dict.fromkeys(["tidying_effort", "size_cost", "alike_size_cost", "stranded_cost", "support_weight", "close"], 0)
STRATEGY = Strategy([Reasoning, Instruction], replace(POLICY, suspects=1, windows=1, doubts=False, **BLIND))  # type: ignore[arg-type]


def _stems(text: str) -> set[str]:
    return {word.lower()[:5] for word in re.findall(r"[A-Za-z][a-z]{2,}", text)}


def shared_words(source: Source, unit: Unit, wish: str) -> int:
    return len(_stems("\n".join([source.path, *source.lines[unit.start : unit.stop]])) & _stems(wish))


def steps(report: TestReport, wish: str) -> list[str]:
    """An instruction for several functions, as one for each: "in mean and median", or a clause for each."""
    sources = filter(None, map(report.source, report.scope.sources[:FILES]))
    known = {name for source in sources for unit in source.units for name in unit.names[-1:]} & words([wish])
    name = rf"`?\b(?:{'|'.join(known)})\b(?:\(\))?`?"
    listed = known and re.search(rf"(?:both )?{name}(?:, {name})*,? and {name}(?= *$|[,.;]| [a-z]+ )", wish)
    if listed and not re.search(r"\b(call|use|using|with|of|from|between|like)s? $", wish[: listed.start()]):
        return [wish.replace(listed[0], one) for one in re.findall(name, listed[0])]
    clauses = [clause for clause in re.split(r"[.;] +|,? and (?=make|have|let|in|also)", wish) if clause]
    heads = [re.findall(name, clause)[:1] if known and not steering(clause).spared else [] for clause in clauses]
    return clauses if all(heads) and len({head[0] for head in heads}) == len(heads) else [wish]


def checked(outcome: Outcome, wish: str) -> Outcome:
    """No test checks an instruction, and a small model gets one step of it right far more often than several."""
    if outcome.status == "suggested" and outcome.origin != "reasoning" and len(wish.split()) > ONE_STEP:
        return replace(outcome, status="doubtful", doubts=[MANY_STEPS])
    return outcome


def in_steps(runner: TestRunner, report: TestReport, steps: Mapping[str, Search]) -> Generator[Event, None, Outcome]:
    """A small model edits one function at a time. Each step gets its share of the time that is left."""
    done, missed, doubts = Outcome("not_fixed"), list[str](), list[str]()
    for number, (step, search) in enumerate(steps.items()):
        outcome = Outcome("not_fixed")
        with runner.clock.granting(runner.clock.left / (len(steps) - number)):
            report = runner.report(sources_of(done.patch), report) if done.patch else report
            yield from search(report, outcome)
        doubts += checked(outcome, step).doubts
        done = outcome if outcome.patch or not done.patch else done
        missed += [f"No patch was found for: {step}"] * (not outcome.patch)
    status = "partial" if missed and done.patch else "doubtful" if doubts else done.status
    return replace(done, status=status, doubts=doubts[:1], alternatives=[], notes=[*missed, *done.notes])


def places(report: TestReport, wish: str) -> list[Suspect]:
    """The function that the instruction names, else the one that shares its rarest words."""
    sources = filter(None, map(report.source, dict.fromkeys([*report.changed, *report.scope.sources[:FILES]])))
    units = [
        (s, u) for s in sources for u in s.units if not u.is_test and any(map(str.strip, s.lines[u.start : u.stop]))
    ]
    told = steering(wish)
    units = [pair for pair in units if told.chooses(*pair)] or [pair for pair in units if not told.spares(*pair)]
    stems = [_stems("\n".join(source.lines[unit.start : unit.stop])) for source, unit in units]
    spread, wanted, named = Counter(stem for found in stems for stem in found), _stems(wish), words([wish])

    def edited_already(source: Source, unit: Unit) -> bool:
        old = report.scope.originals[source.path]
        text = source.lines[unit.start : unit.stop]
        return source is not old and all(old.lines[u.start : u.stop] != text for u in old.units)

    def score(index: int) -> float:
        source, unit = units[index]
        shared = sum(math.log(1 + len(units) / spread[stem]) for stem in stems[index] & wanted)
        title = 20 * bool(named & set(unit.names[-1:])) + 3 * len(_stems(unit.title) & wanted)
        return shared + title + 10 * edited_already(source, unit) + bool(unit.names)

    best = (units[index] for index in sorted(range(len(units)), key=score, reverse=True)[:1])
    return [
        Suspect(s, u, {n: 1.0 + len(_stems(s.lines[n]) & wanted) for n in range(u.start, u.stop)}, 1) for s, u in best
    ]
