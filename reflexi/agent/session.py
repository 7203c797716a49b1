"""The one way in, for the commands, the app, the hook and evaluation."""

import os
from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from random import Random

from reflexi.agent.clock import Clock
from reflexi.agent.code.patch import Changes, sources_of
from reflexi.agent.code.source import Source
from reflexi.agent.errors import UserError
from reflexi.agent.events import Event, Outcome, Reflected, Tried, Working
from reflexi.agent.following.intent import Intent
from reflexi.agent.models.chat import Chat
from reflexi.agent.probing.tracebacks import crashes_in, without_traceback
from reflexi.agent.project.scope import Scope
from reflexi.agent.project.settings import Settings
from reflexi.agent.proposers.papers.problem import Author
from reflexi.agent.proposers.strategies import Strategy, strategy_named
from reflexi.agent.ranking.conclusion import retest
from reflexi.agent.sandbox.exposure import Allowances
from reflexi.agent.testing import evidence
from reflexi.agent.testing.cases import scratch
from reflexi.agent.testing.runner import TestRunner
from reflexi.agent.trace import Trace, tracing
from reflexi.agent.workflows.crash import from_crash
from reflexi.agent.workflows.explain import explained, is_question
from reflexi.agent.workflows.fix import Repair
from reflexi.agent.workflows.review.inspection import reviewed
from reflexi.agent.workflows.write import Composer, file_author


@dataclass(frozen=True)
class Request:
    wish: str | None = None
    """A hint where something fails, and an instruction where nothing does."""
    log: str = ""
    """Output that may hold a traceback, as the wish may."""
    base: Changes = field(default_factory=dict)
    """An earlier patch to go on from."""
    rejected: frozenset[bytes] = frozenset()
    """The fingerprints of patches that the user has turned down."""
    inspects: bool = True
    """Whether to look for bugs where nothing fails."""
    searches: bool = True
    """Whether a model is at hand. Without one, only the user's own edits are followed through."""
    trace: Path | None = None


def _stamps(scope: Scope) -> list[tuple[str, int, int]]:
    paths = (os.path.join(scope.project.root, name) for name in scope.project.files)
    return [(path, (status := os.stat(path)).st_ctime_ns, status.st_size) for path in paths if os.path.exists(path)]


def _workflow(repair: Repair, request: Request) -> Iterator[Event]:
    if crashes := crashes_in(request.wish or "") or crashes_in(request.log):
        return from_crash(repair, crashes)
    if is_question(request.wish or ""):
        return explained(repair, request.wish or "")
    return reviewed(repair) if request.inspects else repair.events()


class Session:
    """Its methods block, and each request's events end with an Outcome unless it raises UserError."""

    def __init__(self, settings: Settings, clock: Clock | None = None, *, warm: bool = False) -> None:
        """A `warm` one keeps its test worker from one request to the next."""
        self.settings, self.clock, self._warm = settings, clock or Clock(settings.time_limit), warm
        self.strategy: Strategy = strategy_named(settings.strategy)
        self._runner: TestRunner | None = None
        self._state: object = None

    def runner(self, scope: Scope) -> TestRunner:
        """The worker restarts once any of the project's files has changed, since it may have imported that one."""
        state = (scope.project.folder, _stamps(scope)) if self._warm else scope
        if self._runner and self._warm and state == self._state:
            self._runner.turn_to(replace(scope, project=self._runner.scope.project))
        elif not (self._runner and state is self._state):
            self.close()
            self._runner, self._state = TestRunner.under(self.settings, scope, self.clock), state
        return self._runner

    def close(self) -> None:
        if self._runner:
            self._runner.close()

    def _runner_for(self, scope: Scope, base: Changes) -> TestRunner:
        for path, change in base.items():
            if scope.originals[path].data != change.before:  # Going on would undo the user's edit.
                raise UserError(f"{path} has changed since the patch was made: reject it and start again.")
        return self.runner(scope)

    def check(self, scope: Scope) -> Iterator[Event]:
        """What fails, with no search. It ends with no Outcome."""
        yield Working("Running the tests")
        yield evidence.checked(self.runner(scope).report({}, brief=True))

    def fix(self, scope: Scope, model: Chat, request: Request, **about: object) -> Iterator[Event]:
        """`about` is for the trace, beside what a replay needs."""
        runner, settings = self._runner_for(scope, request.base), self.settings
        wish = without_traceback(request.wish or "") or None
        repair = Repair(runner, model, self.strategy, settings.seed, wish, sources_of(request.base), request.rejected)
        repair.searches = request.searches
        repair.intent = None if request.base else Intent(runner.scope, self.clock)
        project, paths = runner.scope.project, [*scope.files, *scope.folders, *scope.tests]
        facts = {"project": project.root, "paths": paths, "test": settings.test, "python": project.python.executable}
        with tracing(
            request.trace, **facts, model=model.name, strategy=settings.strategy, seed=settings.seed, **about
        ) as trace:
            model.trace = trace
            try:
                for event in _workflow(repair, request):
                    if trace and not (isinstance(event, Tried) or (isinstance(event, Reflected) and not event.done)):
                        trace(
                            type(event).__name__.lower(), **event.plain if isinstance(event, Outcome) else vars(event)
                        )
                    yield event
            finally:
                model.trace = Trace()

    def retest(self, scope: Scope, sources: Sequence[Source], base: Changes | None = None) -> Outcome:
        """Judge a patch that the user put together, such as some hunks of a proposal."""
        return retest(self._runner_for(scope, base or {}), sources)

    def composer(self, author: Author) -> Composer:
        return Composer(author, self.strategy, self.settings.seed)

    def write(self, model: Chat, task: str, name: str, python: Path) -> Generator[Event, None, None]:
        """Drafts run in an empty folder, so they can import what is installed but see none of the user's files."""
        allowances = Allowances.parse(self.settings.allow, sandbox=self.settings.sandbox)
        with scratch(str(python), allowances, self.clock) as sandbox:
            author = file_author(
                sandbox, model, f"solution{Path(name).suffix or '.py'}", task, Random(self.settings.seed)
            )
            yield from self.composer(author).written(name)
