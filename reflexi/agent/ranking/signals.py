"""The signs that a patch only satisfies the tests. Each is a number that grows with the doubt, and a reason."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

from reflexi.agent.code.ingredients import Ingredients
from reflexi.agent.code.syntax import language_of
from reflexi.agent.models.reading import Likelihood
from reflexi.agent.testing.behaviour import Behaviour, Observation, Pair, pairs

NATS_A_LEXEME, USUAL_SURPRISE, USUAL_CALLS = 1.5, 3, 2


@dataclass(frozen=True)
class Facts:
    """All that is known of a passing patch, as plain data, so that it can be stored and weighed again."""

    places: Sequence[tuple[str, Sequence[str], Sequence[str]]]
    """Each edited function's path, and its lines before and after."""
    before: Behaviour
    after: Behaviour
    likelihood: Likelihood | None = None
    searched: bool = False
    """Whether it is one of many edits that were tried, and not written from the evidence."""
    lead: float | None = None
    """Its score, less that of the best passing patch that behaves otherwise."""
    stranded: int = 0
    """Lines that ran before, or were added, and that no test reaches now."""
    by_chance: bool = False
    """Whether a test that it mends sometimes passes without it."""
    mended: int = 1
    agreeing: int = 0
    """The passing tests that ran the lines that it changes."""
    crashed: bool = False
    """Whether the failure was more than a false assertion."""

    @cached_property
    def _code(self) -> list[tuple[Ingredients, Ingredients]]:
        sides = ((language_of(path), old, new) for path, old, new in self.places)
        return [(Ingredients(language, old), Ingredients(language, new)) for language, old, new in sides]

    def count(self, kind: str) -> tuple[Counter[str], Counter[str]]:
        """One kind of ingredient, before and after."""
        old, new = (sum((getattr(pair[side], kind) for pair in self._code), Counter[str]()) for side in (0, 1))
        return old, new

    @cached_property
    def growth(self) -> int:
        """In lexemes."""
        return sum(new.lexemes - old.lexemes for old, new in self._code)

    @cached_property
    def pairs(self) -> list[Pair]:
        return [pair for pair in pairs(self.before, self.after) if pair.old.holds is None]

    @property
    def mends_example(self) -> bool:
        """With no answer from the old code, it hung before it got to the example."""
        return any(
            seen.holds and not self.before.get(key, seen._replace(holds=False)).holds
            for key, seen in self.after.items()
        )

    @cached_property
    def elsewhere(self) -> list[Pair]:
        """On inputs that have nothing to do with the failure."""
        return [pair for pair in self.pairs if not pair.old.failing]


class Sign(NamedTuple):
    strength: float
    reason: str
    example: Pair | Observation | None = None


def _share(among: Sequence[Pair], shows: Callable[[Pair], object], reason: str) -> Sign:
    """The first few cases say the most."""
    found = list(filter(shows, among))
    return Sign(math.sqrt(len(found) / max(4, len(among))), reason, next(iter(found), None))


def _named(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in list(names)[:3])


def _dropped(facts: Facts, kind: str, reason: str) -> Sign:
    old, new = facts.count(kind)
    return Sign(min(2, max(0, old.total() - new.total())), reason.format(_named(old - new)))


def unlikely(facts: Facts) -> Sign:
    """Longer code is less likely, right or not, so its growth is allowed for."""
    gain = (facts.likelihood.gain if facts.likelihood else 0) + NATS_A_LEXEME * facts.growth
    return Sign(math.asinh(-gain / 3), "The model finds it no likelier than the old code." * (gain < 3))


def odd(facts: Facts) -> Sign:
    """Half a fix is far likelier than the bug too, but something in it still stands out."""
    surprise = facts.likelihood.surprise if facts.likelihood else 0
    return Sign(math.log((1 + surprise) / (1 + USUAL_SURPRISE)), "The model would not have written this.")


def rivalled(facts: Facts) -> Sign:
    strength = 0 if facts.lead is None else (1 - math.tanh(facts.lead / 8)) / 2
    return Sign(strength, "Another patch passes too, and behaves differently: the tests do not choose between them.")


def unread(facts: Facts) -> Sign:
    return Sign(facts.searched, "It is one of many edits that were tried, and no model vouches for it.")


