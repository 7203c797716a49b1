"""A Python test suite in a sandbox: imported once, then run in forks."""

import math
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from reflexi.agent.checks.results import Failure, Lines, Planned, Result
from reflexi.agent.checks.roster import Roster
from reflexi.agent.checks.sandbox import Message, Sandbox
from reflexi.agent.repository.project import TEST_FILE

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


class Suite:
    def __init__(self, sandbox: Sandbox, runner: str | None, args: Sequence[str], roster: Roster) -> None:
        self.sandbox, self._roster = sandbox, roster
        self._names: dict[str, str] = {}
        self._runner, self._args = runner, list(args)
        self._files: Mapping[str, bytes] = {}
        self._request: Message = {}
        self._collected = Collected([])
        self.forkable = False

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
        self.sandbox.send(op="open", runner=self.runner, args=self._arguments(), **self._request)
        reply = self.sandbox.receive(self._request["limit"] + PATIENCE)
        if reply is None or "closed" in reply:
            self.sandbox.in_session = False
            return Collected([], [Result("", "failed", Failure("crash" if reply else "timeout"))])
        self.sandbox.in_session, self.forkable = True, reply.get("forkable", False)
        if reply.get("ended"):
            self._ended()
        imported = Result.from_message({"id": "", "outcome": "passed", **reply["imported"]}).lines
        errors = [Result.from_message(error) for error in reply["errors"]]
        self._names = self._roster.names(reply["tests"])
        return Collected(list(self._names), errors, imported, reply.get("installed", []), reply.get("complaint", ""))

    def _exchange(self, plan: Sequence[Planned], **request: object) -> tuple[list[Message], str]:
        if not (self.sandbox.in_session):
            self._collect()
        if not self.sandbox.in_session:
            return [], "crash"
        tests = []
        for name, limit, floor in plan:
            after = [self._names[other] for other in self._roster.prerequisites(name, self._names)]
            tests.append({"id": self._names.get(name, name), "after": after, "limit": limit, "floor": min(floor, 1e9)})
        self.sandbox.send(op="run", tests=tests, **request)
        messages: list[Message] = []
        while True:
            limit = plan[len(messages)].limit if len(messages) < len(plan) else PATIENCE
            message = self.sandbox.receive(limit + PATIENCE)
            if message is None or "closed" in message:
                self.sandbox.in_session = False
                return messages, "crash" if message else "timeout"
            if "done" in message:
                if request.get("once") or not self.forkable:
                    self._ended()
                return messages, message["done"]
            messages.append(message)

    def run(
        self,
        plan: Sequence[Planned],
        *,
        swap: Message | None = None,
        detail: bool = False,
        budget: float = math.inf,
        once: bool = False,
    ) -> list[Result] | None:
        """Results in order, until a floor, the budget or a candidate's hang. None if `swap` would not be faithful.

        With `once` the tests run in the very process that imported them, as they would for the user.
        """
        results: list[Result] = []
        end = time.monotonic() + budget
        while rest := plan[len(results) :]:
            left = min(end - time.monotonic(), 1e9)
            messages, ending = self._exchange(rest, swap=swap, detail=detail, budget=left, once=once)
            if ending == "unswappable":
                return None
            results += (Result.from_message(m | {"id": step.id}) for m, step in zip(messages, rest, strict=False))
            if ending != "finished" and len(messages) < len(rest):
                failure = Failure("timeout" if ending == "timeout" else "crash")
                results.append(Result(rest[len(messages)].id, "failed", failure, progress=-1))
            last = results[-1]
            floored = not last.passed and last.progress < plan[len(results) - 1].floor
            if floored or time.monotonic() > end or (last.kind == "timeout" and not once):
                break
        return results

    def dependent(self, alone: Sequence[Result], limit: float) -> dict[str, Result]:
        """The tests that end otherwise after the earlier ones of their class or file. From now on they are run so."""
        endings = {result.id: result.ending for result in alone if result.id not in self._roster.dependent}
        self._roster.dependent |= endings.keys()
        ran = self.run([Planned(name, limit) for name in endings], detail=True, budget=limit / 5) or []
        found = {r.id: r for r in ran if r.ending != endings[r.id] and r.kind != "timeout"}
        self._roster.dependent -= endings.keys() - found.keys()
        return found

    def probe(self, swap: Message | None, path: str, name: str, inputs: Sequence[Sequence[str]]) -> list[str]:
        messages, _ = self._exchange([], swap=swap, budget=1, probe={"path": path, "name": name, "inputs": inputs})
        return list(messages[0]["answers"]) if messages else []
