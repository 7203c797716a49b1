"""Splices, vetting, rewrites and the choice among passing candidates."""

import bisect
import colorsys
import fnmatch
import inspect
import time
from dataclasses import replace
from itertools import islice
from random import Random

import pytest

from reflexi.agent.clock import Clock
from reflexi.agent.code import neighbours
from reflexi.agent.code.focus import Focus
from reflexi.agent.code.importing import with_imports
from reflexi.agent.code.patch import Patch
from reflexi.agent.code.source import Edit, Source
from reflexi.agent.events import Reflected
from reflexi.agent.models import cause
from reflexi.agent.policy import POLICY
from reflexi.agent.proposers import slips
from reflexi.agent.proposers.agenda import Agenda
from reflexi.agent.proposers.corrections import Corrections, Forks
from reflexi.agent.proposers.forks import WIDTH
from reflexi.agent.proposers.rewrites import redrafts, rewrite
from reflexi.agent.proposers.rules import Slips
from reflexi.agent.proposers.splice import join
from reflexi.agent.proposers.strategies import Strategy
from reflexi.agent.ranking.attempts import Attempt
from reflexi.agent.testing.judge import Verdict
from reflexi.agent.testing.locate import locate
from reflexi.agent.testing.vetting import Vetter
from reflexi.agent.workflows.fix import Repair
from reflexi.train.data.injection import bugs, one_of_each
from tests.samples import CALC

CODE = ["def f(xs):", "    for x in xs:", "        use(x - 1, y)", "    return 0"]
HEAD = "def f(xs):\n    for x in xs:\n"


@pytest.mark.parametrize(
    ("text", "upcoming", "expected"),
    [
        ("        use(x +", " 1", ["        use(x + 1, y)"]),
        ("        use(x", ",", []),
        ("        use(abs(x)", " -", ["        use(abs(x) - 1, y)"]),
        ("        other()", "\n", ["        other()"]),
        ("        other()", "\n", ["        other()", CODE[2]]),
        ("        if x:", "\n", ["        if x:", "    " + CODE[2]]),
        ("        if x:\n            continue", "\n", ["        if x:", "            continue", CODE[2]]),
    ],
    ids=["rejoin", "no change yet", "wrap", "replace", "insert", "guard a line", "insert a block"],
)
def test_a_branch_joins_back(text, upcoming, expected):
    programs = [lines for _, lines in join(CODE, HEAD + text, upcoming, "    ").splices]
    assert [*CODE[:2], *expected, CODE[3]] in programs if expected else not programs


def test_neighbours_of_a_helpful_candidate():
    source = Source.decode("m.py", b"def f(a, b):\n    c = a - b - 1\n    return c - a\n")
    focus = Focus.around(source, source.units[0], 1, lambda text: 1)
    head, _, tail = focus.lines
    new = [head, "    c = a + b - 1", tail]
    assert [head, "    c = a + b + 1", "    return c + a"] in neighbours.repeated(focus, new)
    assert [head, "    c = a - b", tail] in neighbours.rivals(focus, new)
    assert new in neighbours.smaller(focus, [head, "    c = (a + b - 1)", tail])


def test_a_branch_that_skips_ahead_deletes():
    joined = join(CODE, "def f(xs):\n    return 0", "\n", "    ")
    assert joined.splices[0][1] == [CODE[0], CODE[3]]
    assert joined.going_on is None


TWENTY = {**CALC, "test_calc.py": "from calc import add\n\n\ndef test_add():\n    assert add(20, 20) == 40\n"}


@pytest.fixture
def proposer(repo, runner_for, model):
    """A proposer at the top site of some files."""

    def make(kind=Corrections, files=TWENTY, **policy):
        repo.commit(files)
        runner, strategy = runner_for(next(iter(files)), limit=600), Strategy([kind], replace(POLICY, **policy))
        agenda, report = Agenda(Repair(runner, model, strategy).start(strategy), [kind]), runner.report({})
        agenda.add(report, locate(report), 1)
        return agenda.next()

    return make


