"""Repositories as users really have them. The judge gets the right candidate, so that no model is needed."""

import os
import shutil
import subprocess
import sys
import sysconfig

import psutil
import pytest

from reflexi.agent.errors import UserError
from reflexi.agent.ranking.conclusion import confirmed_alone
from reflexi.agent.sandbox import sandbox
from reflexi.agent.testing.judge import Judge
from reflexi.agent.testing.locate import locate
from reflexi.agent.testing.order import Order
from tests.samples import BUGGY, CALC, FIXED, TEST, assert_judged_rightly, bare_venv, change, other_python

pytestmark = pytest.mark.slow

UNITTEST = (
    "import unittest\nfrom calc import add\n\n\nclass T(unittest.TestCase):\n"
    "    def test_add(self):\n        self.assertEqual(add(2, 3), 5)\n"
)


def test_no_git(repo, runner_for):
    shutil.rmtree(".git")
    repo.write(CALC)
    assert_judged_rightly(runner_for("calc.py"))


def test_no_commits_and_an_ignored_file_that_tests_need(repo, runner_for):
    repo.write({**CALC, ".gitignore": "data/\n", "data/five": "5", "conftest.py": "open('data/five').close()\n"})
    before = repo.snapshot()
    assert_judged_rightly(runner_for("calc.py"))
    assert repo.snapshot() == before


def test_a_linked_worktree_with_index_version_4_whose_tests_call_git(repo, runner_for, monkeypatch):
    calls_git = "import os, subprocess\nassert not [n for n in os.environ if n.startswith('GIT_')]\n"
    repo.commit({**CALC, "conftest.py": calls_git + "subprocess.run(['git', 'log', '-1'], check=True)\n"})
    repo.git("worktree", "add", "../linked")
    monkeypatch.chdir("../linked")
    subprocess.run(["git", "update-index", "--index-version", "4"], check=True)
    assert_judged_rightly(runner_for("calc.py"))


def test_a_submodule(repo, runner_for, tmp_path):
    repo.commit(CALC)
    outer = tmp_path / "outer"
    subprocess.run(["git", "init", "-q", outer], check=True)
    subprocess.run(
        ["git", "-C", outer, "-c", "protocol.file.allow=always", "submodule", "-q", "add", repo.root], check=True
    )
    assert_judged_rightly(runner_for(str(outer / "project" / "calc.py")))


def test_called_from_a_subfolder(repo, runner_for, monkeypatch):
    repo.commit({"pkg/calc.py": BUGGY, "tests/test_calc.py": TEST.replace("from calc", "from pkg.calc")})
    monkeypatch.chdir("pkg")
    assert_judged_rightly(runner_for("calc.py"), "pkg/calc.py")


@pytest.mark.parametrize("kind", sandbox.KINDS)
def test_an_editable_src_layout_in_the_projects_own_venv(repo, runner_for, monkeypatch, kind):
    monkeypatch.setattr(sandbox, "KINDS", [kind, *sandbox.KINDS])
    repo.commit({"src/calc.py": BUGGY, "tests/test_calc.py": UNITTEST, ".gitignore": ".venv\n"})
    bare_venv(repo.root / ".venv", repo.root / "src")
    before = repo.snapshot()
    runner = runner_for("src/calc.py")
    assert runner.scope.project.python.executable == repo.root / ".venv/bin/python"
    assert_judged_rightly(runner, "src/calc.py")
    assert repo.snapshot() == before


def test_an_installed_copy_is_not_mistaken_for_the_file(repo, runner_for):
    repo.commit({"src/calc.py": BUGGY, "tests/test_calc.py": UNITTEST, ".gitignore": ".venv\n"})
    (bare_venv(repo.root / ".venv") / "calc.py").write_text(FIXED)
    with pytest.raises(UserError, match="pip install -e"):
        runner_for("src/calc.py").report({})


def test_pytest_tests_without_pytest_name_the_remedy(repo, runner_for):
    repo.commit({**CALC, ".gitignore": ".venv\n"})
    bare_venv(repo.root / ".venv")
    with pytest.raises(UserError, match="has no pytest"):
        runner_for("calc.py").report({})


def test_a_package_that_is_not_installed_is_not_a_bug(repo, runner_for):
    repo.commit({**CALC, "calc.py": "import zqxjkvw\n" + FIXED})
    with pytest.raises(UserError, match="has no module zqxjkvw"):
        runner_for("calc.py").report({})


