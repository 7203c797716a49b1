"""Old and new code, compared on the calls that tests make; and what is done with a patch that is not believed."""

import json
import random
from contextlib import closing
from dataclasses import replace
from textwrap import dedent

import pytest

from reflexi.agent.code.patch import Patch
from reflexi.agent.policy import POLICY
from reflexi.agent.proposers.proposer import Proposer
from reflexi.agent.proposers.strategies import Strategy
from reflexi.agent.ranking import doubt, signals
from reflexi.agent.ranking.attempts import Attempt
from reflexi.agent.ranking.examining import Examiner
from reflexi.agent.sandbox.worker.pictures import picture
from reflexi.agent.sandbox.worker.variations import near
from reflexi.agent.testing.formatting import formatted
from reflexi.agent.testing.judge import Judge
from reflexi.agent.testing.veto import Veto
from reflexi.agent.workflows.fix import Repair
from tests.samples import change, module

STEPS = """
    class Steps:
        def __init__(self, start, count):
            self.start, self.count = start, count

        def __getitem__(self, index):
            if index < 0:
                index += self.count
            if index >= self.count:
                raise IndexError(index)
            return self.start + index
"""
STEPS_TESTS = (
    "assert [Steps(5, 3)[at] for at in range(3)] == [5, 6, 7]",
    "import pytest\npytest.raises(IndexError, lambda: Steps(5, 3)[-9])",
)
TOTAL = '''
    def total(prices):
        """
        >>> total([2, 5])
        7
        """
        result = 0
        for price in prices:
            result += price
        return result
'''


@pytest.fixture
def facts(repo, runner_for):
    def examine(files, old, new, **options):
        repo.commit(files)
        judge = Judge(runner := runner_for("shop.py", **options))
        patch = change(report := runner.report({}), "shop.py", old, new)
        verdict = judge.trial(report, patch)
        assert verdict.kind == "passes"
        return Examiner(judge, POLICY).examine(Attempt(report, patch, verdict))

    return examine


@pytest.mark.parametrize(
    ("new", "breaks"),
    [("raise IndexError(index)", True), ("index = index + self.count if index >= -self.count else self.count", False)],
)
def test_a_method_is_tried_near_the_calls_of_its_tests(facts, new, breaks):
    found = facts(module(STEPS, *STEPS_TESTS), "index += self.count", new)
    lost = [
        pair for pair in found.elsewhere if pair.differs and pair.old.call in ("__getitem__(-1)", "__getitem__(-2)")
    ]
    assert bool(lost) == breaks
    assert not breaks or ("returns" in str(lost[0]) and "raises IndexError with it" in str(lost[0]))


@pytest.mark.parametrize(
    ("start", "taken"),
    [("def", "list(evens({}))"), ("async def", "asyncio.run(gathered(evens({})))")],
)
def test_generators_are_run_out(facts, start, taken):
    code = f"""
        import asyncio

        async def gathered(items):
            return [item async for item in items]

        {start} evens(stop):
            for number in range(2, stop, 2):
                yield number
    """
    found = facts(module(code, f"assert {taken.format(3)} == [0, 2]"), "range(2, stop, 2)", "(0, 2)")
    assert "`evens(3)` returns [2] without the patch, and returns [0, 2] with it" in map(str, found.pairs)
    assert signals.ignores_input(found).strength > 0.5
    assert signals.orphans(found).reason == "It leaves `stop` unused."


def test_a_coroutine_that_loses_its_effect(facts):
    code = """
        import asyncio

        class Gateway:
            charges = None

            async def charge(self, key, *, amount=1):
                await asyncio.sleep(0)
                self.charges = {key: amount}
    """
    found = facts(
        module(code, "asyncio.run((g := Gateway()).charge('a', amount=4))\nassert not g.charges"),
        "self.charges = {key: amount}",
        "pass",
    )
    assert signals.lost_effect(found).strength > 0.5


def test_a_lazy_sequence_that_is_made_whole(facts):
    code = "def countdown(count):\n    return iter(range(count, 0, -1))\n"
    found = facts(
        module(code, "assert list(countdown(2)) == [1, 0]"), "iter(range(count, 0, -1))", "reversed(list(range(count)))"
    )
    assert "takes much time or memory" in str(signals.new_errors(found).example)


def test_a_made_up_call_acts_on_nothing(facts):
    code = """
        import os

        def remove(name, keep):
            if keep:
                os.remove(name)
    """
    found = facts(module(code, "remove('absent', True)"), "if keep:", "if not keep:")
    assert {pair.new.said for pair in found.pairs} == {"returns None", "tries to call os.remove"}


def test_a_made_up_call_leaves_nothing_in_a_database(repo, runner_for):
    code = """
        import sqlite3

        def store(number):
            with sqlite3.connect("made.db") as database:
                database.execute("create table if not exists made (number)")
                database.execute("insert into made values (?)", [number])
            return [number for (number,) in database.execute("select distinct number from made")] * 2
    """
    repo.commit(module(code, "assert store(1) == [1]"))
    judge = Judge(runner := runner_for("shop.py"))
    patch = change(report := runner.report({}), "shop.py", " * 2", "")
    Examiner(judge, POLICY).examine(Attempt(report, patch, judge.trial(report, patch)))
    assert judge.trial(report, patch).kind == "passes"


