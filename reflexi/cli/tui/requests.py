"""What the user asks for in the app, and the way from there to the session. These block, so they run on a thread."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from reflexi.agent import session
from reflexi.agent.code.patch import Changes, sources_of
from reflexi.agent.events import Event, Working
from reflexi.agent.models.chat import Chat
from reflexi.agent.project.scope import Scope


@dataclass(frozen=True)
class Request(session.Request):
    paths: tuple[str, ...] = ()
    """From the root."""
    tests: tuple[str, ...] = ()

    def _scope(self, root: Path) -> Scope:
        scope = Scope.of([str(root / path) for path in self.paths])
        return replace(scope, tests=(*scope.tests, *self.tests))

    def fix(self, agent: session.Session, root: Path, model: Chat) -> Iterator[Event]:
        yield from agent.fix(self._scope(root), model, self)

    def retest(self, agent: session.Session, root: Path, patch: Changes) -> Iterator[Event]:
        yield Working("Testing this version")
        yield agent.retest(self._scope(root), list(sources_of(patch).values()), patch)


def mentions(text: str, files: Sequence[str]) -> tuple[tuple[str, ...], str]:
    """The @files in a request, and its words without them. A known name may hold spaces."""
    spaced = "".join(f"{re.escape(name)}|" for name in files if " " in name)
    mention = re.compile(rf"(?:\s+(?:in|of))?(?:^|\s+)@({spaced}[^\s@]*[./][^\s@]*\w)")
    by_name = {path.rpartition("/")[2]: path for path in files} | {path: path for path in files}
    return tuple(by_name.get(name, name) for name in mention.findall(text)), mention.sub("", text).strip()