def spreads(facts: Facts) -> Sign:
    reason = "It changes results that have nothing to do with the failure."
    return _share(facts.elsewhere, lambda pair: pair.differs and pair.old.kind == "returns", reason)


def new_errors(facts: Facts) -> Sign:
    def worse(pair: Pair) -> bool:
        refuses_alike = pair.old.failing and pair.new.value in asked_for
        return pair.old.kind == "returns" and pair.new.kind in ("raises", "is slow") and not refuses_alike

    asked_for = {new.value for old, new in facts.pairs if old.failing and not old.varied and new.kind == "raises"}
    return _share(facts.pairs, worse, "Calls that worked now fail, or cost far more.")


def lost_errors(facts: Facts) -> Sign:
    mended = {old.value for old, _ in facts.pairs if old.failing and not old.varied}
    reason = "It lets through input that was refused."
    return _share(
        facts.pairs, lambda p: (p.old.kind, p.new.kind) == ("raises", "returns") and p.old.value not in mended, reason
    )


def lost_effect(facts: Facts) -> Sign:
    def lost(pair: Pair) -> bool:
        return bool(pair.old.change or pair.old.kind == "acts") and pair.new.kind == "returns" and not pair.new.change

    return _share(facts.pairs, lost, "An effect that the code had is gone.")


def ignores_input(facts: Facts) -> Sign:
    returning = [pair for pair in facts.pairs if pair.old.kind == pair.new.kind == "returns"]
    old, new = (len({pair[side].outcome for pair in returning}) for side in (0, 1))
    example = next((pair for pair in returning if pair.differs and pair.old.varied), None)
    return Sign(max(0, 1 - new / old) if old else 0, "Its result depends less on its input than before.", example)


def contradicts_docs(facts: Facts) -> Sign:
    """An example that it mends is a witness that the search never saw, and so speaks for it."""
    wrong = [seen for seen in facts.after.values() if seen.holds is False and seen.kind == "returns"]
    broken = [pair for pair in pairs(facts.before, facts.after) if pair.old.holds and not pair.new.holds]
    reason = f"It {'breaks' if broken else 'does not satisfy'} an example in the docstring."
    return Sign(
        bool(broken) + bool(wrong) or -facts.mends_example, reason, broken[0] if broken else next(iter(wrong), None)
    )


def thin(facts: Facts) -> Sign:
    calls = sum(not seen.varied and seen.holds is None for seen in facts.after.values())
    return Sign(math.log(USUAL_CALLS / min(max(1, calls), 4 * USUAL_CALLS)) / 2, "The tests try it on few inputs.")


def strands(facts: Facts) -> Sign:
    return Sign(math.log1p(min(facts.stranded, 6)), "It leaves lines that the tests no longer reach.")


def drops_check(facts: Facts) -> Sign:
    return _dropped(facts, "checks", "It removes a check.")


def drops_call(facts: Facts) -> Sign:
    return _dropped(facts, "calls", "It removes the call to {}.")


def drops_variable(facts: Facts) -> Sign:
    old, new = facts.count("variables")
    return Sign(bool(old - new) and not new - old, f"It does without a use of {_named(old - new)}.")


def orphans(facts: Facts) -> Sign:
    """A variable that is named once is set and never read. A true fix often puts one to use."""
    old, new = facts.count("variables")
    idle = [name for name in new if new[name] == 1 < old[name]]
    return Sign(bool(idle) - any(old[name] == 1 < new[name] for name in old), f"It leaves {_named(idle)} unused.")


def hard_codes(facts: Facts) -> Sign:
    (old, new), (was, now) = facts.count("literals"), facts.count("names")
    return Sign(new.total() > old.total() and now.total() < was.total(), "It puts a constant for a computed value.")


class Signal(NamedTuple):
    measure: Callable[[Facts], Sign]
    needs: Literal["", "model", "no model", "tracing"] = ""


SIGNALS = {
    signal.measure.__name__: signal
    for signal in [
        Signal(unread, "no model"),
        *(Signal(measure, "model") for measure in (unlikely, odd, rivalled)),
        *(Signal(m, "tracing") for m in (spreads, new_errors, lost_errors, lost_effect)),
        *(Signal(m, "tracing") for m in (ignores_input, contradicts_docs, thin, strands)),
        *map(Signal, (drops_check, drops_call, drops_variable, orphans, hard_codes)),
    ]
}
