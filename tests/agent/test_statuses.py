"""`clean` means that the tests for this code ran and passed. These are the ways in which they may not have."""

import json
import shutil

import pytest

from tests.samples import FIXED, assert_judged_rightly, module

pytestmark = pytest.mark.slow

CART = "def add(item, cart=[]):\n    cart.append(item)\n    return cart\n"
TOTAL = "def total(prices):\n    return sum(prices)\n"
OTHER = {"test_other.py": "def test_other():\n    pass\n"}


def test_a_test_that_fails_only_after_another_is_a_repeatable_failure(repo, fix):
    repo.commit(module(CART, 'assert add("a") == ["a"]', 'assert add("b") == ["b"]'))
    outcome = fix("shop.py")
    assert (outcome.status, outcome.after) == ("fixed", (2, 0))
    assert b"cart=None" in outcome.patch["shop.py"].after


def test_so_is_one_that_fails_only_after_another_file(repo, runner_for):
    earlier = {"test_a.py": "import shop\n\n\ndef test_a():\n    shop.add('a')\n\n\ndef test_b():\n    pass\n"}
    repo.commit(module(CART, 'assert add("b") == ["b"]') | earlier)
    assert [result.id for result in runner_for("shop.py").report({}).failing] == ["test_shop.py::test_case_0"]


@pytest.mark.parametrize("head", ["import cart\ntotal = lambda xs: cart.total(xs)", "from cart import total"])
def test_a_definition_under_the_wrong_name(repo, fix, head):
    test = f"{head}\n\n\ndef test_total():\n    assert total([1, 2]) == 3\n"
    repo.commit({"cart.py": TOTAL.replace("total", "totl"), "test_cart.py": test} | OTHER)
    assert fix("cart.py").patch["cart.py"].after.decode() == TOTAL


def test_only_a_test_decides_that_a_definition_is_misnamed(repo, runner_for):
    code = "class Cart:\n    def totl(self):\n        return 0\n"
    repo.commit(module(code + "def pay():\n    return Cart().total()\n", "Cart().total()", "pay()"))
    assert [names for _, *names in runner_for("shop.py").report({}).misnamed] == [["totl", "total"]]
    assert not runner_for("test_shop.py::test_case_1").report({}).misnamed


def test_tests_that_did_not_run(repo, fix):
    repo.commit(
        module("import time\n" + FIXED, *["time.sleep(0.5)\nassert add(1, 1) == 2"] * 20, "assert add(1, 1) == 3")
    )
    outcome = fix("shop.py", limit=4)
    assert outcome.status == "unchecked"
    assert "of the tests did not run" in outcome.notes[-1]


def test_a_wrong_value_in_a_data_file(repo, fix, runner_for):
    test = "import json\n\n\ndef test_vat():\n    assert json.load(open('rates.json'))['vat'] == 19\n"
    repo.commit({"rates.json": '{"vat": 91}\n', "test_rates.py": test, "shop.py": FIXED})
    assert (fix().status, fix("shop.py").status) == ("unchecked", "clean")
    assert_judged_rightly(runner_for("rates.json"), "rates.json", "91", "19", "20")


def test_a_file_that_no_test_reads_cannot_be_checked(repo, refusal):
    notebook = {"cells": [{"cell_type": "code", "source": ["assert 1 == 2"]}]}
    repo.commit({"shop.ipynb": json.dumps(notebook)} | OTHER)
    assert "shop.ipynb, so it cannot be checked" in refusal("shop.ipynb")


def test_a_flaky_test_is_not_clean(repo, fix):
    check = "add(1, 1)\nseen = os.path.exists('seen')\nopen('seen', 'w')\nassert seen"
    repo.commit(module("import os\n" + FIXED, check))
    assert fix("shop.py").status == "unchecked"


def test_a_test_that_passes_its_own_time_limit(repo, runner_for):
    code = "import time\ndef wait(job):\n    while time.time() > job:\n        time.sleep(0.01)\n    return True\n"
    test = "import pytest, shop\n\n\n@pytest.mark.timeout(0.2)\ndef test_wait():\n    assert shop.wait(5)\n"
    repo.commit({"shop.py": code, "test_shop.py": test, "pytest.ini": "[pytest]\naddopts = -p pytest_timeout\n"})
    assert_judged_rightly(runner_for("shop.py"), "shop.py", "> job", "< job", ">= job")


def test_a_test_that_takes_the_alarm_signal(repo, runner_for):
    code = "import signal, time\ndef wait(n):\n    while n:\n        time.sleep(0.01)\n"
    repo.commit(module(code, "signal.signal(signal.SIGALRM, print)\nsignal.alarm(99)\nwait(1)"))
    assert [result.frames[-1].path for result in runner_for("shop.py").report({}).failing] == ["shop.py"]


@pytest.mark.skipif(not shutil.which("npm"), reason="needs npm")
def test_every_suite_of_a_mixed_project_is_run(repo, runner_for):
    web = {"web/package.json": '{"scripts": {"test": "node -e process.exitCode=1"}}'}
    repo.commit(module(FIXED, "assert add(1, 1) == 2") | web)
    report = runner_for().report({})
    assert (report.also_passed, [result.id for result in report.failing]) == (["pytest"], ["cd web && npm test"])
