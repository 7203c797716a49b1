"""Rebuilds a bug from the commit that fixed it: that commit's tree, with one file as its parent had it."""

import io
import re
import shlex
import shutil
import tarfile
from pathlib import Path

from reflexi.agent.code.patch import edits_between
from reflexi.agent.code.source import Source
from reflexi.agent.errors import UserError
from reflexi.agent.project import git
from reflexi.agent.project.home import data_folder
from reflexi.train.data.sources import Row
from reflexi.train.data.tasks import Task


def export(repository: Path, commit: str, folder: Path) -> None:
    """The folder exists only once it is whole."""
    if folder.exists():
        return
    if (archive := git.run(repository, "archive", commit)) is None:
        raise UserError(f"{repository} has no commit {commit}: fetch it there.")
    shutil.rmtree(unfinished := Path(f"{folder}.part"), ignore_errors=True)
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(unfinished, filter="data")
    unfinished.rename(folder)


def _clone(name: str) -> Path:
    clone = data_folder("repositories") / name.replace("/", "--")
    url = f"https://github.com/{name}"
    if not clone.exists() and git.run(clone.parent, "clone", "--bare", url, clone.name) is None:
        raise UserError(f"Could not clone {url}: put a clone of it at {clone}.")
    return clone


def task(row: Row) -> Task:
    name, commit, path = row["repo"], row["fix_commit"], row["source_file"]
    if not (re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", name) and re.fullmatch(r"[0-9a-f]{7,64}", commit)):
        raise ValueError("it needs a repository as OWNER/NAME, and a commit's hash")
    clone, project = _clone(name), name.partition("/")[2]
    export(clone, commit, folder := data_folder("trees") / f"{project}-{commit[:10]}")
    sides = (git.run(clone, "cat-file", "blob", f"{revision}:{path}") or b"" for revision in (f"{commit}^", commit))
    buggy, fixed = (Source.decode(path, data) for data in sides)
    units = (buggy.unit_at(min(edit.start, len(buggy.lines) - 1)) for edit in edits_between(buggy, fixed))
    function = next((unit.title for unit in units if unit and unit.names), None)
    # Old trees have other tests that today's interpreter fails, with the maintainers' fix too.
    test = f"pytest {shlex.quote(row['test_file'])}"
    return Task(folder.name, path, {path: buggy.text}, str(folder), test, {}, function, fixed.text, project)
