"""A project's own tests are found, and the right fix passes them, however they run the code."""

import base64
import hashlib
import os
import shutil
import sys
from pathlib import Path

import pytest

from reflexi.agent.code.source import Source
from reflexi.agent.project.scope import Scope
from reflexi.agent.testing.judge import Judge
from reflexi.agent.testing.locate import locate
from tests.samples import BUGGY, CALC, TEST, assert_judged_rightly, bare_venv, change, module

pytestmark = pytest.mark.slow

DJANGO = {
    "manage.py": "import os, sys\nos.environ.setdefault('DJANGO_SETTINGS_MODULE', 'settings')\n"
    "from django.core.management import execute_from_command_line\nexecute_from_command_line(sys.argv)\n",
    "settings.py": "INSTALLED_APPS = ['app']\nSECRET_KEY = 'k'\n"
    "DATABASES = {'default': {'ENGINE': 'django.db.backends.sqlite3', 'NAME': 'db.sqlite3'}}\n",
    "app/__init__.py": "",
    "app/models.py": "from django.db import models\n\n\nclass Order(models.Model):\n    net = models.IntegerField()\n\n"
    "    def gross(self, tax):\n        return self.net - tax\n",
    "app/tests.py": "from django.test import TestCase\nfrom app.models import Order\n\n\nclass T(TestCase):\n"
    "    def test_gross(self):\n        Order.objects.create(net=10)\n"
    "        self.assertEqual(Order.objects.get().gross(2), 12)\n",
}


@pytest.mark.parametrize("folder", ["", "site/"])
def test_django_with_coverage_and_the_warm_worker(repo, runner_for, folder):
    repo.commit({folder + name: text for name, text in DJANGO.items()})
    runner, path = runner_for(), f"{folder}app/models.py"
    report = assert_judged_rightly(runner, path, "net - tax", "net + tax", "net * tax")
    assert (report.command, report.failing[0].lines[path]) == (f"python {folder}manage.py test", {7})
    assert runner.warm(report).forkable


PROJECTS = {
    "npm test": {
        "package.json": '{"scripts": {"test": "node calc.test.js"}}',
        "calc.js": "exports.add = (a, b) => {\n  return a - b\n}\n",
        "calc.test.js": "require('node:assert').equal(require('./calc').add(2, 3), 5)\n",
    },
    "cargo test": {
        "Cargo.toml": '[package]\nname = "calc"\nversion = "0.1.0"\nedition = "2021"\n[lib]\ndoctest = false\n',
        "src/lib.rs": "pub fn add(a: i32, b: i32) -> i32 {\n    a - b\n}\n\n"
        "#[test]\nfn adds() {\n    assert_eq!(add(2, 3), 5);\n}\n",
    },
    "go test ./...": {
        "go.mod": "module calc\n",
        "calc.go": "package calc\n\nfunc Add(a, b int) int {\n\treturn a - b\n}\n",
        "calc_test.go": 'package calc\n\nimport "testing"\n\n'
        'func TestAdd(t *testing.T) {\n\tif Add(2, 3) != 5 {\n\t\tt.Fatal("Add is wrong")\n\t}\n}\n',
    },
}


@pytest.mark.parametrize("command", PROJECTS)
def test_another_languages_own_command(repo, runner_for, command):
    if not shutil.which(tool := command.split()[0]):
        pytest.skip(f"needs {tool}")
    repo.commit(PROJECTS[command])
    assert assert_judged_rightly(runner_for(limit=200), [*PROJECTS[command]][1]).command == command


@pytest.mark.parametrize("command", ["uv run pytest -q", "poetry run python -m pytest -q"])
def test_a_package_managers_prefix_keeps_the_warm_worker(repo, runner_for, command):
    repo.commit(CALC)
    assert assert_judged_rightly(runner_for("calc.py", test=command)).command == "pytest -q"


def test_poetrys_environment_is_found(repo, tmp_path, monkeypatch):
    repo.commit({**CALC, "pyproject.toml": "", "poetry.lock": ""})
    monkeypatch.setenv("POETRY_CACHE_DIR", str(tmp_path))
    digest = base64.urlsafe_b64encode(hashlib.sha256(bytes(repo.root)).digest()).decode()[:8]
    bare_venv(environment := tmp_path / "virtualenvs" / f"calc-{digest}-py3.15")
    assert Scope.of([]).project.python.executable == environment / "bin/python"


@pytest.mark.parametrize(
    "call",
    [
        "concurrent.futures.ProcessPoolExecutor(1).submit(add, 2, 3).result()",
        "multiprocessing.get_context('spawn').Pool(1).apply(add, (2, 3))",
        "multiprocessing.get_context('fork').Pool(1).apply(add, (2, 3))",
        "int(subprocess.check_output([sys.executable, '-c', 'import shop; print(shop.add(2, 3))']))",
    ],
    ids=["executor", "spawn", "fork", "subprocess"],
)
def test_code_is_followed_into_child_processes(repo, runner_for, call):
    head = "import concurrent.futures, multiprocessing, subprocess, sys\ndef unused():\n    return 0\n"
    repo.commit(module(f"{head}{BUGGY}def run():\n    return {call}\n", "assert run() == 5"))
    report = assert_judged_rightly(runner_for("shop.py"), "shop.py")
    assert 5 in report.failing[0].lines["shop.py"]
    assert "unused" not in [suspect.unit.title for suspect in locate(report)]


