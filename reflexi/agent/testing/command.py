"""Any shell command as a single check, with places read from what it prints."""

import math
import posixpath
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

from reflexi.agent.errors import UserError
from reflexi.agent.project.project import TEST_FILE
from reflexi.agent.sandbox.sandbox import Message, Sandbox
from reflexi.agent.sandbox.worker.lacks import NO_SERVICE, STAND_IN
from reflexi.agent.testing.findings import Finding, findings_in
from reflexi.agent.testing.results import Failure, Frame, Lack, Planned, Result
from reflexi.agent.testing.suite import PATIENCE, Collected

# Python's tracebacks; then `file:12` as node, rustc, go and gcc print it, `file(12,3)` from tsc, and the shell's.
PLACE = re.compile(r'File "([^"\n]+)", line (\d+)|([^\s:()\'"<>]+\.\w+)(?::|\(|: line )(\d+)')
CHECKERS = re.compile(
    r"\b(ruff|mypy|(based)?pyright|ty check|flake8|tsc|eslint|cargo (check|clippy|build)|lint|typecheck)\b"
)
ENDS = 8192  # Compilers and test runners put what matters at the start and the end.
ESCAPE = re.compile(r"\x1b\[[\d;]*[A-Za-z]")
FAILED = re.compile(r"^\s*(?:not ok \d|--- FAIL|test .* FAILED$|FAIL(?:ED)?\b|error(?:\[\w+\])?:|✖|✕)", re.M)
PASSED = re.compile(r"^\s*(?:ok \d|--- PASS|test .* ok$|✔|✓)", re.M)
# How Python, node, the shell, cargo and go say that something is missing. Each pattern's last group names it.
MISSING: dict[Any, str] = {
    "variable": r"environ\[.*\n(?:.*\n){0,5}?.*KeyError: '(\w+)'|(\w+): (?:parameter not set|unbound variable)"
    r"|(?i:environment variable) [`'\"]?([A-Z][A-Z\d_]+)|\b([A-Z][A-Z\d_]+)[`'\"]? (?i:environment variable)",
    "program": r"([\w./-]+): (?:command )?not found|spawn(?:Sync)? (\S+) ENOENT|exec: \"(.+)\": executable file not"
    r"|_execute_child\n(?:.*\n){1,2}.*No such file or directory: '(.+)'",
    "file": r"No such file or directory: '(.+)'|ENOENT: [\w ]+, (?:open|scandir|stat) '(.+)'"
    r"|([\w./-]+): (?i:no such file or directory)$",
    "module": r"No module named '?([\w.]+)|Cannot find (?:module|package) '([^./][^']*)'"
    r"|no matching package named `(.+?)`|failed to download `(\S+)|(\S+): module lookup disabled"
    r"|(?:no required module provides|module providing) package (\S+?)[;:]?\s",
    "service": rf"(?i:(.*(?:{NO_SERVICE.pattern}).*))",
    "access": r"(?:Read-only file system|EROFS|Permission denied|EACCES|No space left on device)(?:.*'(/.+)')?",
    "memory": r"MemoryError|out of memory|memory allocation of \d+ bytes failed",
}


def lacks_in_output(output: str) -> Iterator[Lack]:
    for kind, pattern in MISSING.items():
        for match in re.finditer(pattern, output, re.M):
            yield Lack(kind, next(filter(None, match.groups()), "").strip()[:160], raised=True)


class Command:
    forkable = False

    def __init__(self, sandbox: Sandbox, command: str) -> None:
        self.sandbox, self.command = sandbox, command
        self.supplied: Sequence[Lack] = ()
        self.tolerated = Counter[tuple[str, str]]()
        """Findings that are not this search's to mend."""
        self._files: Mapping[str, bytes] = {}

    def open(self, files: Mapping[str, bytes], limit: float, detail: bool, only: Sequence[str] = ()) -> Collected:
        self._files = files
        return Collected([self.command], commands=[self.command])

    @cached_property
    def _by_name(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for path in {*self.sandbox.project.files, *self._files}:
            found.setdefault(posixpath.basename(path), []).append(path)
        return found

    def _path(self, name: str) -> str | None:
        """The project's file that some output names."""
        project, name = self.sandbox.project, posixpath.normpath(name.removeprefix("//"))
        nearby = posixpath.normpath(f"{project.name(project.folder)}/{name}")
        paths = [p for p in self._by_name.get(posixpath.basename(name), []) if f"/{p}".endswith(f"/{name}")]
        return nearby if nearby in paths else min(paths, key=len, default=None)

    def _findings(self, output: str) -> list[Finding]:
        return [f._replace(path=path) for f in findings_in(output) if (path := self._path(f.path))]

    def _by_findings(self, findings: Sequence[Finding], seconds: float) -> Result:
        """It passes if all of them are tolerated. Where one message comes several times, the first is to go."""
        over = Counter(finding.key for finding in findings) - self.tolerated
        counted = [finding for key, count in over.items() for finding in [f for f in findings if f.key == key][:count]]
        frames = tuple(Frame(finding.path, finding.line) for finding in reversed(counted[:12]))
        failure = (
            Failure("command", "\n".join(map(str, counted[:50])), frames, findings=tuple(counted)) if over else None
        )
        return Result(
            self.command, "failed" if over else "passed", failure, seconds, -(10**4) * len(counted), opaque=True
        )

    def _frames(self, output: str) -> list[Frame]:
        places = ((self._path(match[1] or match[3]), int(match[2] or match[4])) for match in PLACE.finditer(output))
        frames = [Frame(path, line - 1) for path, line in places if path]
        # Python alone prints the innermost frame last.
        frames = frames if "Traceback (most recent" in output else frames[::-1]
        return [frame for index, frame in enumerate(frames) if frame not in frames[index + 1 :]][-12:]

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
    ) -> list[Result]:
        results = [self._run(step.limit, detail) for step in plan]
        for result in results:
            until(result)
        return results

    def _run(self, limit: float, detail: bool) -> Result:
        self.sandbox.show(self._files)
        command = self.command.replace(str(self.sandbox.project.root), str(self.sandbox.view))
        variables = {lack.name: STAND_IN for lack in self.supplied if lack.kind == "variable"}
        self.sandbox.send(op="command", command=command, limit=limit, detail=detail, variables=variables)
        reply = self.sandbox.receive(limit + PATIENCE)
        if reply is None or reply["timeout"]:
            return Result(self.command, "failed", Failure("timeout"), limit, -(10**9), opaque=True)
        output = ESCAPE.sub("", reply["output"]).replace(f"{self.sandbox.view}/", "")
        if detail and reply["code"] in (126, 127):
            cause = output.strip().rpartition("\n")[2]
            raise UserError(f"The test command did not start ({cause}): install what it needs, or --allow read:PATH.")
        passes = len(PASSED.findall(output))
        if not reply["code"]:
            return Result(self.command, "passed", None, reply["seconds"], passes * 10**6, opaque=True)
        tested = re.search(r"Traceback \(most recent|\bFAIL(ED)?\b|^not ok ", output, re.M)
        if not tested and CHECKERS.search(f"{self.command}\n{output[:300]}") and (findings := self._findings(output)):
            return self._by_findings(findings, reply["seconds"])
        output = output if len(output) < 3 * ENDS else output[:ENDS] + output[-2 * ENDS :]
        frames = self._frames(output)
        # More tests passed, or as many with the first failure further down its file.
        checks = [frame.line for frame in frames if TEST_FILE.search(frame.path)]
        progress = passes * 10**6 + (checks[-1] if checks else 0) - 10**4 * len(FAILED.findall(output))
        failure = Failure("command", output, tuple(frames))
        ran = {path: frozenset(n - 1 for other, n in reply["ran"] if other == path) for path in dict(reply["ran"])}
        result = Result(self.command, "failed", failure, reply["seconds"], progress, last=ran, opaque=True)
        return replace(result, lacks=tuple(lacks_in_output(failure.message))) if detail else result

    def polluted(self, name: str, limit: float) -> Result | None:
        return None

    def dependent(self, alone: Sequence[Result], limit: float) -> dict[str, Result]:
        return {}
