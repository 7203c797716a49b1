"""Apply and undo leave files all old or all new."""

import json
import os
import resource
import signal
from pathlib import Path

import pytest

from reflexi.agent.code.patch import FileChange
from reflexi.agent.errors import UserError
from reflexi.agent.events import Outcome
from reflexi.agent.storage.store import Store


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


def test_a_full_disk_changes_nothing(repo, store, monkeypatch):
    run = store.save(Outcome("fixed", {"a": FileChange(b"old", b"new"), "b": FileChange(b"old", b"x" * 9999)}))
    monkeypatch.setattr(store, "_write", lambda run: None)  # As if only the project's disk were full.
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
    path.write_text(json.dumps(record | {"version": 2}))
    with pytest.raises(UserError, match="newer reflexi"):
        store.apply()
    path.write_text(json.dumps(record | {"version": 1}))
    store.apply()
    assert repo.read("a") == b"v1"