def test_no_call_is_made_up_where_it_could_reach_the_network(facts):
    found = facts(module(STEPS, *STEPS_TESTS), "index += self.count", "raise IndexError(index)", allow=["network"])
    assert not found.before and not found.after


def test_a_test_that_contradicts_the_docstring_is_named(facts):
    belief = doubt.belief(facts(module(TOTAL, "assert total([1, 2, 3]) == 7"), "result = 0", "result = prices[0]"))
    assert "The test may be what is wrong: the old code agrees with its docstring" in belief.doubts[-1]
    assert "returns" in belief.example


def test_a_failure_that_the_dice_decide(repo, runner_for):
    code = "from random import randint\n\ndef roll():\n    return randint(1, 6)\n"
    repo.commit(module(code, "assert roll() < 4"))
    runner = runner_for("shop.py")
    while not (report := runner.report({})).failing:
        pass
    patch, judge = change(report, "shop.py", "1, 6", "1, 3"), Judge(runner)
    belief = doubt.belief(Examiner(judge, POLICY).examine(Attempt(report, patch, judge.trial(report, patch))))
    assert "sometimes passes without it" in belief.doubts[0]


def test_a_doubted_patch_does_not_end_the_search(repo, runner_for, model):
    code = dedent(TOTAL).replace("+=", "-=")
    repo.commit(module(code, "assert total([1, 2, 3]) == 6"))
    objections = []

    class Twice(Proposer):
        def worth(self):
            return self.turns < 2

        def propose(self):
            objections.append(self.run.ranking.objection(values=True))
            old, new = ("-=", "+=") if self.turns else ("return result", "return 2 * len(prices)")
            yield self.site.focus.patch([line.replace(old, new) for line in self.site.focus.lines], "edit")

    *_, outcome = Repair(runner_for("shop.py"), model, Strategy([Twice], replace(POLICY, tidying_effort=0))).events()
    assert (outcome.status, outcome.doubts) == ("fixed", [])
    assert b"+= price" in outcome.patch["shop.py"].after
    assert "seems wrong" in objections[1] and "`total(" in objections[1]


@pytest.mark.slow
def test_the_projects_tests_veto_what_another_command_lets_through(repo, runner_for):
    repo.commit(module("def label(name):\n    return name.strip().lower()\n", "assert label('A') == 'a'"))
    report = (runner := runner_for("shop.py", test="! grep -n strip.*lower shop.py")).report({})
    with closing(Veto(runner)) as veto:
        assert [veto.forbids(change(report, "shop.py", call, "")) for call in (".lower()", ".strip()")] == [True, False]


@pytest.mark.slow
def test_a_doubtful_patch_is_written_only_on_request(repo, reflexi):
    repo.commit(module(TOTAL, "assert total([1, 2, 3]) == 7"))
    before, done = repo.read("shop.py"), reflexi("fix", "shop.py", "--apply", "--json", "--time-limit", 8)
    result = json.loads(done.stdout)
    assert (done.returncode, result["status"], result["applied"], repo.read("shop.py")) == (
        1,
        "doubtful",
        False,
        before,
    )
    assert result["confidence"] < 0.5 and result["doubts"]
    assert reflexi("apply", text=True).stderr.startswith("This patch is in doubt. " + result["doubts"][0][:20])
    assert repo.read("shop.py") != before


@pytest.mark.parametrize(("code", "laid_out"), [('"a"', 'return "b" + name'), ("'a'", "return 'b'+name")])
def test_the_formatter_is_followed_where_the_project_keeps_to_it(repo, runner_for, code, laid_out):
    repo.commit(
        module(f"x=1\nclass Shop:\n    def label(self, name):\n        return {code}\n", "pass") | {"ruff.toml": ""}
    )
    patch = change((runner := runner_for("shop.py")).report({}), "shop.py", code, "'b'+name")
    (new,) = formatted(runner, patch).sources
    assert (new.lines[0], new.lines[3].strip()) == ("x=1", laid_out)
    assert formatted(runner, Patch()) == Patch()


def test_variations_keep_the_type_and_pictures_tell_values_apart():
    rng, values = (
        random.Random(0),
        [0, 2.5, True, "", "a b", b"ab", [], [1, [2]], (1, "a"), {"a": [1]}, {1, 2}, range(4)],
    )
    for _ in range(2000):
        other = near(value := rng.choice(values), rng)
        assert type(other) is type(value)
        assert picture(other) != picture(value) or other == value
    assert picture({"a": 1, "b": 2}) == picture({"b": 2, "a": 1})
    assert picture(list(range(450))) != picture(list(range(500)))
    looped = []
    looped.append(looped)
    assert picture(looped) == "[...]"