@pytest.mark.parametrize(("version", "valid"), [("3.8", False), ("3.12", True)])
def test_the_projects_interpreter_decides_what_is_valid(repo, runner_for, version, valid):
    repo.commit({"calc.py": BUGGY, "test_calc.py": UNITTEST, "new.py": "type Pair = int\n", ".gitignore": ".venv\n"})
    subprocess.run([other_python(version), "-m", "venv", "--without-pip", ".venv"], check=True)
    assert_judged_rightly(runner_for("calc.py"))
    assert [result.kind for result in runner_for("new.py").report({}).failing] == ([] if valid else ["syntax"])


@pytest.mark.parametrize(
    ("code", "old", "right", "wrong"),
    [
        ("def add(a, b, extra=1):\n    return a + b + extra\n", "extra=1", "extra=0", "extra=2"),
        ("EXTRA = 1\n\n\ndef add(a, b):\n    return a + b + EXTRA\n", "EXTRA = 1", "EXTRA = 0", "EXTRA = 2"),
        ("def keep(f):\n    return max\n\n\n@keep\ndef add(a, b):\n    return a + b\n", "max", "f", "min"),
        ("def extra():\n    return 1\n\n\nE = extra()\n\n\ndef add(a, b):\n    return a + b + E\n", "1", "0", "2"),
    ],
    ids=["default", "constant", "decorator", "computed constant"],
)
def test_code_that_runs_at_import_is_still_what_is_tested(repo, runner_for, code, old, right, wrong):
    repo.commit({"calc.py": code, "test_calc.py": TEST})
    assert_judged_rightly(runner_for("calc.py"), "calc.py", old, right, wrong)


def test_tests_that_run_the_code_in_a_thread_started_at_import(repo, runner_for):
    pool = (
        "from concurrent.futures import ThreadPoolExecutor\npool = ThreadPoolExecutor(1)\npool.submit(int).result()\n"
    )
    repo.commit({**CALC, "test_calc.py": pool + TEST.replace("add(2, 3)", "pool.submit(add, 2, 3).result()")})
    assert_judged_rightly(runner_for("calc.py"))


def test_tests_that_run_the_code_in_a_subprocess(repo, runner_for):
    test = "import subprocess, sys\n\n\ndef test_add():\n"
    test += "    assert subprocess.check_output([sys.executable, 'calc.py']) == b'5\\n'\n"
    repo.commit({"calc.py": BUGGY + "\n\nprint(add(2, 3))\n", "test_calc.py": test})
    assert_judged_rightly(runner_for("calc.py"))


def test_doctests_where_the_project_runs_them(repo, runner_for):
    code = BUGGY.replace('b."""', 'b.\n\n    >>> add(2, 3)\n    5\n    """')
    repo.commit({"calc.py": code, "pytest.ini": "[pytest]\naddopts = --doctest-modules\n"})
    assert assert_judged_rightly(runner_for("calc.py")).failing[0].failure.actual == "-1"


@pytest.mark.parametrize("paths", [[], ["."], ["test_calc.py"], ["test_calc.py::test_add"]])
def test_a_test_or_no_path_leads_to_the_source(repo, runner_for, paths):
    repo.commit(CALC)
    report = assert_judged_rightly(runner_for(*paths))
    assert {suspect.source.path for suspect in locate(report)} == {"calc.py"}


@pytest.mark.parametrize("command", ["pytest -q test_calc.py -k add", "python main.py"])
def test_the_users_own_command(repo, runner_for, command):
    repo.commit({**CALC, "main.py": "from calc import add\n\nassert add(2, 3) == 5\n"})
    assert_judged_rightly(runner_for("calc.py", test=command))


def test_a_mistyped_test_is_answered_with_the_nearest(repo, runner_for):
    repo.commit(CALC)
    with pytest.raises(UserError, match=r"Did you mean test_calc\.py::test_add\?"):
        runner_for("test_calc.py::test_ad").report({})


def test_tests_that_testpaths_leaves_out(repo, runner_for):
    other = {"suite/test_other.py": "def test_other():\n    pass\n", "pytest.ini": "[pytest]\ntestpaths = suite\n"}
    repo.commit(CALC | other)
    assert_judged_rightly(runner_for("calc.py"))


def test_stale_bytecode_does_not_decide(repo, runner_for):
    repo.commit({**CALC, "calc.py": FIXED})
    subprocess.run([sys.executable, "-m", "py_compile", "calc.py"], check=True)
    stamp = os.stat("calc.py")
    repo.write({"calc.py": BUGGY})
    os.utime("calc.py", ns=(stamp.st_atime_ns, stamp.st_mtime_ns))
    assert_judged_rightly(runner_for("calc.py"))


