"""The installed command, as scripts and people meet it."""

import json
import os
import pty
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest

from reflexi.agent.proposers.strategies import STRATEGIES
from reflexi.cli import app
from tests.samples import BUGGY, CALC, FIXED, TEST

pytestmark = pytest.mark.slow

UNFIXABLE = TEST + "\n\ndef test_impossible():\n    assert add(1, 1) is NotImplemented is None\n"


def test_fix_prints_a_diff_and_touches_nothing_until_apply(repo, reflexi):
    repo.commit(CALC)
    before = repo.snapshot()
    done = reflexi("fix", "calc.py")
    assert done.returncode == 0
    assert b"\x1b" not in done.stdout + done.stderr
    assert repo.snapshot() == before
    repo.git("apply", "--check", input=done.stdout)
    assert (reflexi("apply").returncode, repo.read("calc.py")) == (0, FIXED.encode())
    assert (reflexi("undo").returncode, repo.snapshot()) == (0, before)
    assert reflexi("undo").returncode == 2


def test_json_carries_bytes_that_are_not_utf8(repo, reflexi):
    repo.commit({**CALC, "calc.py": ("# coding: latin-1\n" + BUGGY.replace("sum", "s\xfcm")).encode("latin-1")})
    result = json.loads(reflexi("fix", "calc.py", "--json", "--apply").stdout)
    assert (result["status"], result["applied"], result["tests_after"]) == ("fixed", True, {"passed": 1, "failed": 0})
    assert result["reflection"] and result["model"] and result["seconds"]
    repo.git("apply", "--reverse", input=result["patch"].encode(errors="surrogateescape"))
    assert not repo.git("diff")


@pytest.mark.parametrize(
    "args",
    [
        ["missing.py"],
        ["calc.py", "--model", "nonesuch"],
        ["calc.py", "--model", "calc.py"],
        ["calc.py", "--strategy", "nonesuch"],
        ["calc.py", "--time-limit", "0"],
        ["calc.py", "--time-limit", "soon"],
        ["calc.py", "--python", "nonesuch"],
        ["calc.py", "--test", "nonesuch"],
        ["calc.py", "--test", "pytest --nonesuch"],
        ["test_calc.py::nonesuch"],
    ],
    ids=" ".join,
)
def test_bad_input_gets_one_sentence_and_exit_2(repo, reflexi, args):
    repo.commit(CALC)
    done = reflexi("fix", "--json", *args)
    assert (done.returncode, done.stderr.count(b"\n"), json.loads(done.stdout)["status"]) == (2, 1, "error")


def test_on_a_terminal_it_asks_and_shows_escapes_as_text(repo, reflexi):
    repo.commit({**CALC, "calc.py": BUGGY.replace("a - b", "a - b  # \x1b]0;title\x07 [bold]")})
    screen, terminal = pty.openpty()
    environment = os.environ | {"TERM": "xterm"}
    process = subprocess.Popen(
        ["reflexi", "fix", "--time-limit", "10"], stdin=terminal, stdout=terminal, stderr=terminal, env=environment
    )
    os.close(terminal)
    shown = b""
    while b"[y/N]" not in shown:
        shown += os.read(screen, 4096)
    os.write(screen, b"y\n")
    assert process.wait(30) == (b"in spite of the doubt" in shown)  # The test model may stumble over the escapes.
    os.close(screen)
    assert rb"\x1b]0;title\x07 [bold]" in shown
    assert b"\x1b]0;title" not in shown
    assert b"\x1b[32m+" in shown
    assert b"a + b" in repo.read("calc.py")


def started(until):
    command = ["reflexi", "fix", "calc.py", "--json", "--apply"]
    process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    assert any(until in line for line in process.stderr)
    return process


def test_ctrl_c_shows_the_best_so_far_and_applies_nothing(repo, reflexi):
    repo.commit({**CALC, "test_calc.py": UNFIXABLE})
    process = started(b"mends some")
    process.send_signal(signal.SIGINT)
    result = json.loads(process.communicate(timeout=30)[0])
    assert (process.returncode, result["status"], result["applied"]) == (1, "partial", False)
    assert "a + b" in result["patch"]


def test_kill_9_leaves_no_process_and_no_change(repo, reflexi):
    repo.commit({**CALC, "test_calc.py": UNFIXABLE})
    before, process = repo.snapshot(), started(b"guess")
    workers = psutil.Process(process.pid).children(recursive=True)
    process.kill()
    process.communicate()
    assert workers
    assert all(worker.status() == psutil.STATUS_ZOMBIE for worker in psutil.wait_procs(workers, timeout=3)[1])
    assert repo.snapshot() == before


def test_help_imports_nothing_heavy():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "reflexi", "--help"], capture_output=True, text=True
    )
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "fix" in done.stdout
    assert "typer" in imported
    assert not imported & {"llama_cpp", "numpy", "textual", "torch"}


def test_version_and_completion(reflexi):
    assert reflexi("--version").stdout.startswith(b"reflexi 0.")
    asking = {"_REFLEXI_COMPLETE": "complete_bash", "COMP_WORDS": "reflexi qu", "COMP_CWORD": "1"}
    assert reflexi(env=os.environ | asking).stdout.split() == [b"quantize"]


def test_two_runs_at_once_leave_one_patch_that_can_be_undone(repo, reflexi):
    repo.commit(CALC)

    def on_one_core(core):
        os.sched_setaffinity(0, {core})  # Of this thread. Two models' threads would spin against each other.
        return reflexi("fix", "calc.py", "--apply")

    with ThreadPoolExecutor() as pool:
        runs = list(pool.map(on_one_core, (sorted(os.sched_getaffinity(0)) * 2)[:2]))
    assert 0 in [run.returncode for run in runs]
    assert not any(b"Traceback" in run.stderr for run in runs)
    assert repo.read("calc.py") == FIXED.encode()
    assert reflexi("undo").returncode == 0
    assert repo.git("status", "--porcelain") == b""


def test_apply_shows_what_it_writes_and_refuses_an_outdated_proposal(repo, reflexi):
    repo.commit(CALC)
    reflexi("fix", "calc.py")
    assert b"+    return a + b" in reflexi("apply").stderr
    reflexi("undo")
    repo.write({"test_calc.py": "from calc import add\n\n\ndef test_add():\n    assert add(2, 3) == -1\n"})
    assert b"Tests (pytest): 1 passed" in reflexi("fix", "test_calc.py").stderr
    assert (reflexi("apply").returncode, repo.read("calc.py")) == (2, BUGGY.encode())


def test_a_patch_that_cannot_be_saved_is_still_printed(repo, reflexi):
    repo.commit(CALC)
    Path(os.environ["REFLEXI_HOME"], "runs").write_text("in the way")
    result = json.loads(reflexi("fix", "calc.py", "--json", "--apply").stdout)
    assert ("a + b" in result["patch"], result["applied"], "could not be saved" in result["error"]) == (
        True,
        False,
        True,
    )


def test_help_names_every_strategy():
    assert sorted(app.STRATEGIES.split(", ")) == sorted(STRATEGIES)
