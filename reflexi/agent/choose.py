"""Chooses among passing candidates. The first to pass is often ugly, and sometimes wrong."""

import ast
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from difflib import SequenceMatcher
from random import Random
from typing import Any

from reflexi.agent.checks.judge import Judge
from reflexi.agent.checks.results import Call
from reflexi.agent.code.lines import LEXEME, WORD, indent, shared_prefix, statement_end
from reflexi.agent.code.names import ASSIGNMENT
from reflexi.agent.code.source import Edit
from reflexi.agent.code.spacing import SPACED_LEXEME
from reflexi.agent.model.trajectory import FENCE
from reflexi.agent.search.lead import Candidate, Lead

FINALISTS = 6
SHRINK_TRIALS = 12
TOKENS_PAST_EDIT = 12
INPUTS = 60


@dataclass
class Finalist:
    candidate: Candidate
    stranded: int = 0
    """Lines that ran before, or were added, and that no test reaches now: a sign of a fix that dodges the bug."""
    score: float = 0.0
    calls: Sequence[Call] = ()
    answers: Sequence[str] = ()


def size(candidate: Candidate) -> int:
    """Lexemes added or removed, and a little more for each whole line."""
    total = 0
    for edit in candidate.edits:
        old = candidate.focus.source.lines[edit.start : edit.stop]
        was, now = (LEXEME.findall("\n".join(side)) for side in (old, edit.lines))
        kept = sum(block.size for block in SequenceMatcher(None, was, now, autojunk=False).get_matching_blocks())
        total += max(1, len(was) + len(now) - 2 * kept) + 2 * abs(len(edit.lines) - len(old))
    return total


def _smaller(candidate: Candidate) -> Iterator[tuple[Edit, ...]]:
    """The candidate less one of its parts, or less a variable that it left unused."""
    source, unit, edits = candidate.focus.source, candidate.focus.unit, candidate.edits
    for index, edit in enumerate(edits):
        before, after = edits[:index], edits[index + 1 :]
        yield before + after
        old = source.lines[edit.start : edit.stop]
        for row in range(len(edit.lines)) if len(edit.lines) > max(1, len(old)) else ():
            lines = edit.lines[:row] + edit.lines[statement_end(edit.lines, row) :]
            yield (*before, replace(edit, lines=lines), *after)
            if block := edit.lines[row + 1 : statement_end(edit.lines, row)]:
                freed = tuple(indent(edit.lines[row]) + line.removeprefix(indent(block[0])) for line in block)
                yield (*before, replace(edit, lines=lines[:row] + freed + lines[row:]), *after)
        if len(old) == len(edit.lines) == 1:
            was, now = ([match[0] for match in SPACED_LEXEME.finditer(line)] for line in (old[0], edit.lines[0]))
            steps = [s for s in SequenceMatcher(None, was, now, autojunk=False).get_opcodes() if s[0] != "equal"]
            for _, a, b, c, d in steps if len(steps) > 1 else ():
                yield (*before, replace(edit, lines=("".join(now[:c] + was[a:b] + now[d:]),)), *after)
    new = source.edited(*edits).lines
    counts_before = Counter(WORD.findall("\n".join(source.lines[unit.start : unit.stop])))
    counts = Counter(WORD.findall("\n".join(new[unit.start : unit.stop + len(new) - len(source.lines)])))
    for row in range(unit.body, unit.stop) if unit.names else ():
        match = ASSIGNMENT.match(source.lines[row])
        orphan = match and counts[match[1]] == 1 < counts_before[match[1]] and "(" not in source.lines[row]
        untouched = not any(edit.start <= row < edit.stop for edit in edits)
        if orphan and untouched and source.language.comment not in source.lines[row]:
            yield tuple(sorted([*edits, Edit(row, row + 1, ())], key=lambda edit: (edit.start, edit.stop)))


def shrink(judge: Judge, lead: Lead, candidate: Candidate) -> Candidate:
    tried: set[tuple[Edit, ...]] = set()
    while len(tried) < SHRINK_TRIALS and judge.clock.left > 2:
        edits = next((e for e in _smaller(candidate) if e not in tried and lead.vetter.acceptable(e)), None)
        if edits is None:
            break
        tried.add(edits)
        smaller = replace(candidate, edits=edits)
        if judge.trial(lead.survey, smaller.change).kind == "passes":
            candidate = smaller
    return candidate


def naturalness(lead: Lead, candidate: Candidate) -> float:
    """How much likelier the model finds the result than the old code, with neither in view before it."""
    engine, trajectory = lead.engine, lead.trajectory
    if not all(lead.focus.window.start <= edit.start <= lead.focus.window.stop for edit in candidate.edits):
        return 0.0
    old, new = trajectory.code, engine.tokenize(lead.focus.shown_after(candidate.edits) + FENCE)
    head = shared_prefix(old, new)
    tail = shared_prefix(old[head:][::-1], new[head:][::-1])
    # Far from the edit, the two are equally likely.
    cut = max(min(tail, 1), tail - TOKENS_PAST_EDIT)
    reading = engine.read(trajectory.opening + new[: len(new) - cut], len(new) - cut - head)
    return sum(step.logprob for step in reading) - sum(s.logprob for s in lead.first_reading[head : len(old) - cut])


