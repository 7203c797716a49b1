"""A bug that the user describes, and that no test shows. Any harmless edit would pass, so each needs a witness."""

import re
from collections.abc import Collection, Generator, Iterator
from contextlib import closing, suppress
from dataclasses import replace

from reflexi.agent.clock import Stopped
from reflexi.agent.code.patch import Patch, fingerprint, sources_of
from reflexi.agent.events import Event, Outcome, Working
from reflexi.agent.probing.prober import Prober
from reflexi.agent.probing.variants import mentioned
from reflexi.agent.probing.witness import Witness, witnesses
from reflexi.agent.proposers.boundaries import at_boundaries, compared_values, comparisons_in
from reflexi.agent.ranking.conclusion import conclude, confirmed_alone
from reflexi.agent.testing.judge import Judge
from reflexi.agent.testing.report import TestReport
from reflexi.agent.workflows import instruct

# It says what happens as well as what should, where an instruction says only what to do.
HAPPENS = re.compile(
    r"(?i)\b(but|yet|(al)?though)\b|\b(is|are|was|gets?|has|returns|gives|shows|also)\b.*(\bwhich\b|[;.] )"
)
SHOULD = re.compile(r"(?i)\b(should|must|ought|expected|supposed)")
ORDER = re.compile(
    r"(?i)(add|make|return|raise|use|change|remove|rename|handle|let|skip|accept|allow|if|when|for|in)\b"
)
EXACT = re.compile(r"(?i)\b(exactly|precisely|equals?|just|right (at|on)|on the (dot|limit|boundary))\b")
NO_WITNESS = "No edit was found that changes the result for such an input. A test of it would help."


def is_complaint(wish: str) -> bool:
    should = SHOULD.search(wish := wish[:1000])
    says_both = should and HAPPENS.search(wish[: should.start()])
    return bool(says_both or re.search(r"(?i)\b(wrongly|incorrectly|by mistake)\b", wish)) and not ORDER.match(wish)


def _shown(outcome: Outcome, witness: Witness) -> Outcome:
    test = witness.probe.test("as_reported", f"assert {{}} == {witness.value}") if witness.value else ""
    return replace(outcome, effect=str(witness), regression_test=test * ("<" not in (witness.value or "")))


def _by_boundary(
    judge: Judge, prober: Prober, first: TestReport, wish: str, rejected: Collection[bytes]
) -> Outcome | None:
    """Of several comparisons with that value, the one whose code shares most words with the complaint."""
    hints, patches = mentioned(wish), list(at_boundaries(first, wish)) if EXACT.search(wish) else []
    if EXACT.search(wish) and not patches:  # No constant has the value, so it must be one function's only comparison.
        within = [patch for suspect in instruct.places(first, wish) for patch in comparisons_in(suspect)]
        patches = within * (len(within) == 1)
    patches = [patch for patch in patches if fingerprint(patch.changes) not in rejected]
    for patch in sorted(patches, key=lambda p: -instruct.shared_words(p.places[0].source, p.places[0].unit, wish)):
        witness = next(iter(witnesses(prober, first, patch, [*hints, *compared_values(patch)])), None)
        if witness and (best := confirmed_alone(judge, first, patch)):
            return _shown(conclude(Outcome("not_fixed"), first, [best], judge.clock), witness)
    return None


def answered(
    judge: Judge, first: TestReport, wish: str, search: Iterator[Event], outcome: Outcome, rejected: Collection[bytes]
) -> Generator[Event, None, Outcome]:
    """`search` fills `outcome` in, as it would for an instruction. What a small model writes blindly is not taken."""
    hints = mentioned(wish)
    with closing(Prober(judge.runner, first)) as prober, suppress(Stopped):
        yield Working("Looking for an input that shows it")
        if found := _by_boundary(judge, prober, first, wish, rejected):
            return found
        yield from search
        patch = Patch.between(first.scope.originals, sources_of(outcome.patch).values())
        seen = witnesses(prober, first, patch, hints) if patch else []
        for witness in (witness for witness in seen[:1] if witness.mentioned or not hints):
            if outcome.origin == "reasoning" or any(witness.after == f"returns {hint!r}" for hint in hints):
                return _shown(replace(outcome, alternatives=[]), witness)
    notes = [NO_WITNESS]
    return Outcome(
        "not_fixed",
        before=first.counts,
        suspects=outcome.suspects,
        notes=notes,
        tried=outcome.tried,
        command=first.command,
    )
