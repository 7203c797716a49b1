"""What a run starts from, other than a failing test: an edit, a traceback, a linter, a complaint or a question."""

import json
import re
from contextlib import closing
from dataclasses import replace
from itertools import pairwise

import pytest

from reflexi.agent.code.patch import Patch
from reflexi.agent.code.source import Edit, Source
from reflexi.agent.policy import POLICY
from reflexi.agent.probing.tracebacks import crashes_in
from reflexi.agent.project.scope import Scope
from reflexi.agent.project.settings import Settings
from reflexi.agent.proposers.conditions import Conditions
from reflexi.agent.proposers.strategies import Strategy
from reflexi.agent.session import Request, Session
from reflexi.agent.testing.findings import findings_in
from reflexi.agent.testing.locate import locate
from reflexi.agent.testing.results import Planned
from reflexi.agent.testing.steering import left_out, steering
from reflexi.agent.testing.vetting import Vetter
from reflexi.agent.workflows import instruct
from reflexi.agent.workflows.complaint import is_complaint
from reflexi.agent.workflows.explain import is_question
from reflexi.agent.workflows.fix import Repair
from tests.samples import CALC, change, module

FEES = '''
FREE_FROM = 5_000


def fee(cents: int) -> int:
    return 0 if cents > FREE_FROM else 300


def mean_fee(orders: list[int]) -> int:
    """With no orders, 0."""
    return sum(map(fee, orders)) // len(orders)
'''
SHOP = module(FEES, "assert fee(9000) == 0", "assert mean_fee([100, 9000]) == 150")
TRACEBACK = """\
Traceback (most recent call last):
  File "/opt/venv/lib/python3.13/site-packages/flask/app.py", line 917, in dispatch
    return view(**arguments)
  File "/srv/app/shop.py", line 14, in mean_fee
    return sum(map(fee, orders)) // len(orders)
           ~~~~~~~~~~~~~~~~~~~~~~^^~~~~~~~~~~~~
ZeroDivisionError: division by zero
"""


@pytest.fixture
def ask(model):
    def run(*paths, test=None, limit=40, **request):
        with closing(Session(Settings(test=test, time_limit=limit))) as session:
            *_, outcome = session.fix(Scope.of(paths), model, Request(**request))
        return outcome

    return run


@pytest.mark.parametrize(
    "logged",
    [
        TRACEBACK,
        "".join(f"2027-01-08 10:00:0{n} web.1 | {line}\r\n" for n, line in enumerate(TRACEBACK.splitlines())),
        "".join(f"\x1b[31m[ERROR]\x1b[0m {line}\n" for line in TRACEBACK.splitlines()) + "[INFO] Restarting\n",
        TRACEBACK.replace("/srv/app/", "C:\\Users\\app\\"),
        json.dumps({"exc_info": TRACEBACK.strip(), "level": "error"}),
        f"{TRACEBACK.replace('ZeroDivision', 'Key')}\nDuring handling of the above exception:\n\n{TRACEBACK}",
    ],
)
def test_a_traceback_is_found_in_this_tree_however_it_was_logged(repo, logged):
    repo.commit(SHOP | {"web/app.py": "def dispatch():\n    pass\n"})
    crash = crashes_in(logged)[0]
    assert str(crash) == "ZeroDivisionError: division by zero"
    assert [*map(str, crash.spots(Scope.of([])))] == ["shop.py:10 (mean_fee)"]


@pytest.mark.slow
@pytest.mark.parametrize("tested", [True, False])
def test_a_crash_is_reproduced_and_mended(repo, ask, tested, monkeypatch):
    repo.commit(SHOP if tested else module(FEES, "assert fee(9000) == 0"))
    monkeypatch.setattr("reflexi.agent.ranking.choosing.Ranking.second_looks", 0)
    outcome = ask(log=TRACEBACK)
    assert outcome.status in ("suggested", "doubtful")
    assert b"    if not orders:\n        return 0\n    return sum" in outcome.patch["shop.py"].after
    assert "assert mean_fee([]) == 0" in outcome.regression_test
    assert list(outcome.test_patch) == ["test_shop.py"] * tested


@pytest.mark.slow
@pytest.mark.parametrize(
    ("swap", "why"),
    [
        (("ZeroDivisionError: division by zero", "MemoryError"), "No input"),
        (("len(orders)", "count"), "no longer has the line"),
        (("shop.py", "other.py"), "None of its frames"),
    ],
)
def test_a_crash_that_cannot_be_reproduced_is_never_clean(repo, ask, swap, why):
    repo.commit(SHOP)
    outcome = ask(wish=TRACEBACK.replace(*swap))
    assert (outcome.status, outcome.patch) == ("unchecked", {})
    assert why in outcome.notes[0]