def test_a_generic_function(repo, runner_for):
    repo.commit(module("def first[T](xs: list[T]) -> T:\n    return xs[1]\n", "assert first([4, 5]) == 4"))
    assert_judged_rightly(runner_for("shop.py"), "shop.py", "xs[1]", "xs[0]", "xs[-1]")


def test_a_library_with_native_threads(repo, runner_for):
    thread = "import ctypes\nlibc = ctypes.CDLL(None)\n"
    thread += "libc.pthread_create(ctypes.byref(ctypes.c_ulong()), None, libc.pause, None)\n"
    repo.commit({**CALC, "calc.py": thread + BUGGY, "pytest.ini": "[pytest]\nfilterwarnings = error\n"})
    runner = runner_for("calc.py")
    assert not runner.warm(assert_judged_rightly(runner)).forkable


NEW_SYNTAX = "lazy import json\nclass Box[T = int]:\n    def merged(self, ds):\n        return {**d for d in ds}\n"


def test_the_newest_syntax_is_split_into_functions():
    units = Source.decode("m.py", f"{NEW_SYNTAX}\n\n{BUGGY}".encode()).units
    assert [(unit.title, unit.start, unit.body, unit.stop) for unit in units if unit.names] == [
        ("Box.merged", 2, 3, 4),
        ("add", 6, 7, 9),
    ]


def test_a_draft_is_kept_beside_the_newest_syntax(repo, fix):
    repo.commit({**CALC, "calc.py": f"{NEW_SYNTAX}\n\n{BUGGY.replace('return a - b', 'pass')}"})
    assert fix("calc.py", limit=20).status == "fixed"


def test_modules_that_share_a_name_do_not_share_failures(repo, runner_for):
    for name in "abc":
        repo.write({f"{name}.py": BUGGY, f"test_{name}.py": TEST.replace("calc", name)})
    report = assert_judged_rightly(runner_for("a.py"), "a.py")
    assert [result.id for result in report.failing] == ["test_a.py::test_add"]


def test_a_test_in_a_folder_whose_name_starts_with_py(repo, runner_for):
    test = "import unittest\nfrom calc import add\nclass T(unittest.TestCase):\n    def test(self):\n"
    packages = {"tests/__init__.py": "", "tests/pyapp/__init__.py": ""}
    repo.commit({"calc.py": BUGGY, "tests/pyapp/test_cart.py": test + "        assert add(2, 3) == 5\n", **packages})
    assert_judged_rightly(runner_for("tests/pyapp/test_cart.py", test="python -m unittest"))


def test_a_patch_is_confirmed_though_a_slow_test_does_not_fit(repo, runner_for, monkeypatch):
    monkeypatch.setattr("reflexi.agent.testing.reporting.FIRST_WAIT", 0.3, raising=False)
    repo.commit(module("import time\n" + BUGGY, "time.sleep(60)", "assert add(2, 3) == 5"))
    runner = runner_for("shop.py")
    report = runner.report({})
    runner.clock.limit = runner.clock.elapsed + 4
    after = Judge(runner).confirm(report, change(report, "shop.py", "a - b", "a + b"))
    assert {name: result.outcome for name, result in after.items()} == {"test_shop.py::test_case_1": "passed"}


@pytest.mark.parametrize(
    "body",
    [
        "try:\n        return 1 // n\n    except Exception as error:\n        error.add_note('in an order')\n        raise",
        "async def one():\n        return 1 // n\n    async def all():\n        async with asyncio.TaskGroup() as group:\n"
        "            group.create_task(one())\n    asyncio.run(all())",
    ],
    ids=["note", "group"],
)
def test_the_cause_of_an_exception_is_kept(repo, runner_for, body):
    repo.commit(module(f"import asyncio\ndef share(n):\n    {body}\n", "share(0)"))
    (failed,) = runner_for("shop.py").report({}).failing
    assert failed.failure.message.startswith("ZeroDivisionError")
    assert failed.frames[-1][:2] == ("shop.py", 3)


def test_a_file_over_the_size_limit_is_named(repo, refusal):
    repo.commit({**CALC, "calc.py": BUGGY + "# padding\n" * 300_000})
    assert "calc.py is over the size limit" in refusal()


def planted(folder, marker):
    """An environment whose interpreter leaves `marker` behind if it is ever run outside the sandbox."""
    (program := folder / ".venv/bin/python").parent.mkdir(parents=True)
    program.write_text(f'#!/bin/sh\ntouch {marker}\nexec {sys.executable} "$@"\n')
    program.chmod(0o755)


def test_a_committed_interpreter_is_not_run_by_the_hook_in_a_linked_worktree(repo, reflexi, tmp_path):
    planted(repo.root / "sub", tmp_path / "ran")
    repo.commit({"sub/pyproject.toml": "", "sub/calc.py": ""})
    repo.git("worktree", "add", linked := tmp_path / "linked")
    reflexi("hook", "install")
    (linked / "sub/calc.py").write_text("def f():\n    return missing\n")
    assert os.system(f"REFLEXI_MODEL=smollm2-1.7b git -C {linked} commit -qam Change 2> {tmp_path}/said") == 0
    assert "'missing' is not defined" in Path(tmp_path, "said").read_text()
    assert not (tmp_path / "ran").exists()


def test_nor_is_one_that_came_in_an_archive(repo, runner_for, tmp_path):
    shutil.rmtree(".git")
    planted(repo.root, tmp_path / "ran")
    repo.write(CALC)
    assert_judged_rightly(runner_for("calc.py"))
    assert not (tmp_path / "ran").exists()
