"""Any shell command as a single check, with places read from what it prints."""

import math
import posixpath
import re
from collections.abc import Mapping, Sequence
from functools import cached_property

from reflexi.agent.checks.results import Failure, Frame, Planned, Result
from reflexi.agent.checks.sandbox import Message, Sandbox
from reflexi.agent.checks.suite import PATIENCE, Collected
from reflexi.agent.errors import UserError
from reflexi.agent.repository.project import TEST_FILE

# Python's tracebacks; then `file:12` as node, rustc, go and gcc print it, `file(12,3)` from tsc, and the shell's.
PLACE = re.compile(r'File "([^"\n]+)", line (\d+)|([^\s:()\'"<>]+\.\w+)(?::|\(|: line )(\d+)')
ESCAPE = re.compile(r"\x1b\[[\d;]*[A-Za-z]")
FAILED = re.compile(r"^\s*(?:not ok \d|--- FAIL|test .* FAILED$|FAIL(?:ED)?\b|error(?:\[\w+\])?:|✖|✕)", re.M)
PASSED = re.compile(r"^\s*(?:ok \d|--- PASS|test .* ok$|✔|✓)", re.M)


class Command:
    forkable = False

    def __init__(self, sandbox: Sandbox, command: str) -> None:
        self.sandbox, self._command = sandbox, command
        self._files: Mapping[str, bytes] = {}

    def open(self, files: Mapping[str, bytes], limit: float, detail: bool, only: Sequence[str] = ()) -> Collected:
        self._files = files
        return Collected([self._command], commands=[self._command])

    @cached_property
    def _by_name(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for path in {*self.sandbox.project.files, *self._files}:
            found.setdefault(posixpath.basename(path), []).append(path)
        return found

    def _frames(self, output: str) -> list[Frame]:
        project, frames = self.sandbox.project, []
        output = output.replace(f"{self.sandbox.view}/", "")
        for match in PLACE.finditer(output):
            name = posixpath.normpath((match[1] or match[3]).removeprefix("//"))
            nearby = posixpath.normpath(f"{project.name(project.folder)}/{name}")
            paths = [p for p in self._by_name.get(posixpath.basename(name), []) if f"/{p}".endswith(f"/{name}")]
            if paths:
                frames.append(Frame(nearby if nearby in paths else min(paths, key=len), int(match[2] or match[4]) - 1))
        # Python alone prints the innermost frame last.
        frames = frames if "Traceback (most recent" in output else frames[::-1]
        return [frame for index, frame in enumerate(frames) if frame not in frames[index + 1 :]][-12:]

    def run(
        self,
        plan: Sequence[Planned],
        *,
        swap: Message | None = None,
        detail: bool = False,
        budget: float = math.inf,
        once: bool = False,
    ) -> list[Result]:
        if not plan:
            return []
        self.sandbox.show(self._files)
        command = self._command.replace(str(self.sandbox.project.root), str(self.sandbox.view))
        self.sandbox.send(op="command", command=command, limit=plan[0].limit)
        reply = self.sandbox.receive(plan[0].limit + PATIENCE)
        if reply is None or reply["timeout"]:
            return [Result(self._command, "failed", Failure("timeout"), plan[0].limit, -(10**9), opaque=True)]
        output = ESCAPE.sub("", reply["output"])
        if detail and reply["code"] in (126, 127):
            cause = output.strip().rpartition("\n")[2]
            raise UserError(f"The test command did not start in the sandbox ({cause}): fix it, or --allow read:PATH.")
        passes = len(PASSED.findall(output))
        if not reply["code"]:
            return [Result(self._command, "passed", None, reply["seconds"], passes * 10**6, opaque=True)]
        frames = self._frames(output)
        # More tests passed, or as many with the first failure further down its file.
        checks = [frame.line for frame in frames if TEST_FILE.search(frame.path)]
        progress = passes * 10**6 + (checks[-1] if checks else 0) - 10**4 * len(FAILED.findall(output))
        failure = Failure("command", output.replace(f"{self.sandbox.view}/", ""), tuple(frames))
        return [Result(self._command, "failed", failure, reply["seconds"], progress, opaque=True)]

    def dependent(self, alone: Sequence[Result], limit: float) -> dict[str, Result]:
        return {}

    def probe(self, swap: Message | None, path: str, name: str, inputs: Sequence[Sequence[str]]) -> list[str]:
        return []
