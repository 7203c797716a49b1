"""The sandbox's guards, tried only against files and listeners that these tests make."""

import os
import shlex
import socket
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

import pytest

from reflexi.agent.errors import UserError
from reflexi.agent.sandbox import jail, sandbox
from reflexi.agent.testing.results import Planned
from tests.samples import BUGGY, CALC, FIXED, TEST, assert_judged_rightly

pytestmark = pytest.mark.slow


@pytest.fixture(params=sandbox.KINDS)
def attempt(request, repo, runner_for, monkeypatch):
    """Runs Python source in each kind of sandbox, and says whether it succeeded."""
    monkeypatch.setattr(sandbox, "KINDS", [request.param])
    repo.commit(CALC)

    def run(code, **options):
        harness = runner_for("calc.py", test=f"python -c {shlex.quote(code)}", **options).new_harness()
        try:
            harness.sandbox.start()
        except UserError as error:
            pytest.skip(str(error))
        try:
            return harness.run([Planned("", 10)])[0].passed
        finally:
            harness.sandbox.close()

    run.kind = request.param
    return run


def test_writes_land_in_a_private_view(attempt, repo):
    before = repo.snapshot()
    assert attempt("import os, tempfile; open('new', 'w'); os.unlink('calc.py'); tempfile.mkstemp()")
    attempt(f"open({str(repo.root / 'test_calc.py')!r}, 'w')")
    assert repo.snapshot() == before


def test_a_readable_folder_is_not_writable(attempt, tmp_path):
    (outside := tmp_path / "outside").mkdir()
    (file := outside / "file").write_text("kept")
    allow = [f"read:{outside}"]
    assert attempt(f"assert open({str(file)!r}).read() == 'kept'", allow=allow)
    assert not attempt(f"open({str(file)!r}, 'w')", allow=allow)
    assert not attempt(f"import os; os.unlink({str(file)!r})", allow=allow)
    assert file.read_text() == "kept"


def test_home_and_secrets_are_out_of_reach(attempt, tmp_path, monkeypatch):
    (home := tmp_path / "home").mkdir()
    (home / "key").write_text("secret")
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("ODDLY_NAMED", "secret")
    assert not attempt(f"open({str(home / 'key')!r}).read()")
    assert attempt("import os; assert 'secret' not in os.environ.values()")
    assert attempt("import os; assert os.environ['ODDLY_NAMED']", allow=["env:ODDLY_NAMED"])


def test_outside_listeners_are_out_of_reach(attempt, tmp_path_factory):
    path = str(tmp_path_factory.mktemp("s") / "s")
    with socket.create_server(("127.0.0.1", 0)) as tcp, socket.create_server(path, family=socket.AF_UNIX):
        connect = f"import socket; socket.create_connection({tcp.getsockname()!r}, 2)"
        assert not attempt(connect)
        assert attempt(connect, allow=["network"])
        assert not attempt(f"import socket; socket.socket(socket.AF_UNIX).connect({path!r})")


def test_loopback_is_private_where_there_are_namespaces(attempt):
    own = "import socket; s = socket.create_server(('127.0.0.1', 0)); socket.create_connection(s.getsockname())"
    assert attempt(own) == (attempt.kind == "namespaces")


def test_without_a_sandbox_the_flag_is_named(repo, runner_for, monkeypatch):
    monkeypatch.setattr(sandbox, "KINDS", [])
    repo.commit(CALC)
    with pytest.raises(UserError, match="--no-sandbox"):
        runner_for("calc.py").report({})
    before = repo.snapshot()
    assert runner_for("calc.py", sandbox=False).report({}).failing
    assert repo.snapshot() == before


def test_a_failure_that_the_sandbox_caused_names_the_allowance(repo, runner_for, monkeypatch, tmp_path):
    monkeypatch.setenv("OFFSET", "0")
    (data := tmp_path / "data").write_text("0")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        needs = {
            "env:OFFSET": "int(os.environ.get('OFFSET', 1))",
            f"read:{data}": f"int(open({str(data)!r}).read())",
            "network": f"(not socket.create_connection({listener.getsockname()!r}))",
        }
        for allowance, zero in needs.items():
            repo.write(
                {"calc.py": "import os, socket\n" + FIXED.replace("a + b", f"a + b + {zero}"), "test_calc.py": TEST}
            )
            with pytest.raises(UserError, match=f"sandbox.*--allow {allowance}"):
                runner_for("calc.py").report({})
            assert runner_for("calc.py", allow=[allowance]).report({}).counts == (1, 0)


def test_the_home_folder_is_never_taken_for_a_project(repo, runner_for, monkeypatch):
    repo.commit({**CALC, "own/calc.py": FIXED})
    monkeypatch.setenv("HOME", str(repo.root))
    with pytest.raises(UserError, match="its own folder"):
        runner_for("calc.py")
    assert runner_for("own/calc.py").scope.project.root == repo.root / "own"


def test_an_ordinary_suite_under_landlock_alone(repo, runner_for, refusal, monkeypatch):
    monkeypatch.setattr(sandbox, "KINDS", ["landlock"])
    if jail.landlock_version() < 3:
        pytest.skip("needs Landlock")
    monkeypatch.delenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD")
    repo.commit({**CALC, "calc.py": FIXED, "pytest.ini": "[pytest]\naddopts = -n 2 --reruns 1\n"})
    assert runner_for("calc.py").report({}).counts == (1, 0)
    repo.write({"calc.py": "import multiprocessing\nLOCK = multiprocessing.get_context('fork').Lock()\n" + FIXED})
    assert "--allow shm" in refusal("calc.py")
    assert runner_for("calc.py", allow=["shm"]).report({}).counts == (1, 0)


@pytest.mark.skipif(os.getuid() != 0, reason="needs root, to give files away")
def test_a_folder_in_another_group(repo, runner_for):
    repo.commit({"pkg/calc.py": BUGGY, "test_calc.py": TEST.replace("from calc", "from pkg.calc")})
    os.chown("pkg", 0, 1234)
    assert_judged_rightly(runner_for("pkg/calc.py"), "pkg/calc.py")


@pytest.mark.skipif(os.getuid() != 0, reason="these tests are already running as such a user")
def test_all_of_this_as_a_user_who_is_not_root():
    account = {"user": 65534, "group": 65534, "extra_groups": []}
    with tempfile.TemporaryDirectory() as home:
        os.chown(home, 65534, 65534)
        # An environment of that user's own, since the way to this one's interpreter may lead through root's home.
        root, python = Path(__file__).parents[2], f"{home}/venv/bin/python"
        variables = {"HOME": home, "PATH": os.environ["PATH"]}
        options = account | {"env": variables, "cwd": root}
        pytest_as_user = [python, "-B", "-m", "pytest", "-p", "no:cacheprovider", "-n0", "-q"]
        try:
            subprocess.run(
                [os.path.realpath(sys.executable), "-m", "venv", "--without-pip", f"{home}/venv"], check=True, **options
            )
            (site,) = Path(home).glob("venv/lib/python*/site-packages")
            (site / "shared.pth").write_text(f"{sysconfig.get_path('purelib')}\n{root}\n")
            subprocess.run([python, "-c", "import reflexi, pytest"], check=True, **options)
        except OSError, subprocess.CalledProcessError:
            pytest.skip("this checkout or its Python is closed to other users")
        done = subprocess.run([*pytest_as_user, __file__], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout
