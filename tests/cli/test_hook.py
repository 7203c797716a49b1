"""The hook, through real `git commit`."""

import os
import subprocess
from pathlib import Path

import pytest

from tests.samples import BUGGY, CALC, FIXED, TEST

pytestmark = pytest.mark.slow

GOOD = {"calc.py": FIXED, "test_calc.py": TEST}
NOTES = "\n\ndef note():\n    return 1\n"


@pytest.fixture
def commit(repo, reflexi, monkeypatch):
    """Commits with the hook installed, and returns what it printed. Only tests that want a patch get a model."""
    model = os.environ["REFLEXI_MODEL"]
    monkeypatch.setenv("REFLEXI_MODEL", "smollm2-1.7b")

    def run(*args, with_model=False, code=0):
        assert reflexi("hook", "install").returncode == 0
        environment = os.environ | ({"REFLEXI_MODEL": model} if with_model else {})
        done = subprocess.run(
            ["git", "commit", "-qm", "Change", *args], capture_output=True, text=True, env=environment
        )
        assert done.returncode == code, done.stderr
        return done.stderr

    return run


def stage(repo, files):
    repo.write(files)
    repo.git("add", *files)


def test_a_good_commit_is_silent_whatever_the_work_tree_holds(repo, commit):
    stage(repo, GOOD)
    repo.write({"calc.py": BUGGY, "test_calc_untracked.py": "import calc\n\nassert False\n"})
    assert commit() == ""
    stage(repo, {"README": "No source."})
    assert commit() == ""


def test_a_first_commit_with_no_model_gets_the_cause_and_no_download(repo, commit):
    stage(repo, CALC)
    said = commit()
    assert "`assert add(2, 3) == 5` fails: got -1" in said
    assert "reflexi model pull" in said
    assert not list(Path(os.environ["REFLEXI_HOME"]).glob("[md]*/*"))


def test_a_rename_alone_needs_no_model_and_ends_with_a_verdict(repo, commit, reflexi):
    repo.commit(GOOD | {"untested.py": "from calc import add\n"})
    stage(repo, {"calc.py": FIXED.replace("def add", "def plus")})
    assert commit().splitlines()[-1] == "reflexi: this commit breaks something, but goes ahead."
    assert reflexi("apply").returncode == 0
    assert (repo.read("untested.py"), repo.read("test_calc.py")) == (b"from calc import plus\n", TEST.encode())
    assert reflexi("apply", "--tests").returncode == 0
    assert b"plus(2, 3)" in repo.read("test_calc.py")
    assert reflexi("undo").returncode == 0
    assert repo.read("test_calc.py") == TEST.encode()


def test_a_stale_use_is_caught_where_every_test_passes(repo, commit):
    repo.commit(GOOD | {"calc.py": FIXED + NOTES, "untested.py": "import calc\n\ncalc.note()\n"})
    stage(repo, {"calc.py": FIXED + NOTES.replace("note", "memo")})
    assert "+calc.memo()" in commit()


def test_a_partly_staged_file_gets_a_patch_that_apply_tests_again(repo, commit, reflexi):
    repo.commit(GOOD | {"calc.py": FIXED.replace("a + b", "sum([a, b])") + NOTES})
    stage(repo, {"calc.py": BUGGY + NOTES})
    repo.write({"calc.py": "# Unstaged.\n" + BUGGY + NOTES.replace("1", "2")})
    said = commit(with_model=True)
    assert "+    return a + b" in said
    assert "reflexi apply" in said
    assert "restores HEAD" not in said
    assert repo.git("show", "HEAD:calc.py").decode() == BUGGY + NOTES
    assert b"tested again" in reflexi("apply").stderr
    assert repo.read("calc.py").decode() == "# Unstaged.\n" + FIXED + NOTES.replace("1", "2")
    assert not repo.git("diff", "--cached") + repo.git("stash", "list")


def test_commit_all_can_be_blocked_and_a_revert_is_labelled(repo, commit, reflexi):
    repo.commit(GOOD | {"pyproject.toml": "[tool.reflexi]\nhook-blocks = true\n"})
    repo.write({"calc.py": BUGGY})
    index = repo.git("ls-files", "--stage")
    assert "only restores HEAD" in commit("-a", with_model=True, code=1)
    assert (repo.git("ls-files", "--stage"), repo.read("calc.py")) == (index, BUGGY.encode())
    repo.write({"calc.py": BUGGY.replace("a - b", "b - a")})
    assert b"no longer has the lines" in reflexi("apply").stderr


