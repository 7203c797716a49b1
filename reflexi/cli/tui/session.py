"""The app's side of the agent: a warm model and test worker. Its methods block, so they run on a worker thread."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from reflexi.agent.choosing.proposal import retest
from reflexi.agent.code.patch import Patch, sources_of
from reflexi.agent.errors import UserError
from reflexi.agent.events import Event, Working
from reflexi.agent.loop import Repair
from reflexi.agent.models.loader import Loader
from reflexi.agent.project.scope import Scope
from reflexi.agent.project.settings import Settings
from reflexi.agent.review.inspection import reviewed
from reflexi.agent.session import Workspace
from reflexi.agent.strategy import strategy_named
from reflexi.agent.testing import evidence
from reflexi.agent.testing.runner import TestRunner


@dataclass(frozen=True)
class Request:
    paths: tuple[str, ...] = ()
    """From the root."""
    tests: tuple[str, ...] = ()
    wish: str | None = None
    base: Patch = field(default_factory=dict)
    rejected: frozenset[bytes] = frozenset()


def mentions(text: str, files: Sequence[str]) -> tuple[tuple[str, ...], str]:
    """The @files in a request, and its words without them. A known name may hold spaces."""
    spaced = "".join(f"{re.escape(name)}|" for name in files if " " in name)
    mention = re.compile(rf"(?:\s+(?:in|of))?(?:^|\s+)@({spaced}[^\s@]*[./][^\s@]*\w)")
    by_name = {path.rpartition("/")[2]: path for path in files} | {path: path for path in files}
    return tuple(by_name.get(name, name) for name in mention.findall(text)), mention.sub("", text).strip()


class Session:
    def __init__(self, root: Path, settings: Settings) -> None:
        self._root, self.workspace = root, Workspace(settings)

    def files(self) -> list[str]:
        return sorted(Scope.of([]).sources)

    def report(self) -> Iterator[Event]:
        yield Working("Running the tests")
        yield evidence.checked(self.workspace.runner().report({}, brief=True))

    def _runner(self, request: Request, patch: Patch) -> TestRunner:
        runner = self.workspace.runner([str(self._root / path) for path in request.paths], request.tests)
        for path, change in patch.items():
            if runner.scope.originals[path].data != change.before:  # Going on would undo the user's edit.
                raise UserError(f"{path} has changed since the patch was made: reject it and start again.")
        return runner

    def repair(self, request: Request, loader: Loader) -> Iterator[Event]:
        runner, chosen = self._runner(request, request.base), self.workspace.settings
        options = chosen.seed, request.wish, sources_of(request.base), request.rejected
        yield from reviewed(Repair(runner, loader, strategy_named(chosen.strategy), *options))

    def retest(self, request: Request, patch: Patch) -> Iterator[Event]:
        yield Working("Testing this version")
        yield retest(self._runner(request, patch), list(sources_of(patch).values()))
