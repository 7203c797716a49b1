"""Apply and undo leave files all old or all new."""

import json
import os
import resource
import shutil
import signal
from pathlib import Path

import pytest

from reflexi.agent.code.patch import FileChange
from reflexi.agent.errors import UserError
from reflexi.agent.events import Outcome
from reflexi.agent.project import settings
from reflexi.agent.project.store import Store


@pytest.fixture
def store(repo):
    repo.write({"a": "old", "b": "old"})
    store = Store(repo.root)
    store.save(Outcome("fixed", dict.fromkeys("ab", FileChange(b"old", b"new")), effect="token was hunter2"))
    return store


def saved():
    return list(Path(os.environ["REFLEXI_HOME"]).glob("runs/*/*.json"))


def test_a_file_that_changed_is_never_overwritten(repo, store):
    repo.write({"b": "mine"})
    with pytest.raises(UserError, match="b has changed since the patch was made"):
        store.apply()
    with pytest.raises(UserError, match="nothing to undo"):
        store.undo()
    repo.write({"b": "old"})
    store.apply()
    repo.write({"b": "mine"})
    with pytest.raises(UserError, match="b has changed since the patch was applied"):
        store.undo()
    assert (repo.read("a"), repo.read("b")) == (b"new", b"mine")
    assert sorted(os.listdir()) == [".git", "a", "b"]


def test_an_apply_that_was_killed_between_files_can_be_undone(repo, store):
    store.apply()
    repo.write({"b": "old"})
    store.undo()
    assert repo.read("a") == repo.read("b") == b"old"


def test_a_full_disk_changes_nothing(repo, store):
    run = store.save(Outcome("fixed", {"a": FileChange(b"old", b"new"), "b": FileChange(b"old", b"x" * 9999)}))
    limits, handler = resource.getrlimit(resource.RLIMIT_FSIZE), signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
    try:
        with pytest.raises(UserError, match="Could not write"):
            store.apply(run)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert repo.read("a") == repo.read("b") == b"old"
    assert sorted(os.listdir()) == [".git", "a", "b"]


def test_saved_runs_are_private_and_hold_no_values(store):
    (path,) = saved()
    assert path.stat().st_mode & 0o077 == path.parent.stat().st_mode & 0o077 == 0
    assert "hunter2" not in path.read_text()


def test_version_1_opens_and_a_newer_one_is_refused(repo, store):
    (path,) = saved()
    record = {"status": "fixed", "edits": "", "files": {"a": ["b2xk", "djE="]}, "applied": False, "name": path.name}
    path.write_text(json.dumps(record | {"version": 3}))
    with pytest.raises(UserError, match="newer reflexi"):
        store.apply()
    path.write_text(json.dumps(record | {"version": 1}))
    store.apply()
    assert repo.read("a") == b"v1"


def test_undo_takes_back_what_was_applied_last(repo, store):
    earlier = store.save(Outcome("fixed", {"a": FileChange(b"old", b"new")}))
    store.apply(store.save(Outcome("fixed", {"b": FileChange(b"old", b"new")})))
    store.apply(earlier)
    assert list(store.undo().files) == ["a"]
    assert (repo.read("a"), repo.read("b")) == (b"old", b"new")


def test_an_undo_record_outlasts_newer_runs(repo, store, monkeypatch):
    monkeypatch.setattr("reflexi.agent.project.store.KEPT", 2)
    store.apply()
    for _ in range(3):
        store.save(Outcome("fixed", {"c": FileChange(b"old", b"new")}))
    store.undo()
    assert (repo.read("a"), len(saved())) == (b"old", 3)


@pytest.mark.parametrize("damaged", ["", "bmV", "b*V3"])
def test_a_damaged_run_is_never_written(repo, store, damaged):
    (path,) = saved()
    path.write_text(path.read_text().replace('"bmV3"', f'"{damaged}"'))
    with pytest.raises(UserError, match="damaged"):
        store.apply()
    assert repo.read("a") == b"old"


def test_undo_needs_no_room_in_the_data_folder(repo, store, monkeypatch):
    store.apply()
    monkeypatch.setattr("reflexi.agent.project.store.replace", lambda *_: Path("/dev/full").write_text("x"))
    store.undo()
    assert repo.read("a") == b"old"
    with pytest.raises(UserError, match="nothing to undo"):
        store.undo()


def test_what_release_0_1_stored_still_opens(repo):
    """The files under `stored` were written by that release, with the older of two runs applied last."""
    stored, home = Path(__file__).with_name("stored"), Path(os.environ["REFLEXI_HOME"])
    repo.write({"a.py": "A = 2\n", "b.py": "B = 2\n"})
    store = Store(repo.root)
    (folder,) = home.glob("runs/*")
    for when, path in enumerate(sorted(stored.glob("*.json"), reverse=True), 1):
        os.utime(shutil.copy(path, folder), (when, when))
    shutil.copy(stored / "settings.toml", home)
    assert settings.load(repo.root, repo.root).model == "smollm2-360m"
    assert [(run.status, run.outcome.after) for run in store.runs()] == [("fixed", (1, 0))] * 2
    assert [list(store.undo().files) for _ in range(2)] == [["a.py"], ["b.py"]]
    assert (repo.read("a.py"), repo.read("b.py")) == (b"A = 1\n", b"B = 1\n")
    assert list(store.apply().files) == ["b.py"]