@pytest.mark.parametrize(
    "output",
    [
        'src/a.py:3: error: Name "b" is not defined  [name-defined]\nsrc/a.py:3: note: See more\nFound 1 error',
        "src/a.py:3:5: F821 Undefined name `b`",
        "F821 Undefined name `b`\n --> src/a.py:3:5\n  |\n3 | b\n",
        'src/a.py\n  src/a.py:3:5 - error: "b" is not defined (reportUndefinedVariable)\n1 error',
        "src/a.ts(3,5): error TS2304: Cannot find name 'b'.",
        "src/a.js\n  1:1  warning  No console  no-console\n  3:5  error  'b' is not defined  no-undef\n",
        "warning: unused\n --> src/a.rs:1:1\n\nerror[E0425]: cannot find value `b`\n --> src/a.rs:3:5\nnote: x\n --> src/a.rs:9:1",
    ],
)
def test_each_checker_gives_a_place_and_a_message(output):
    ((path, line, text, _),) = findings_in(output)
    assert (path[:6], line) == ("src/a.", 2)
    assert "b" in text.replace("`", " ").replace('"', " ").replace("'", " ").split()


@pytest.mark.slow
def test_many_findings_are_mended_in_one_run(repo, ask):
    code = "import os\n" + FEES + "\n\ndef stamp():\n    return time.time(), math.pi\n"
    repo.commit(SHOP | {"shop.py": code})
    outcome = ask(test="python -m ruff check --select F shop.py")
    assert (outcome.status, outcome.effect) == ("fixed", "Findings before: 3. After: 0.")
    assert outcome.patch["shop.py"].after.split()[:4] == [b"import", b"math", b"import", b"time"]


def test_a_cache_can_tell_two_candidates_of_one_size_apart(repo, runner_for):
    repo.commit(CALC)
    stamp = "import os; print('stamp', int(os.path.getmtime('calc.py'))); exit(1)"
    harness, stamps = runner_for(test=f'python -c "{stamp}"').fresh(), []
    with closing(harness.sandbox):
        for number in range(4):
            harness.open({"calc.py": b"x = %d\n" % number}, 10, False)
            stamps += [result.failure.message for result in harness.run([Planned("", 10)])]
    assert all(one != other for one, other in pairwise(stamps))


@pytest.mark.slow
def test_silencing_a_finding_is_refused(repo, runner_for):
    repo.commit({"shop.py": "def f(email: str | None) -> str:\n    return email.lower()\n"})
    finding = 'shop.py:2: error: Item "None" of "str | None" has no attribute "lower"'
    report = runner_for("shop.py", test=f": mypy; echo '{finding}'; false").report({})
    swaps = [
        ("lower()", "lower()  # type: ignore"),
        ("email.", "str(email)."),
        (": str | None", ""),
        ("str | None", "Any"),
    ]
    assert all("silences" in Vetter(report).objection(change(report, "shop.py", *swap)) for swap in swaps)
    assert not Vetter(report).objection(change(report, "shop.py", "email.", '(email or "").'))


@pytest.mark.slow
def test_a_complaint_about_a_boundary_comes_with_its_input(repo, ask):
    repo.commit(SHOP)
    outcome = ask(wish="An order of exactly $50.00 pays a fee, but should be free")
    assert (outcome.status, outcome.effect) == ("suggested", "`fee(5000)` returns 300. With the patch it returns 0.")
    assert outcome.patch["shop.py"].after == repo.read("shop.py").replace(b"cents >", b"cents >=")


@pytest.mark.slow
def test_a_question_gets_an_answer_and_no_patch(repo, ask):
    repo.commit(CALC)
    outcome = ask(wish="Why does this test fail?")
    assert not outcome.offers
    assert "got -1" in outcome.answer
    assert "in add (calc.py:3)" in outcome.answer


@pytest.mark.parametrize(
    ("text", "question", "complaint"),
    [
        ("Why does test_total fail", True, False),
        ("what does fee do?", True, False),
        ("Can you make mean return 0?", False, False),
        ("do it in the caller, summary", False, False),
        ("mean should return 0 for an empty list", False, False),
        ("when the list is empty, mean should return 0", False, False),
        ("In parse_items, an empty string should return []", False, False),
        ("Add a timeout to fetch_users, which should default to 30", False, False),
        ("When the list is empty, can you return 0?", False, False),
        ("Why not return 0 for an empty list?", False, False),
        ("Could you explain the failure?", True, False),
        ("look at m.py:2", False, False),
        ("A blank name is accepted, but should be refused", False, True),
    ],
)
def test_what_the_user_types_is_told_apart(text, question, complaint):
    assert (is_question(text), is_complaint(text)) == (question, complaint)
    assert not crashes_in(text)