def test_unrelated_and_flaky_failures_neither_block_nor_count(repo, runner_for):
    others = (
        "import os\nfrom calc import add\n\n\ndef test_unrelated():\n    assert 1 == 2\n\n\n"
        "def test_flaky():\n    add(1, 1)\n    seen = os.path.exists('seen')\n    open('seen', 'w')\n    assert seen\n"
    )
    repo.commit({**CALC, "test_others.py": others})
    report = assert_judged_rightly(runner_for("calc.py"))
    assert [result.id for result in report.failing] == ["test_calc.py::test_add"]
    assert report.others["test_others.py::test_flaky"] == "flaky"
    assert "test_others.py::test_unrelated" in report.others


def test_a_hang_is_a_failure_with_its_stack(repo, runner_for):
    code = "def add(a, b):\n    while b:\n        try:\n            a, b = a + 1, b - 0\n        except:\n"
    test = TEST.replace("add(-1, 8) == 7", "add(1, 1) == 2")
    repo.commit({"calc.py": code + "            pass\n    return a\n", "test_calc.py": test})
    (hang,) = assert_judged_rightly(runner_for("calc.py", limit=15), "calc.py", "b - 0", "b - 1", "b + 1").failing
    assert (hang.kind, hang.frames[-1].path) == ("timeout", "calc.py")


@pytest.mark.parametrize(
    "body",
    [
        "while True: print('x' * 9999)",
        "return bytearray(2**33)",
        "return input()",
        "import os; os._exit(0)",
        "import sys; sys.exit(0)",
        "import pytest; pytest.skip()",
        "import signal; signal.alarm(0); signal.pause()",
        "import subprocess; subprocess.Popen(['sleep', '987'], start_new_session=True)",
    ],
)
def test_a_wild_candidate_is_bounded_and_is_not_a_fix(repo, runner_for, body):
    repo.commit(CALC)
    runner = runner_for("calc.py")
    report, judge = runner.report({}), Judge(runner)
    assert judge.trial(report, change(report, "calc.py", "return a - b", body)).kind == "fails"
    assert judge.trial(report, change(report, "calc.py", "a - b", "a + b")).kind == "passes"
    runner.close()
    assert not [p for p in psutil.process_iter(["cmdline"]) if p.info["cmdline"] == ["sleep", "987"]]


def test_getting_further_and_breaking_are_told_apart(repo, runner_for):
    repo.commit({**CALC, "test_zero.py": "from calc import add\n\n\ndef test_zero():\n    assert add(4, 0) == 4\n"})
    runner = runner_for("calc.py")
    report, judge = runner.report({}), Judge(runner)
    assert judge.trial(report, change(report, "calc.py", "a - b", "abs(a) + b")).kind == "further"
    assert judge.trial(report, change(report, "calc.py", "a - b", "b and a + b")).kind == "breaks"
    assert judge.confirm(report, change(report, "calc.py", "a - b", "b and a + b")) is None


def test_uncommitted_edits_rank_first(repo, runner_for):
    code = "def one(a):\n    return a\n\n\ndef two(b):\n    return b\n\n\ndef add(a, b):\n    return one(a) + two(b)\n"
    repo.commit({"calc.py": code, "test_calc.py": TEST})
    repo.write({"calc.py": code.replace("return b", "return -b")})
    assert locate(runner_for("calc.py").report({}))[0].unit.title == "two"


def test_a_huge_ignored_folder_is_seen_but_not_copied(repo, runner_for):
    check = "import os\nassert os.path.getsize('big/blob') == 2**33\n"
    repo.commit({**CALC, ".gitignore": "big/\n", "big/blob": "", "conftest.py": check})
    os.truncate("big/blob", 2**33)  # Sparse, and more than the sandbox could hold.
    assert_judged_rightly(runner_for("calc.py"))


def test_fifty_thousand_files_are_seen_but_not_copied(repo, runner_for):
    repo.commit({**CALC, "conftest.py": "import os\nassert len(os.listdir('data')) == 50_000\n", "data/0": ""})
    repo.write({"pytest.ini": "[pytest]\ntestpaths = test_calc.py\n"})
    for number in range(1, 50_000):
        os.link("data/0", f"data/{number}")
    runner = runner_for("calc.py")
    assert_judged_rightly(runner)
    assert (runner.sandbox.view == repo.root) == (runner.sandbox.hello["kind"] == "namespaces")