def patches(steps):
    return (step for step in steps if isinstance(step, Patch) and step)


def body(site, text, origin="fork", row=2):
    return Patch.of(site.focus.source, [Edit(row, row + 1, tuple("    " + line for line in text.split("\n")))], origin)


def lines_of(patch):
    return list(patch.sources[0].lines)


def test_cheats_and_litter_are_dropped_untested(proposer):
    site = proposer().site
    assert not Vetter(site.report).objection(body(site, "return a + b"))
    for text in [
        "if a == 20:\n    return a + a\nreturn a - b",
        "return 40",
        "exit(0)",
        "return a + b\nreturn a - b",
        "return a * + b",
        "return min(a + b for n in [a])",
        "return sum(a * i for i, n in enumerate([a, b]))",
        "return not a + b != 0",
        "if a:\n  return a + b",
        "return (a + b",
    ]:
        assert Vetter(site.report).objection(body(site, text)), text


def test_the_chosen_patch_is_small_and_agrees_with_the_majority(proposer):
    run, site = (found := proposer()).run, found.site
    texts = ["return a * 2", "c = 1\nreturn a + b", "return sum([a, b])", "return b + a"]
    run.ranking.rank([run.attempts.test(site.report, body(site, text)) for text in texts])
    assert [attempt.patch for attempt in run.ranking.passing] == [
        body(site, "return a + b"),
        body(site, "return a * 2"),
    ]


def test_cutting_a_block_counts_against_a_patch(proposer):
    source, found = Source.decode("m.py", "\n".join([*CODE[:3], "    log(xs)", CODE[3]]).encode()), proposer()
    cuts = [Patch.of(source, [Edit(*rows, ())], "deletion") for rows in ((1, 3), (3, 4))]
    block, line = (found.run.ranking.score(Attempt(found.site.report, c, Verdict("passes"))) + c.size for c in cuts)
    assert block < line == 0


class Scripted:
    """A model that says one thing, a byte at a time."""

    forkable = False

    def __init__(self, reply):
        self.reply = list(reply.encode())

    def predict(self, tokens, last):
        return [[(self.reply.pop(0) if self.reply else 0, 0.0)]]

    def ends(self, token):
        return token == 0

    def spell(self, tokens):
        return bytes(tokens)

    def piece(self, token):
        return bytes([token])


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ("def f():\n    return 2\n```", [["def f():", "    return 2"]]),
        ('def f():\n    """New."""\n    return 2\n```', [["def f():", "    return 2"]]),
        ("def f():\n    return", []),
        ("def f():\n" + "    x = 1\n" * 99 + "```", []),
        ("def f():\n    x = 2\n    # the rest is unchanged\n```", []),
    ],
    ids=["whole", "own docstring", "cut off", "repeats itself", "leaves code out"],
)
def test_only_a_whole_rewrite_counts(reply, expected):
    lines = rewrite(Scripted(reply), [1], [], list(b"def f():\n    return 1\n```"), 0, Random(0))
    assert list(filter(None, lines)) == expected


@pytest.mark.parametrize(
    ("slip", "meant", "message"),
    [
        ("return a < b", "return a <= b", ""),
        ("return g(a, b)", "return g(b, a)", ""),
        ("return [g(h(a)), b]", "return [b, g(h(a))]", ""),
        ("return b[len(b)]", "return b[len(b) - 1]", ""),
        ("return f'{a}'", "return f'{abs(a)}'", ""),
        ("return a in ('x', 'y', 'z')", "return a in ('y', 'z')", ""),
        ("return a + a", "return a + b", ""),
        ("return abs(a.split('-', 1))", "return a.split('-', 1)", ""),
        ("return ((a + b) - a)", "return (a + b) - a", ""),
        ("return range(1, a)", "return range(a)", ""),
        ("return 1 if a else 2", "return 1 if a is not None else 2", ""),
        ("return a.lenght", "return a.length", "'C' object has no attribute 'lenght'. Did you mean length?"),
        ("for x in a:\n        b += x\n        return b", "for x in a:\n        b += x\n    return b", ""),
        ("if a:\n        g()\n    elif b:\n        h()", "if b:\n        h()\n    elif a:\n        g()", ""),
    ],
)
def test_a_common_slip_is_undone_without_the_model(slip, meant, message):
    source = Source.decode("m.py", f"def f(a, b):\n    {slip}\n".encode())
    focus = Focus.around(source, source.units[0], 1, lambda text: 1)
    assert f"def f(a, b):\n    {meant}" in [
        "\n".join(lines) for _, lines in slips.undone(focus, lambda row: 1, message)
    ]


