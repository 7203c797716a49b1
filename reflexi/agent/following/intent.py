"""What the uncommitted edits set out to do, and the patch that finishes it."""

import ast
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from reflexi.agent.clock import Clock
from reflexi.agent.code.patch import Patch, edits_between
from reflexi.agent.code.source import Source
from reflexi.agent.code.spans import nodes
from reflexi.agent.code.syntax import PYTHON, language_of
from reflexi.agent.errors import UserError
from reflexi.agent.following.draft import Draft, arguments_of
from reflexi.agent.following.refactorings import Refactoring, definitions, refactorings
from reflexi.agent.following.values import NewValue, new_values
from reflexi.agent.project import git
from reflexi.agent.project.project import TEST_FILE
from reflexi.agent.project.scope import Scope

MOST_FILES = 200  # More changed files than these are a merge or a reformatting, and not one intent.


def _calls_on(source: Source, rows: range) -> list[str]:
    calls = (node for node in nodes(source) if isinstance(node, ast.Call))
    return [arguments_of(call) for call in calls if call.lineno <= rows.stop and rows.start < (call.end_lineno or 0)]


class Followed(NamedTuple):
    patch: Patch
    """It holds tests too, and files that are out of scope."""
    left: list[str]
    unsure: list[str]


@dataclass
class Intent:
    scope: Scope
    clock: Clock

    @cached_property
    def _changed(self) -> list[str]:
        project = self.scope.project
        options = ["--name-only", "--no-renames", *["--cached"] * project.staged, "HEAD"]
        names = git.names(project.root, "diff-index", *options) if project.tracked else []
        names += [name for name, tag in project.listing.items() if tag == "?"] if names and not project.staged else []
        names = [name for name in names if language_of(name).grammar]
        return names * (len(names) <= MOST_FILES)

    @cached_property
    def before(self) -> dict[str, Source]:
        """The changed source files, as they were committed."""
        found = {}
        for path in self._changed:
            with suppress(UserError):
                if (data := git.content(self.scope.project.root, "HEAD", path)) is not None:
                    found[path] = Source.decode(path, data)
        return found

    @cached_property
    def after(self) -> dict[str, Source]:
        return {source.path: source for source in filter(None, map(self.scope.originals.readable, self._changed))}

    @cached_property
    def refactorings(self) -> list[Refactoring]:
        def python(side: Mapping[str, Source]) -> dict[str, Source]:
            return {path: s for path, s in side.items() if s.language is PYTHON and not TEST_FILE.search(path)}

        return refactorings(python(self.before), python(self.after))

    @cached_property
    def new_values(self) -> list[NewValue]:
        paths = (path for path in self.after if path in self.before and not TEST_FILE.search(path))
        return [value for path in paths for value in new_values(self.before[path], self.after[path])]

    def is_undone_by(self, patch: Patch) -> bool:
        """Whether a patch gives a definition its old name, signature or value back."""
        added = {(source.path, line) for source, edit in patch.edits for line in edit.lines}
        if any((value.source.path, *value.undoing.lines) in added for value in self.new_values):
            return True
        for change, source in ((change, source) for change in self.refactorings for source in patch.sources):
            now = definitions(source)
            if source.path == change.new.source.path and change.new.names:
                kept = now.get(change.new.names)
                if not kept or kept.signature != change.new.signature:
                    return True
            gone = change.renames or change.moves
            if gone and source.path == change.old.source.path and change.old.names in now:
                return True
        return False

    def _written(self) -> Iterator[tuple[str, str]]:
        """In each stretch that changed, the calls that differ from those that stood in their places."""
        for path, new in self.after.items():
            old = self.before.get(path) or Source.decode(path, b"")
            shift = 0
            for edit in edits_between(old, new):
                was = _calls_on(old, range(edit.start, edit.stop))
                now = _calls_on(new, range(edit.start + shift, edit.start + shift + len(edit.lines)))
                yield from ((path, text) for at, text in enumerate(now) if [text] != was[at : at + 1])
                shift += len(edit.lines) - (edit.stop - edit.start)

    @cached_property
    def followed(self) -> Followed:
        if not (found := self.refactorings):
            return Followed(Patch(), [], [])
        from reflexi.agent.following import calls, moves, renames  # The hook has no use for these on most commits.

        paths = [p for p in self.scope.project.files if p.endswith(".py") and "/site-packages/" not in p]
        files = {source.path: source for source in filter(None, map(self.scope.originals.readable, paths))}
        draft = Draft(dict(files), set(self._written()), self.clock)
        renames.follow(draft, [change for change in found if not change.old.names])
        for move in (change for change in found if change.moves):
            moves.follow(draft, move)
        renames.follow(draft, [change for change in found if change.old.names and change.renames])
        calls.follow(draft, [change for change in found if change.changes_calls])
        changed = (source for path, source in draft.files.items() if source is not files[path])
        return Followed(Patch.between(files, changed, "following"), draft.left, draft.unsure)
