"""The loop's statuses and rounds, with a real model."""

import threading
from contextlib import closing

import pytest

from reflexi.agent.events import Reflected, Tried
from reflexi.agent.models.local import Local
from reflexi.agent.proposers.proposer import Proposer
from reflexi.agent.proposers.strategies import Strategy, strategy_named
from reflexi.agent.workflows.fix import Repair
from tests.samples import BUGGY, CALC, FIXED, TEST, module

pytestmark = pytest.mark.slow

PRODUCT = '\n\ndef multiply(a, b):\n    """Return the product of a and b."""\n    return a + b\n'
PRODUCT_TEST = "from {} import multiply\n\n\ndef test_multiply():\n    assert multiply(3, 4) == 12\n"


def test_the_account_is_made_of_facts(repo, fix):
    repo.commit(CALC)
    outcome = fix("calc.py")
    assert (outcome.status, outcome.before, outcome.after) == ("fixed", (0, 1), (1, 0))
    assert "`return a - b` became `return a + b`" in outcome.reflection
    assert "`add(2, 3)` returned -1, and now returns 5" in outcome.reflection


def test_a_patch_that_passes_at_once_still_gets_one_reflection(repo, runner_for, model):
    repo.commit(CALC)
    events = Repair(runner_for("calc.py"), model, strategy_named("auto")).events()
    (reflection,) = (event.text for event in events if isinstance(event, Reflected) and event.done)
    assert reflection.startswith("`return a - b`")


def test_a_failure_that_was_not_named_is_listed_only_if_it_remains(repo, fix):
    more = "\n\ndef test_cured():\n    assert add(1, 1) == 2\n\n\ndef test_left():\n    assert add(1, 1) == 9\n"
    repo.commit({**CALC, "test_calc.py": TEST + more})
    outcome = fix("test_calc.py::test_add")
    assert (outcome.status, outcome.others) == ("fixed", {"test_calc.py::test_left": "is not among the tests named"})


def test_that_reflection_can_replace_the_patch(repo, fix, monkeypatch):
    code = 'def add(a, b):\n    """Return the sum of a and b."""\n    return a - b\n'
    repo.commit({"calc.py": code, "test_calc.py": TEST})
    clumsy = 0, ("def add(a, b):", "    return sum(sorted([b, a]))")
    monkeypatch.setattr("reflexi.agent.proposers.slips.undone", lambda *_: [clumsy])
    monkeypatch.setattr(
        "reflexi.agent.proposers.corrections.sentence", lambda *_: ["`return a - b` should be `return b + a`."]
    )
    monkeypatch.setattr("reflexi.agent.code.neighbours.rivals", lambda *_: [])
    outcome = fix("calc.py", policy={"doubts": False})
    assert (outcome.origin, outcome.patch["calc.py"].after.decode()) == ("reflection", code.replace("a - b", "b + a"))


def test_two_bugs_in_two_files(repo, fix):
    repo.commit({**CALC, "product.py": PRODUCT.lstrip(), "test_product.py": PRODUCT_TEST.format("product")})
    outcome = fix()
    assert outcome.status == "fixed"
    assert outcome.patch["calc.py"].after == FIXED.encode()
    assert b"a * b" in outcome.patch["product.py"].after


def test_two_bugs_behind_one_assertion(repo, fix):
    test = "from calc import add\nfrom product import multiply\n\n\ndef test_both():\n"
    test += "    assert [multiply(add(2, 3), 4), multiply(add(5, 2), 3)] == [20, 21]\n"
    repo.commit({"calc.py": BUGGY, "product.py": PRODUCT.lstrip(), "test_both.py": test})
    outcome = fix()
    assert outcome.patch["calc.py"].after == FIXED.encode()
    assert b"a * b" in outcome.patch["product.py"].after


def test_a_slip_in_the_middle_of_a_long_function(repo, fix):
    steps = "".join(f"    fee_{n} = rate * {n + 2}\n" for n in range(150))
    code = f"def total(prices, rate):\n    result = 0\n{steps}    for price in prices:\n        result += price\n"
    code += steps.replace("fee", "tax") + "    return result\n"
    repo.commit(module(code.replace("+=", "-="), "assert total([3, 4], 1) == 7\nassert total([5], 2) == 5"))
    assert fix("shop.py", policy={"doubted_looks": 0}).patch["shop.py"].after.decode() == code


def test_a_new_proposer_needs_only_its_patches(repo, runner_for, model):
    class Plus(Proposer):
        def propose(self):
            focus = self.site.focus
            yield focus.patch([line.replace("a - b", "b + a") for line in focus.lines], "plus")

    repo.commit(CALC)
    *_, outcome = Repair(runner_for("calc.py"), model, Strategy([Plus])).events()
    assert (outcome.status, outcome.origin) == ("fixed", "plus")


def test_what_was_mended_is_delivered_with_what_remains(repo, fix):
    impossible = "\n\ndef test_impossible():\n    assert add(1, 1) is NotImplemented is None\n"
    repo.commit({"calc.py": BUGGY, "test_calc.py": TEST + impossible})
    outcome = fix("calc.py", limit=9)
    assert (outcome.status, outcome.remaining) == ("partial", ["test_calc.py::test_impossible"])
    assert outcome.patch["calc.py"].after == FIXED.encode()


def test_nothing_found_says_what_was_tried(repo, fix):
    repo.commit({"calc.py": BUGGY, "test_calc.py": TEST.replace("== 5", "is NotImplemented is None")})
    outcome = fix("calc.py", limit=6)
    assert (outcome.status, outcome.patch, outcome.suspects[0]) == ("not_fixed", {}, "calc.py:3 (add)")
    assert f"{outcome.tried} candidates" in outcome.notes[0]


def test_clean_says_whether_any_test_reached_the_code(repo, fix):
    repo.commit({**CALC, "calc.py": FIXED, "other.py": BUGGY})
    tested, untested = fix("calc.py"), fix("other.py")
    assert tested.status == untested.status == "clean"
    assert "1 passing check" in tested.notes[0]
    assert "No test" in untested.notes[0]


def test_rewrites_alone(repo, fix):
    repo.commit(CALC)
    outcome = fix("calc.py", strategy="rewrite")
    assert (outcome.status, outcome.origin) == ("fixed", "rewrite")


def test_an_instruction_is_only_suggested_and_keeps_the_tests_passing(repo, fix):
    repo.commit({**CALC, "calc.py": FIXED + '\n\ndef greeting():\n    return "hello"\n'})
    outcome = fix("calc.py", wish='make greeting return "goodbye"')
    assert (outcome.status, outcome.after) == ("suggested", (1, 0))
    assert outcome.patch["calc.py"].after.startswith(FIXED.encode())
    assert b"goodbye" in outcome.patch["calc.py"].after


def test_single_edits_are_tested_before_the_weights_have_loaded(repo, runner_for, gguf, monkeypatch):
    repo.commit(CALC)
    passed, load = threading.Event(), Local._load
    monkeypatch.setattr(Local, "_load", lambda *args: passed.wait(30) and load(*args))
    with closing(Local("held back", gguf)) as model:
        for event in Repair(runner_for("calc.py"), model, strategy_named("auto")).events():
            if isinstance(event, Tried) and event.verdict == "passes":
                passed.set()
    assert (event.status, event.origin) == ("fixed", "edit")
    assert event.tokens