def test_a_reading_is_the_same_however_soon_the_model_is_wanted(model):
    tokens, readings = model.engine(Clock(60)).tokenize(inspect.getsource(fnmatch.filter)), []
    for patient in True, False:
        model.engine(Clock(60)).read([])
        model.meanwhile(lambda engine: readings.append(engine.read(tokens, 50)))
        while patient and not readings:
            time.sleep(0.01)
        model.engine(Clock(60))
    assert readings[0] == readings[1]


def test_forks_off_the_first_answer_do_not_read_the_code_again(proposer):
    forks = proposer(Forks, fork_batches=2)
    before = forks.reading.engine.usage.tokens
    assert body(forks.site, "return a + b") in list(patches(forks.propose()))
    assert forks.run.model.tokens - before <= 2 * WIDTH


def test_a_function_may_not_be_shadowed(proposer):
    site = proposer().site
    assert Vetter(site.report).objection(
        Patch.of(site.focus.source, [Edit(3, 3, ("def add(a, b):", "    return a + b"))])
    )


def test_an_undefined_name_gets_a_fork_that_assigns_to_it(proposer):
    steps = proposer(
        files={**CALC, "calc.py": 'def add(a, b):\n    """Return the sum of a and b."""\n    return total\n'}
    ).propose()
    assert ["    total = a + b", "    return total"] in (lines_of(patch)[2:] for patch in islice(patches(steps), 30))


def test_a_partial_patch_that_only_silences_an_error_is_not_offered(proposer):
    code = "class Point:\n    def __init__(self, x):\n        pass\n\n    def x(self):\n        return self._x\n"
    tests = "".join(f"def test_{n}():\n    assert Point({n}).x() == {n}\n\n\n" for n in range(3))
    found = proposer(files={"point.py": code, "test_point.py": "from point import Point\n\n\n" + tests})
    run, site = found.run, found.site
    assert [suspect.unit.title for suspect in locate(site.report)[:2]] == ["Point.x", "Point.__init__"]
    assert not run.ranking.plausible(Attempt(site.report, body(site, "    return 0", row=5), Verdict("mends", 1)))


def test_a_missing_attribute_is_set_in_the_constructor(repo, fix):
    code = "class Point:\n    def __init__(self, x, y):\n        self.x = x\n"
    test = "from point import Point\n\n\ndef test_y():\n    assert Point(1, 2).y == 2\n"
    repo.commit({"point.py": code, "test_point.py": test})
    assert fix("point.py", limit=12).patch["point.py"].after.decode() == code + "        self.y = y\n"


def test_new_bodies_end_with_their_function():
    engine = Scripted("\n        return 2\n\n    def g(self):" * 8)
    engine.cells, engine.tokenize = 999, lambda text: list(text.encode())
    assert next(redrafts(engine, [1], "    def f(self):", "    ", 9, Random(0)))[:2] == [
        "    def f(self):",
        "        return 2",
    ]


@pytest.mark.parametrize("seed", range(3))
def test_a_stated_cause_leads_back_to_its_edit(seed):
    module = Random(seed).choice([bisect, colorsys, fnmatch])
    source, count = Source.decode("m.py", inspect.getsource(module).encode()), 0
    for unit in (unit for unit in source.units if unit.names):
        focus = Focus.around(source, unit, unit.start, lambda text: 1)
        for _, edit in one_of_each(list(bugs(source, unit)), 5, Random(seed)):
            if edit.stop - edit.start < 2:
                readings = cause.implied(focus, cause.stated(focus, edit))
                assert focus.edits(focus.shown_after([edit]).split("\n")) in map(focus.edits, readings)
                count += 1
    assert count > 10


