"""`fix` where no test fails."""

import pytest

from tests.samples import BUGGY, FIXED, TEST

pytestmark = pytest.mark.slow

EXAMPLE = "b.\n\n    add(2, 3) -> 5\n    add(0.5, 0.125) -> 0.62\n    "


def documented(code, example=EXAMPLE):
    return code.replace("b.", example)


def test_a_violated_example_gives_a_suggestion_with_its_input(repo, fix):
    repo.commit({"pkg/__init__.py": "", "pkg/calc.py": "from . import __name__ as _\n\n\n" + documented(BUGGY)})
    before, outcome = repo.snapshot(), fix("pkg/calc.py")
    assert outcome.status == "suggested"
    assert outcome.patch["pkg/calc.py"].after.endswith(b"return a + b\n")
    assert "`add(2, 3)` returns -1. With the patch it returns 5" in outcome.effect
    assert outcome.regression_test == "def test_add():\n    assert add(2, 3) == 5\n"
    assert repo.snapshot() == before


def test_a_stale_example_neither_beats_nor_vetoes_the_tests(repo, fix):
    stale = "b, so add(2, 3) == 6."
    repo.commit({"calc.py": documented(FIXED, stale), "test_calc.py": TEST})
    outcome = fix("calc.py", policy={"mending_seconds": 3})
    assert (outcome.status, outcome.patch) == ("clean", {})
    assert "may be stale" in outcome.notes[1]
    repo.commit({"calc.py": documented(BUGGY, stale)})
    assert fix("calc.py").patch["calc.py"].after == documented(FIXED, stale).encode()


def test_a_crash_on_a_callers_input_is_evidence(repo, fix):
    code = 'def last(items):\n    """Return the last item."""\n    return items[len(items)]\n'
    repo.commit({"tools.py": code, "main.py": "from tools import last\n\nprint(last([4, 5]))\n"})
    outcome = fix("tools.py")
    assert (outcome.status, outcome.regression_test) == (
        "suggested",
        "def test_last():\n    assert last([4, 5]) == 5\n",
    )


def test_what_is_meant_or_cannot_be_known_is_no_evidence(repo, fix):
    code = '''import random


def token():
    """token() -> 'k3'"""
    return str(random.random())


def lines(name):
    """lines('notes.txt') -> 3"""
    return len(open(name).readlines())


def padded(form: str, value: float):
    return form % value


def root(x: int):
    raise ValueError("not today")


try:
    1 / 0 if root(0) else 0
except ValueError:
    pass
'''
    repo.commit({"odd.py": code, "script.py": documented(BUGGY) + "input()\n"})
    odd, script = fix("odd.py"), fix("script.py")
    assert (odd.status, script.status) == ("clean", "clean")
    assert "Nothing was found" in odd.notes[-1]
    assert "importing it raises EOFError" in script.notes[1]


def test_the_models_opinion_counts_only_above_its_threshold(repo, fix):
    code = 'def largest(a: int, b: int):\n    """Return the larger of a and b."""\n    return min(a, b)\n'
    repo.commit({"m.py": code})
    for threshold, status in (99, "clean"), (-9, "suggested"):
        outcome = fix("m.py", policy={"for_opinion": threshold, "surprise": 1})
        assert outcome.status == status
    assert "model's opinion" in outcome.effect


def test_a_stub_is_filled_with_or_without_a_test(repo, fix):
    stub = documented(BUGGY).replace("return a - b", "raise NotImplementedError")
    repo.commit({"calc.py": stub})
    outcome = fix("calc.py")
    assert (outcome.status, outcome.patch["calc.py"].after) == ("suggested", documented(FIXED).encode())
    repo.commit({"calc.py": BUGGY.replace("    return a - b\n", ""), "test_calc.py": TEST})
    outcome = fix("calc.py")
    assert (outcome.status, outcome.patch["calc.py"].after) == ("fixed", FIXED.encode())