@pytest.mark.parametrize(
    ("hint", "spared", "chosen"),
    [
        ("do it in the caller, summary", set(), {"summary"}),
        ("leave `average_order` alone", {"average_order"}, set()),
        ("Don't touch fee(); fix it in mean_fee", {"fee"}, {"mean_fee"}),
        ("do it in fee. No, leave fee as it is", {"fee"}, set()),
        ("Leave parse and render alone", {"parse", "render"}, set()),
        ("Fix this in load, not in split_row", {"split_row"}, {"load"}),
        ("fix mean without changing mean's signature", set(), set()),
        ("return False if the key is not in cache", set(), set()),
        ("make sure the result of mean is correct", set(), set()),
        ("the tax in total is too high", set(), set()),
    ],
)
def test_words_steer(hint, spared, chosen):
    assert steering(hint)[:2] == (spared, chosen)


@pytest.mark.slow
def test_a_place_that_is_to_be_left_alone_is_neither_suspected_nor_edited(repo, runner_for):
    repo.commit(module(FEES, "assert mean_fee([100]) == 299"))
    runner = runner_for()
    runner.scope = replace(runner.scope, hint="leave fee alone")
    report = runner.report({})
    assert "fee" not in [suspect.unit.title for suspect in locate(report)]
    assert "left alone" in Vetter(report).objection(change(report, "shop.py", "300", "299"))
    assert instruct.steps(report, "give fee and mean_fee a docstring") == [
        "give fee a docstring",
        "give mean_fee a docstring",
    ]
    assert instruct.steps(report, "make mean_fee call fee once") == ["make mean_fee call fee once"]


@pytest.mark.slow
@pytest.mark.parametrize("line", ["    log(rows)\n    return rows", "    return load(rows)[0:]"])
def test_a_coroutine_that_was_never_awaited_is_evidence(repo, ask, line):
    code = "async def log(rows):\n    rows.append(1)\n\n\nasync def load(rows):\n    return [1]\n\n\nasync def run(rows):\n"
    repo.commit(module(f"{code}{line}\n", "import asyncio\nassert asyncio.run(run([])) == [1]"))
    outcome = ask()
    assert (outcome.status, outcome.tried) == ("fixed", 1)
    assert re.search(rb"await log\(rows\)|\(await load\(rows\)\)\[", outcome.patch["shop.py"].after)


def test_an_instruction_is_held_to_what_it_spells_out():
    source = Source.decode("shop.py", b"def fee(cents):\n    return 300\n")
    patch = Patch.of(source, [Edit(1, 1, ("    if cents > 5000:", "        return cents // 2"))])
    assert left_out("halve it above $50, instead of 70, as in fee(9000) == 4500", patch) == []
    assert left_out("above 80, raise ValueError with 'too much'", patch) == ["80", "too much", "ValueError"]


@pytest.mark.slow
def test_a_new_value_is_never_put_back(repo, ask):
    repo.commit(SHOP)
    repo.write({"shop.py": SHOP["shop.py"].replace("5_000", "10_000")})
    outcome = ask()
    assert (outcome.status, outcome.patch, outcome.tried) == ("not_fixed", {}, 0)
    assert "`FREE_FROM` (shop.py:1) from 5_000 to 10_000" in outcome.notes[0]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("code", "checks", "mended"),
    [
        ("def f(x):\n    try:\n        return int(x)\n    except ValueError:\n        return -7\n", ["f(None) == f('a')", "f('2') == 2"], "except (ValueError, TypeError):"),
        ("def f(n, strict):\n    if n % 7:\n        return n * 3\n    return n + 50\n", ["f(8, True) == 58", "f(8, False) == 24", "f(7, False) == 57"], "if n % 7 and not strict:"),
    ],
)  # fmt: skip
def test_a_missing_clause_is_written(repo, runner_for, model, code, checks, mended):
    repo.commit(module(code, *(f"assert {check}" for check in checks)))
    strategy = Strategy([Conditions], replace(POLICY, doubts=False))
    *_, outcome = Repair(runner_for("shop.py"), model, strategy).events()
    assert mended.encode() in outcome.patch["shop.py"].after