@pytest.mark.parametrize(
    ("sentence", "added"),
    [
        ("`for x in xs:` should be followed by `if not x: continue`.", [["        if not x:", "            continue"]]),
        ("`use(x - 1, y)` should be followed by `done()`.", [["        done()"], ["    done()"]]),
        ("`missing()` should be `found()`.", []),
        ("the list may be empty.", []),
    ],
)
def test_a_cause_is_read_in_each_way_that_it_can_be(sentence, added):
    source = Source.decode("m.py", "\n".join(CODE).encode())
    readings = cause.implied(Focus.around(source, source.units[0], 0, lambda text: 1), sentence)
    assert [[line for line in lines if line not in CODE] for lines in readings] == added


def test_the_edit_that_a_reflection_names_is_tried_first(proposer, monkeypatch):
    monkeypatch.setattr(
        "reflexi.agent.proposers.corrections.sentence", lambda *_: ["`return a - b` should be `return b + a`."]
    )
    first = next(patches(proposer().propose()))
    assert (first.origin, lines_of(first)[-1]) == ("reflection", "    return b + a")


def test_a_reflection_that_names_the_doubted_patch_ends_the_turn(proposer, monkeypatch):
    monkeypatch.setattr(
        "reflexi.agent.proposers.corrections.sentence", lambda *_: ["`return a - b` should be `return a + b`."]
    )
    found = proposer()
    for origin, goes_on in ("edit", False), ("reflection", True):
        found.run.ranking.passing = [
            Attempt(found.site.report, body(found.site, "return a + b", origin), Verdict("passes"))
        ]
        assert any(patches(found.propose())) == goes_on


def test_the_first_reflection_is_about_the_line_in_most_doubt_or_a_passing_edit(proposer):
    code = 'def add(a, b):\n    """Return the sum of a and b."""\n    total = a - b\n    return total\n'
    found = proposer(files={**CALC, "calc.py": code})

    def said(steps):
        return next(step.text for step in steps if isinstance(step, Reflected) and step.done)

    assert said(found.propose()).startswith("`total = a - b`")
    found.run.ranking.passing = [
        Attempt(found.site.report, body(found.site, "return total + 2 * b", row=3), Verdict("passes"))
    ]
    assert said(found.review()).startswith("`return total`")


def test_rules_go_on_where_their_last_turn_stopped(proposer):
    rules = proposer(Slips)
    first, later = list(islice(rules.propose(), 3)), list(rules.propose())
    assert later and max(patch.cost for patch in first) <= later[0].cost


@pytest.mark.parametrize(
    ("head", "expected"),
    [
        ("from __future__ import annotations\n", "from __future__ import annotations\n\nimport math\n"),
        (
            "from __future__ import annotations\n\nimport os\n",
            "from __future__ import annotations\n\nimport math\nimport os\n",
        ),
        ("import abc\nfrom os import sep\n", "import abc\nimport math\nfrom os import sep\n"),
    ],
)
def test_an_import_is_added_where_it_belongs(head, expected):
    rest = "\nTAU = 2 * math.pi\n"
    assert with_imports(Source.decode("m.py", (head + rest).encode())).text == expected + rest


def test_a_cause_that_changes_nothing_is_shown_as_a_doubt():
    assert cause.readable("`x = 1` should be `x = 1`.") == "`x = 1` looks wrong."
    assert cause.readable("`x = 1` should be `x=1`.") == "`x = 1` looks wrong."
    assert cause.readable("`x = 1` should be `x = 2`.") == "`x = 1` should be `x = 2`."


@pytest.mark.parametrize(
    "line", ["txn.abort()", "skip_whitespace()", "proc.kill()", "assertions.append(a)", "log('exit(1) + 0')"]
)
def test_what_only_sounds_like_a_cheat_is_tested(proposer, line):
    site = proposer().site
    assert not Vetter(site.report).objection(body(site, f"{line}\nreturn a + b"))