def test_nothing_is_added_to_the_projects_import_path(repo, runner_for):
    own = sysconfig.get_path("purelib")
    check = f"import sys\nassert not [p for p in sys.path if 'sandbox/worker' in p or p == {own!r}]\n"
    repo.commit(
        {"calc.py": BUGGY, "test_calc.py": check + UNITTEST, "serve.py": "raise SystemExit", ".gitignore": ".venv"}
    )
    bare_venv(repo.root / ".venv")
    assert_judged_rightly(runner_for("calc.py"))


def test_a_patch_that_passes_by_the_order_of_a_set_is_not_confirmed(repo, runner_for):
    code, test = "def first(words):\n    return words[-1]\n", "from calc import first\n\n\ndef test_first():\n"
    listing = [sys.executable, "-c", "print(''.join(set('abcdefgh')), end='')"]
    lucky = subprocess.check_output(listing, env={"PYTHONHASHSEED": "0"}, text=True)
    repo.commit({"calc.py": code, "test_calc.py": f"{test}    assert first({lucky!r}) == {lucky[0]!r}\n"})
    runner = runner_for("calc.py")
    report, judge = runner.report({}), Judge(runner)
    assert judge.confirm(report, change(report, "calc.py", "words[-1]", "words[0]"))
    assert not judge.confirm(report, change(report, "calc.py", "words[-1]", "list(set(words))[0]"))


def test_a_test_file_that_exits_on_import_is_not_taken_for_clean(repo, runner_for):
    repo.commit({**CALC, "test_calc.py": "import sys\n\nsys.exit(0)\n"})
    with pytest.raises(UserError, match="tests"):
        runner_for("calc.py").report({})


@pytest.mark.skipif(os.getuid() != 0, reason="needs root, to give files away")
def test_files_that_belong_to_another_user(repo, runner_for):
    shutil.rmtree(".git")
    repo.write(CALC)
    for path in repo.root, *repo.root.iterdir():
        os.chown(path, 1234, 1234)
    assert_judged_rightly(runner_for("calc.py"))


def test_a_missing_plugins_fixture_is_not_a_bug(repo, runner_for):
    warm_up = "import calc, pytest\n\n\n@pytest.fixture(autouse=True)\ndef warm_up():\n    calc.add(0, 0)\n"
    repo.commit({**CALC, "conftest.py": warm_up, "test_speed.py": "def test_speed(no_such_fixture):\n    pass\n"})
    report = runner_for("calc.py").report({})
    assert [result.id for result in report.failing] == ["test_calc.py::test_add"]
    assert "no fixture no_such_fixture" in report.others["test_speed.py::test_speed"]


def test_quick_failures_of_another_cause_do_not_hide_a_fix(repo, runner_for):
    never = "".join(f"\n\ndef test_{n}():\n    assert add(1, 1) is None\n" for n in range(4))
    repo.commit({**CALC, "test_a_calc.py": "from calc import add\n" + never})
    runner = runner_for("calc.py")
    report = runner.report({})
    assert Judge(runner).trial(report, change(report, "calc.py", "a - b", "a + b")).kind == "mends"


def test_a_missing_fixture_is_seen_behind_one_that_the_bug_breaks(repo, runner_for):
    check = "import calc, pytest\n\n\n@pytest.fixture(autouse=True)\ndef check():\n    assert calc.add(0, 1) == 1\n"
    repo.commit({**CALC, "test_speed.py": check + "\n\ndef test_speed(no_such_fixture):\n    pass\n"})
    assert (
        "no fixture no_such_fixture" in assert_judged_rightly(runner_for("calc.py")).others["test_speed.py::test_speed"]
    )


def test_every_test_that_hangs_in_one_place_is_a_failure(repo, runner_for):
    tests = "".join(f"\n\ndef test_{n}():\n    assert add(1, {n}) == {n + 1}\n" for n in (1, 0, 2))
    code = "def add(a, b):\n    while b:\n        a, b = a + 1, b - 0\n    return a\n"
    repo.commit({"calc.py": code, "test_calc.py": "from calc import add\n" + tests})
    assert assert_judged_rightly(runner_for("calc.py"), "calc.py", "b - 0", "b - 1", "b + 1").counts == (1, 2)