def test_old_failures_are_not_this_commits_through_an_amend_and_renames(repo, commit):
    repo.commit({"calc.py": BUGGY + "\n\ndef other():\n    return missing\n", "test_calc.py": TEST})
    stage(repo, {"calc.py": repo.read("calc.py").decode() + NOTES})
    assert commit("--amend") == ""
    repo.git("mv", "test_calc.py", "test_sums.py")
    assert commit() == ""


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"new.py": "def f(:\n"}, "SyntaxError"),
        ({"new.py": "def f():\n    return missing\n"}, "'missing' is not defined"),
        ({"test_new.py": "def test_f():\n    assert 1 == 2\n"}, "test_new.py::test_f"),
    ],
    ids=["syntax", "name", "test"],
)
def test_what_needs_no_existing_test_is_found(repo, commit, files, cause):
    repo.commit(GOOD)
    stage(repo, files)
    assert cause in commit()


def test_deleting_what_a_test_imports(repo, commit):
    repo.commit(GOOD)
    repo.git("rm", "-q", "--cached", "calc.py")
    assert "No module named 'calc'" in commit()


def test_a_merge_is_not_blamed_for_either_parent(repo, commit):
    repo.commit(GOOD)
    repo.git("switch", "-qc", "side")
    repo.commit({"calc.py": BUGGY})
    repo.git("switch", "-q", "main")
    repo.commit({"other.py": "x = 1\n"})
    repo.git("merge", "--no-commit", "side")
    assert commit() == ""


def test_its_own_failure_never_blocks(repo, commit):
    stage(repo, CALC | {"pyproject.toml": "[tool.reflexi]\nhook-blocks = true\nhook-time-limit = 0.01\n"})
    assert "did not check" in commit()


def test_an_existing_hook_keeps_its_name_and_its_veto_in_a_worktree(repo, commit, reflexi, monkeypatch, tmp_path):
    repo.commit(GOOD)
    (hook := tmp_path / "hooks" / "pre-commit").parent.mkdir()
    hook.write_text(script := '#!/usr/bin/env bash\necho "I am $(basename "$0")" >&2\n[[ ! -e veto ]]\n')
    hook.chmod(0o750)
    repo.git("config", "core.hooksPath", hook.parent)
    repo.git("worktree", "add", "../linked")
    monkeypatch.chdir("../linked")
    Path("calc.py").write_text(BUGGY)
    assert commit("-a").startswith("I am pre-commit\nreflexi: this commit breaks 1 check")
    Path("veto").touch()
    commit("--allow-empty", code=1)
    assert [reflexi("hook", "uninstall").returncode for _ in range(2)] == [0, 2]
    assert (hook.read_text(), hook.stat().st_mode & 0o777, os.listdir(hook.parent)) == (script, 0o750, ["pre-commit"])


def test_under_the_pre_commit_program(repo, reflexi, tmp_path, monkeypatch):
    monkeypatch.setenv("PRE_COMMIT_HOME", str(tmp_path / "cache"))
    repo.commit({".pre-commit-hooks.yaml": (Path(__file__).parents[2] / ".pre-commit-hooks.yaml").read_bytes()})
    revision = repo.git("rev-parse", "HEAD").decode().strip()
    config = f"repos:\n- repo: {repo.root}\n  rev: '{revision}'\n  hooks:\n  - id: reflexi\n"
    repo.commit(GOOD | {".pre-commit-config.yaml": config})
    subprocess.run(["pre-commit", "install"], check=True, capture_output=True)
    stage(repo, {"calc.py": BUGGY})
    done = subprocess.run(["git", "commit", "-m", "Change"], capture_output=True, text=True, check=True)
    assert "+    return a + b" in done.stderr


def test_a_module_that_was_never_added(repo, commit):
    repo.commit(GOOD)
    repo.write({"rounding.py": "PLACES = 2\n"})
    stage(repo, {"calc.py": "import rounding\n" + FIXED})
    assert "git add rounding.py" in commit()


def test_a_test_that_imports_lazily(repo, commit):
    repo.commit({"calc.py": FIXED, "test_sums.py": "lazy " + TEST})
    stage(repo, {"calc.py": BUGGY})
    assert "test_sums.py::test_add" in commit()


def test_the_critic_setting_is_kept(repo, commit):
    repo.commit(GOOD)
    Path(os.environ["REFLEXI_HOME"], "settings.toml").write_text("critic = 'smollm2-360m'\n")
    stage(repo, {"calc.py": BUGGY})
    assert "reflexi model pull" in commit(with_model=True)