def _mutate(value: Any, others: list[Any], rng: Random) -> Any:
    """A value like `value`: near it, or mixed with others that the tests gave the same parameter."""
    other = rng.choice([o for o in others if type(o) is type(value)] or [value])
    if isinstance(value, bool) or value is None or isinstance(value, dict | set | bytes):
        return other
    if isinstance(value, int | float):
        near = rng.choice([value, other]) + rng.choice([-2, -1, 1, 2, 3, 5, 7])
        return near if near >= min(o for o in [value, *others] if isinstance(o, int | float)) else value + 1
    items = list(value)
    pool = [item for sequence in [value, *others] if type(sequence) is type(value) for item in sequence]
    for _ in range(rng.randint(1, 3)) if pool else ():
        at, item = rng.randint(0, len(items)), rng.choice(pool)
        fresh = item if isinstance(value, str) or rng.random() < 0.5 else _mutate(item, pool, rng)
        items[at : at + rng.randint(0, 1)] = [fresh] * (rng.random() < 0.8)
    return "".join(items) if isinstance(value, str) else type(value)(items)


def _inputs(calls: Sequence[Call], rng: Random) -> list[list[str]]:
    seeds = []
    for call in calls:
        try:
            seeds.append([ast.literal_eval(argument) for argument in call.arguments])
        except (ValueError, SyntaxError):  # Such as inf, which has no literal.
            continue
    columns = [list(column) for column in zip(*seeds, strict=True)]
    return [
        [repr(_mutate(v, column, rng) if rng.random() < 0.8 else v) for v, column in zip(seed, columns, strict=True)]
        for seed in (rng.choices(seeds, k=INPUTS) if seeds else [])
    ]


def observe(judge: Judge, lead: Lead, candidate: Candidate) -> Finalist:
    """Trace a passing candidate under the tests that reach it."""
    finalist = Finalist(candidate)
    survey, change, source, unit = lead.survey, finalist.candidate.change, lead.focus.source, lead.focus.unit
    span = range(unit.start, unit.stop)
    before = [
        r
        for r in survey.results.values()
        if r.id in survey.collected.tests and r.lines and r.reaches(source.path, span)
    ]
    before = sorted((r for r in before if r.id not in survey.others), key=lambda result: result.passed)[:12]
    after = judge.bench.run(survey, change, judge.plan(survey, before), detail=True) if change.unit else []
    if after and all(result.passed for result in after):
        finalist.calls = [call for result in after for call in result.calls]
        new = change.sources[0].lines
        ran = {
            source.lines[line].strip()
            for result in before
            for line in result.lines.get(source.path, ())
            if line in span
        }
        ran |= {line.strip() for edit in finalist.candidate.edits for line in edit.lines if not line.endswith(":")}
        runs = {new[line].strip() for result in after for line in result.lines.get(source.path, ()) if line < len(new)}
        present = new[unit.start : unit.stop + len(new) - len(source.lines)]
        finalist.stranded = len((ran - runs) & {line.strip() for line in present})
    return finalist


def _vote(judge: Judge, lead: Lead, finalists: list[Finalist], rng: Random) -> None:
    """Where finalists differ on generated inputs, side with the majority, and against crashes and hangs."""
    calls = [call for call in finalists[0].calls if call.path == lead.focus.source.path]
    if not calls:
        return
    name = Counter(call.name for call in calls).most_common(1)[0][0]
    inputs = _inputs([call for call in calls if call.name == name], rng)
    for finalist in finalists:
        finalist.answers = judge.bench.probe(lead.survey, finalist.candidate.change, name, inputs)
    voters = [finalist for finalist in finalists if finalist.answers]
    disputed = [answers for answers in zip(*(voter.answers for voter in voters), strict=True) if len(set(answers)) > 1]
    for index, voter in enumerate(voters if disputed else ()):
        support = sum(answers.count(answers[index]) * (answers[index] not in "!~") for answers in disputed)
        voter.score += 5 * support / len(disputed) / len(voters)


def choose(judge: Judge, lead: Lead, passing: Sequence[Candidate], rng: Random) -> list[Finalist]:
    """The best first. Those after it each behave differently, as far as that could be seen."""
    short_list = sorted(passing, key=lambda candidate: candidate.cost + 0.2 * size(candidate))[:FINALISTS]
    shrunk = {smaller.edits: smaller for smaller in (shrink(judge, lead, candidate) for candidate in short_list)}
    # From the bottom up, so that each reading finds the start of the one before it in the cache.
    ordered = sorted(shrunk.values(), key=lambda candidate: -candidate.edits[0].start)
    finalists = [observe(judge, lead, candidate) for candidate in ordered]
    if len(finalists) > 1:
        for finalist in finalists:
            likelihood = naturalness(lead, finalist.candidate)
            finalist.score = (likelihood - size(finalist.candidate)) / 2 - 2 * min(finalist.stranded, 5)
        _vote(judge, lead, finalists, rng)
    distinct: dict[object, Finalist] = {}
    for finalist in sorted(finalists, key=lambda finalist: -finalist.score):
        distinct.setdefault(tuple(finalist.answers) or finalist.candidate.edits, finalist)
    return list(distinct.values())