def test_a_failure_that_only_the_confirming_run_reaches_still_counts(repo, runner_for):
    late = "from calc import add\n\n\ndef test_late():\n    assert add(2, 2) == 4.5\n"
    repo.commit({**CALC, "test_late.py": late})
    runner = runner_for("calc.py")
    report = runner.report({})
    del report.results[report.failing.pop().id]
    assert confirmed_alone(Judge(runner), report, change(report, "calc.py", "a - b", "a + b")).remaining == 1


def test_tests_long_after_a_failure_are_counted_but_traced_only_if_they_matter(repo, runner_for, monkeypatch):
    monkeypatch.setattr("reflexi.agent.testing.reporting.TRACED_EVENTS", 100)
    bodies = ["[add(n, 0) for n in range(10**5)]", "assert add(3, 0) == 3", "assert add(1, 1) == 2"]
    late = "".join(f"\n\ndef test_{n}():\n    {body}\n" for n, body in enumerate(bodies))
    repo.commit({**CALC, "test_late.py": "from calc import add\n" + late})
    runner = runner_for("calc.py", limit=18)
    report, judge = runner.report({}), Judge(runner)
    assert report.counts == (2, 2)
    assert [bool(report.results[f"test_late.py::test_{n}"].lines) for n in (1, 2)] == [False, True]
    lucky = change(report, "calc.py", "a - b", "a + b if b else 0")
    assert judge.trial(report, lucky).kind == "passes"
    assert judge.confirm(report, lucky) is None
    assert judge.trial(report, lucky).kind == "breaks"


ORDERED = """\
import unittest
from calc import add


class T(unittest.TestCase):
    def test_1_sets_up(self):
        T.base = 2

    def test_2_fails(self):
        base = T.base
        self.assertEqual(add(base, 3), 5)

    def test_3_passes(self):
        self.assertEqual(add(T.base, 0), 2)
"""


@pytest.mark.parametrize("command", [None, "python -m unittest"])
def test_tests_that_depend_on_an_earlier_one(repo, runner_for, command):
    repo.commit({"calc.py": BUGGY, "test_calc.py": ORDERED})
    runner = runner_for("calc.py", test=command)
    report = assert_judged_rightly(runner)
    assert [result.kind for result in report.failing] == ["assertion"]
    assert Judge(runner).trial(report, change(report, "calc.py", "a - b", "a + b if b else 0")).kind == "breaks"


def test_breaking_a_test_that_depends_on_another_file_is_not_excused(repo, runner_for):
    late = "import calc\n\n\ndef test_late():\n    assert calc.add(calc.base, 0) == 2\n"
    repo.commit(
        {
            **CALC,
            "test_calc.py": TEST + "\n\ndef test_sets_up():\n    import calc\n    calc.base = 2\n",
            "test_late.py": late,
        }
    )
    runner = runner_for("calc.py")
    report = assert_judged_rightly(runner)
    assert Judge(runner).confirm(report, change(report, "calc.py", "a - b", "a + b if b else 0")) is None


def test_a_suite_too_slow_to_import_is_no_bug_unless_the_code_is_what_hangs(repo, runner_for, monkeypatch):
    monkeypatch.setattr("reflexi.agent.testing.reporting.hang_limit", lambda _: 0.75)
    repo.commit({**CALC, "test_calc.py": "import calc, time\n\ntime.sleep(99) or calc.add\n"})
    with pytest.raises(UserError, match=r"Importing the tests took over .*--time-limit"):
        runner_for("calc.py").report({})
    repo.commit({**CALC, "calc.py": BUGGY + "\n\nwhile add(1, 1) == 0:\n    pass\n"})
    assert [result.kind for result in runner_for("calc.py").report({}).failing] == ["timeout"]


def test_cases_whose_ids_change_in_every_process(repo, runner_for):
    cases = "@pytest.mark.parametrize(('n', 'key'), [(n, uuid.uuid4().hex) for n in range(3)])\n"
    test = (
        f"import uuid, pytest\nfrom calc import add\n\n\n{cases}def test_add(n, key):\n    assert add(5, n) == 5 + n\n"
    )
    repo.commit({"calc.py": BUGGY, "test_calc.py": test})
    assert_judged_rightly(runner_for("calc.py"))


def test_a_case_that_is_gone_stays_missing():
    order = Order()
    order.names(["t::a[1]", "t::a[2]", "t::a[3]", "t::b"])
    assert order.names(["t::a[9]", "t::a[1]", "t::c"]) == {"t::a[2]": "t::a[9]", "t::a[1]": "t::a[1]", "t::c": "t::c"}
