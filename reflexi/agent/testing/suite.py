"""A Python test suite in a sandbox: imported once, then run in forks."""

import math
import shlex
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from reflexi.agent.project.project import TEST_FILE
from reflexi.agent.sandbox.sandbox import Message, Sandbox
from reflexi.agent.testing.behaviour import Observation
from reflexi.agent.testing.order import Order, earlier_in_family
from reflexi.agent.testing.results import Failure, Lack, Lines, Planned, Result

REPEATS = 4
PATIENCE = 2.0  # Beyond a test's own limit, before the whole sandbox is ended.


@dataclass(frozen=True)
class Collected:
    tests: list[str]
    errors: list[Result] = field(default_factory=list)
    """Modules that failed to import. Each id is what its tests' ids would start with."""
    imported: Lines = field(default_factory=dict)
    installed: list[str] = field(default_factory=list)
    complaint: str = ""
    commands: list[str] = field(default_factory=list)
    """The tests that are whole commands, and so show nothing of what they ran."""
    files: Mapping[str, str] = field(default_factory=dict)
    """Each test's file."""


class Suite:
    def __init__(self, sandbox: Sandbox, runner: str | None, args: Sequence[str], order: Order) -> None:
        self.sandbox, self._order = sandbox, order
        self._names: dict[str, str] = {}
        self._runner, self._args = runner, list(args)
        self._files: Mapping[str, bytes] = {}
        self._request: Message = {}
        self._collected = Collected([])
        self._before: dict[str, list[str]] = {}
        self.forkable = False
        self.supplied: Sequence[Lack] = ()
        """What to give stand-ins for."""

    @property
    def command(self) -> str:
        """As the user would type it."""
        if self.runner == "django":
            return shlex.join(["python", self._args[0], "test", *self._args[1:]])
        return shlex.join([*(["pytest"] if self.runner == "pytest" else ["python", "-m", "unittest"]), *self._args])

    @property
    def runner(self) -> str:
        self.sandbox.start()
        return self._runner or ("pytest" if self.sandbox.hello["pytest"] else "unittest")

    def _arguments(self) -> list[str]:
        project = self.sandbox.project
        if self.runner == "pytest" or self._runner:
            return [arg.replace(str(project.root), str(self.sandbox.view)) for arg in self._args]
        # unittest's discovery does not look into a folder that is not a package.
        folders = [f for f in project.folder.iterdir() if TEST_FILE.search(f"{f.name}/") and f.is_dir()]
        loose = [folder.name for folder in folders if not (folder / "__init__.py").exists()]
        return ["discover", "-p", "*test*.py", *(["-s", loose[0]] if loose else [])]

    def _ended(self) -> None:
        self.sandbox.in_session = False
        while self.sandbox.running and "closed" not in (self.sandbox.receive(PATIENCE) or {}):
            pass

    def open(self, files: Mapping[str, bytes], limit: float, detail: bool, only: Sequence[str] = ()) -> Collected:
        """Import the suite over `files`. `only` narrows pytest to the files of these ids."""
        asked = {"detail": detail, "only": sorted({name.split("::")[0] for name in only})}
        same_files = self.sandbox.in_session and self.sandbox.shows(files)
        if not (same_files and asked.items() <= self._request.items()):
            self._files, self._request = files, {"limit": limit, **asked}
            self._collected = self._collect()
        return self._collected

    def _collect(self) -> Collected:
        if self.sandbox.in_session:
            self.sandbox.send(op="close")
            self._ended()
        self.sandbox.show(self._files)
        supply = [(lack.kind, lack.name) for lack in self.supplied]
        self.sandbox.send(op="open", runner=self.runner, args=self._arguments(), supply=supply, **self._request)
        reply = self.sandbox.receive(self._request["limit"] + PATIENCE)
        if reply is None or "closed" in reply:
            self.sandbox.in_session = False
            return Collected([], [Result("", "failed", Failure("crash" if reply else "timeout"))])
        self.sandbox.in_session, self.forkable = True, reply.get("forkable", False)
        if reply.get("ended"):
            self._ended()
        imported = Result.from_message({"id": "", "outcome": "passed", **reply["imported"]}).lines
        errors = [Result.from_message(error) for error in reply["errors"]]
        self._names = self._order.names(list(reply["tests"]))
        files = {name: reply["tests"][now] for name, now in self._names.items()}
        installed, complaint = reply.get("installed", []), reply.get("complaint", "")
        return Collected(list(self._names), errors, imported, installed, complaint, files=files)

    def _exchange(self, plan: Sequence[Planned], **request: object) -> Iterator[Message]:
        """The worker's messages. The last says how the run ended."""
        if not self.sandbox.in_session:
            self._collect()
        tests = []
        for name, limit, floor in plan:
            after = [self._names[other] for other in self._order.after.get(name, ()) if other in self._names]
            tests.append({"id": self._names.get(name, name), "after": after, "limit": limit, "floor": min(floor, 1e9)})
        if self.sandbox.in_session:
            self.sandbox.send(op="run", tests=tests, **request)
        for limit in [*(step.limit for step in plan), PATIENCE, PATIENCE]:
            message = self.sandbox.receive(2 * limit + PATIENCE) if self.sandbox.in_session else {"closed": True}
            if message is None or "closed" in message:
                self.sandbox.in_session, message = False, {"done": "crash" if message else "timeout"}
            elif "done" in message and (request.get("once") or not self.forkable):
                self._ended()
            yield message
            if "done" in message:
                return

    def run(
        self,
        plan: Sequence[Planned],
        *,
        swap: Sequence[Message] | None = None,
        detail: bool = False,
        budget: float = math.inf,
        once: bool = False,
        observe: Message | None = None,
        until: Callable[[Result], object] = lambda _: False,
    ) -> list[Result] | None:
        """Results in order, until a floor, the budget or a candidate's hang. None if `swap` would not be faithful.

        With `once` the tests run in the very process that imported them, as they would for the user.
        `until` is shown each result as it comes, and may end the run.
        """
        results: list[Result] = []
        end, stopped = time.monotonic() + budget, False
        while (rest := plan[len(results) :]) and not stopped:
            left, first = min(end - time.monotonic(), 1e9), len(results)
            for message in self._exchange(rest, swap=swap, detail=detail, budget=left, once=once, observe=observe):
                if (ending := message.get("done")) == "unswappable":
                    return None
                if "observed" in message:
                    behaviour = {key: Observation(**seen) for key, seen in message["observed"].items()}
                    results[-1] = replace(results[-1], behaviour=behaviour)
                    continue
                if stopped or ending == "finished" or len(results) == len(plan):
                    continue
                name = plan[len(results)].id
                lost = Result(name, "failed", Failure("timeout" if ending == "timeout" else "crash"), progress=-1)
                results.append(lost if ending else Result.from_message(message | {"id": name}))
                if results[-1].failure:
                    self._before[name] = [step.id for step in plan[first : len(results) - 1]]
                if (stopped := bool(until(results[-1]))) and not ending:
                    self.sandbox.send(op="stop")
            last = results[-1]
            floored = not last.passed and last.progress < plan[len(results) - 1].floor
            if floored or time.monotonic() > end or (last.kind == "timeout" and not once):
                break
        return results

    def dependent(self, alone: Sequence[Result], limit: float) -> dict[str, Result]:
        """The tests that end otherwise after the earlier ones of their class or file. From now on they are run so."""
        endings = {result.id: result.ending for result in alone if result.id not in self._order.after}
        self._order.after |= {name: earlier_in_family(name, self._names) for name in endings}
        ran = self.run([Planned(name, limit) for name in endings], detail=True, budget=limit / 5) or []
        found = {r.id: r for r in ran if r.ending != endings[r.id] and r.kind != "timeout"}
        for name in endings.keys() - found.keys():
            del self._order.after[name]
        return found

    def polluted(self, name: str, limit: float) -> Result | None:
        """For a test that failed among others and passes alone: its failure, if that follows earlier tests each time.

        From then on it is run after the few that cause it.
        """
        end = time.monotonic() + limit

        def after(earlier: Sequence[str]) -> Result | None:
            self._order.after[name] = earlier
            return next((r for r in self.run([Planned(name, limit)], detail=True) or [] if r.failure), None)

        earlier = self._before.get(name, [])
        found = after(earlier) if earlier else None
        while found and len(earlier) > 1 and time.monotonic() < end:
            halves = earlier[len(earlier) // 2 :], earlier[: len(earlier) // 2]
            if not (half := next((half for half in halves if after(half)), None)):
                break
            earlier = half
        # A test that fails by chance would not keep to the pattern.
        if found and all(time.monotonic() > end or (not after([]) and after(earlier)) for _ in range(REPEATS)):
            self._order.after[name] = earlier
            return found
        self._order.after.pop(name, None)
        return None
