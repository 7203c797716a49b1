"""Tells failures of the sandbox or the set-up from failures of the code. The former are never evidence."""

import importlib
import os
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path, PurePosixPath

from reflexi.agent.code.lines import words
from reflexi.agent.code.names import defined_names
from reflexi.agent.project.imports import module_name
from reflexi.agent.sandbox import exposure
from reflexi.agent.sandbox.sandbox import Sandbox
from reflexi.agent.sandbox.worker.lacks import STAND_IN, nearest
from reflexi.agent.testing.discovery import Harness
from reflexi.agent.testing.report import TestReport
from reflexi.agent.testing.results import Lack, Planned, Result

# Only a name can say that a test means something to be missing.
ON_PURPOSE = re.compile(r"(?i)missing|absent|unset|non.?exist|no.?such|not.?(found|exist|set|there|installed)|nope")
READS_VARIABLE = re.compile(r"""(?:\$\{?|(?i:env)\w*(?:\.get|::var)?[.(\[]["']?)([A-Z][A-Z\d_]+)""")
PATH_NOT_FOUND = re.compile(r"^.*(?:No such file|ENOENT|[Cc]annot find|[Cc]an't (?:open|connect)|not found).*$", re.M)
INSTALLERS = {"uv.lock": "uv sync", "poetry.lock": "poetry install"}
FETCHERS = {"package.json": "npm install", "Cargo.toml": "cargo fetch", "go.mod": "go mod download"}
SUPPLIED = ("variable", "file", "program", "module")
PROBED = 3


def _said(result: Result) -> str:
    return f"{result.failure.message} {result.failure.actual}" if result.failure else ""


def _depends(old: Result, new: Result, usual: bool) -> bool:
    """Whether a stand-in changed a failure. What passing tests lack too is `usual`, and may be a mere switch."""
    if new.passed or new.progress > old.progress:
        return True
    same_path = all(lines <= new.lines.get(path, frozenset()) for path, lines in old.lines.items())
    flowed = STAND_IN in _said(new) or any(_said(new).count(w) < _said(old).count(w) for w in ("None", "undefined"))
    moved = new.ending != old.ending
    return (same_path and (flowed or moved)) or (moved and old.kind == "exception" and not usual)


class Setup:
    """Judges the failures of one report."""

    def __init__(self, report: TestReport, sandbox: Sandbox, new_harness: Callable[[], Harness]) -> None:
        self._report, self._sandbox, self._new_harness = report, sandbox, new_harness
        self._project, self._allowances = sandbox.project, sandbox.allowances

    def _real(self, path: str) -> Path:
        """What a path in the sandbox stands for."""
        for inside, outside in (self._sandbox.view, self._project.root), (self._sandbox.home, Path.home()):
            if Path(path).is_relative_to(inside):
                return outside / Path(path).relative_to(inside)
        return Path(os.path.normpath(self._project.folder / path))

    def _shown(self, path: str) -> str:
        real = self._real(path)
        return self._project.name(real) if real.is_relative_to(self._project.root) else str(real)

    def _hidden(self, path: str) -> bool:
        real = self._real(path)
        if not os.path.exists(real) or real in (Path.home(), Path("/tmp")) or self._sandbox.view.is_relative_to(real):
            return False
        shown = [str(self._project.root), "/proc", "/dev", *exposure.readable(self._project, self._allowances)]
        return not any(real.is_relative_to(folder) for folder in shown)

    def _denial(self, lack: Lack) -> str | None:
        """What the sandbox kept back, and the allowance that would give it."""
        kind, name = lack.kind, lack.name
        if not self._allowances.sandbox:
            return None
        if kind == "variable" and (held := {name, lack.near} & set(exposure.withheld(self._allowances))):
            return f"the sandbox withholds the variable {min(held)}: pass --allow env:{min(held)}"
        if kind == "service" and not self._allowances.network:
            return f"the sandbox has no network, and the test needs {name}: pass --allow network"
        if kind == "memory":
            return f"the sandbox gives a process {self._allowances.memory >> 30} GB: pass --allow memory:GB for more"
        if kind == "access" and name.startswith("/dev/shm"):
            return "this system's sandbox has no shared memory, which multiprocessing needs: pass --allow shm"
        if kind in ("file", "service", "access", "program") and os.sep in name and self._hidden(name):
            return f"the sandbox hides {self._real(name)}: pass --allow read:{self._real(name)}"
        if (kind == "access" and not lack.temporary) or (kind == "output" and self._hidden(os.path.dirname(name))):
            return f"the sandbox refused access to {name or 'a file'}: pass --no-sandbox if it is needed"
        return None

    def _offers(self, module: str, wanted: set[str]) -> bool:
        if module in sys.stdlib_module_names:
            with suppress(ImportError):
                return module not in ("antigravity", "this") and wanted <= set(dir(importlib.import_module(module)))
        paths = (path for path in self._project.files if module in PurePosixPath(path).with_suffix("").parts)
        return wanted <= words(
            line for source in filter(None, map(self._report.source, paths)) for line in source.lines
        )

    def _missing_module(self, lack: Lack, result: Result) -> str | None:
        """A package that is not installed is not a bug. A near miss of a module that has what is used may well be."""
        top, project = lack.name.partition(".")[0], self._project
        own = {part for path in project.files for part in PurePosixPath(path).with_suffix("").parts}
        known = own | sys.stdlib_module_names
        if lack.name.rpartition(".")[2] in map(module_name, project.overlay) or (top != lack.name and top in known):
            return None  # The commit lacks it, or its package does.
        sources = filter(None, map(self._report.source, {frame.path for frame in result.frames[-1:]}))
        uses = re.findall(rf"\b{re.escape(top)}(?:\.(\w+)| import (\w+))", "".join(source.text for source in sources))
        if top not in own and (near := nearest(top, known)) and self._offers(near, {"".join(use) for use in uses}):
            return None
        python = "No module named" in _said(result) or result.kind != "command"
        tools = INSTALLERS if python else FETCHERS
        tool = next((tools[name] for path in project.files if (name := path.rpartition("/")[2]) in tools), None)
        if not python:
            return f"the package {lack.name} is not installed: {f'run {tool}' if tool else 'install it'}"
        remedy = f"run {tool}" if tool else "install it there"
        return f"{project.python.executable} has no module {lack.name}: {remedy}, or pass --python"

    def _absence(self, lack: Lack, result: Result) -> str | None:
        """What is missing outside the sandbox too, and the remedy."""
        otherwise = ", or name it in -m if the code should do without it"
        match lack.kind:
            case "variable":
                return f"the variable {lack.name} is not set: set it and pass --allow env:{lack.name}{otherwise}"
            case "file" if self._shown(lack.name) not in self._project.overlay:
                return f"the file {self._shown(lack.name)} does not exist: create it{otherwise}"
            case "program":
                return f"the program {lack.name} is not installed: install it{otherwise}"
            case "service":
                return f"nothing answers at {lack.name}: start that service"
            case "module":
                return self._missing_module(lack, result)
        return None

    def _meant(self, lack: Lack, result: Result) -> str:
        """What the code may have meant in its place, as `Result.read` would list it."""
        if lack.kind == "variable":
            meant = f"${lack.near}" * bool(lack.near)
        elif lack.kind == "file":
            real, files = self._real(lack.name), self._project.files
            near = lack.near or nearest(real.name, os.listdir(real.parent) if real.parent.is_dir() else ())
            moved = (
                path for path in files if path.rpartition("/")[2] == real.name and path not in self._project.overlay
            )
            meant = self._shown(str(real.parent / near)) if near else next(moved, "")
        else:
            return ""
        return "" if meant in result.read else meant

    def _crashed_beside(self, lack: Lack, result: Result) -> bool:
        """Whether a function raised after naming a file that a library passed over, as configparser does."""
        source = (
            self._report.source(lack.path)
            if lack.kind == "file" and not lack.direct and result.kind == "exception"
            else None
        )
        if not source or os.path.basename(lack.name) not in "".join(self._report.statement(lack.path, lack.line)):
            return False
        later = (frame.line for frame in result.frames if frame.path == lack.path and frame.line > lack.line)
        return source.unit_at(lack.line) in map(source.unit_at, later)

    def _lacks(self, result: Result) -> Iterator[Lack]:
        """Those that may bear on a failure, the surest first."""
        report, said = self._report, _said(result)
        lacks = sorted(result.lacks, key=lambda lack: not lack.raised)
        paths = (path for line in PATH_NOT_FOUND.findall(said) for path in re.findall(r"""/[^\s'":,]+""", line))
        yield from (Lack("file", path, raised=True) for path in paths if self._hidden(path))
        if result.kind == "command":  # Its reads cannot be watched, so look for the names in the code that it ran.
            sources = filter(None, map(report.source, {*report.scope.sources[:200], *(f.path for f in result.frames)}))
            names = set(READS_VARIABLE.findall("\n".join([result.id, *(source.text for source in sources)])))
            unseen = names - exposure.environment(self._allowances).keys()
            lacks += [Lack("variable", name, direct=True) for name in sorted(unseen)]
        for lack in lacks:
            named = lack.raised or re.search(rf"(?<!\w){re.escape(os.path.basename(lack.name) or '/')}(?!\w)", said)
            named = named or self._crashed_beside(lack, result) or None
            source = report.source(lack.path) if lack.at_import and not named else None
            if not source or lack.path in result.lines or defined_names(source).keys() & report.names_used(result):
                yield replace(lack, raised=bool(named))

    def cause(self, result: Result) -> str | None:
        """What a failed check lacked, where that is plain from the one run."""
        if match := re.search(r"FixtureLookupError: \('(\w+)'", _said(result)):
            return f"pytest has no fixture {match[1]}: install the plugin that provides it"
        for lack in self._lacks(result) if result.failure else ():
            if (lack.raised or lack.direct) and (denial := self._denial(lack)):
                return denial
            if (lack.raised or (lack.direct and lack.kind == "service")) and not self._intended(lack, result):
                if meant := self._meant(lack, result):
                    self._report.misspelt[os.path.basename(lack.name)] = meant
                elif absence := self._absence(lack, result):
                    return absence
        return None

    def _intended(self, lack: Lack, result: Result) -> bool:
        name = os.path.basename(lack.name)
        by_name = lack.kind != "module" and ON_PURPOSE.search(f"{name} {result.id.rpartition('::')[2]}")
        return bool(lack.temporary or by_name or (name and name in self._report.scope.hint))

    def _dependent(self, failing: Sequence[Result], lacks: Sequence[Lack], usual: set[str]) -> list[Result]:
        """The failures that change once there are stand-ins for `lacks`, in a sandbox of their own."""
        harness, limit = self._new_harness(), 2 + 3 * self._report.seconds
        with closing(harness.sandbox):
            harness.sandbox.start()
            view = str(self._sandbox.view), str(harness.sandbox.view)
            harness.supplied = [replace(lack, name=lack.name.replace(*view)) for lack in lacks]
            collected = harness.open(self._report.files(), limit, True, [result.id for result in failing])
            plan = [Planned(result.id, limit) for result in failing if result.id in collected.tests]
            after = {new.id: new for new in [*collected.errors, *(harness.run(plan, detail=True) or [])]}
        switches = all(lack.name in usual for lack in lacks)
        imports = {old.id: Result(old.id, "passed") for old in failing if old in self._report.collected.errors}
        return [old for old in failing if (new := (imports | after).get(old.id)) and _depends(old, new, switches)]

    def swallowed(self, failing: Sequence[Result]) -> dict[str, str]:
        """The failures that follow from a lack that the code passed over, such as a None from `os.getenv`."""
        report, wanting = self._report, dict[Lack, list[Result]]()
        passing = (result for result in report.results.values() if result.passed)
        usual = {lack.name for result in passing for lack in result.lacks if not lack.at_import}
        for result in failing:
            for lack in self._lacks(result):
                own = lack.direct or (lack.kind == "file" and self._real(lack.name).is_relative_to(self._project.root))
                doubtful = lack.name not in usual or "None" in _said(result) or result.kind == "exception"
                fresh = lack.kind in SUPPLIED and not lack.raised and lack.name not in report.harmless
                if own and doubtful and fresh and not self._intended(lack, result):
                    wanting.setdefault(Lack(lack.kind, lack.name, near=lack.near), []).append(result)
        some = list({result.id: result for results in wanting.values() for result in results[:PROBED]}.values())
        causes: dict[str, str] = {}
        if len(wanting) > 1 and not self._dependent(some, list(wanting), usual):
            report.harmless |= {lack.name for lack in wanting}
            return causes
        for lack, results in wanting.items():
            tried = results[:PROBED]
            if not (changed := self._dependent(tried, [lack], usual)):
                report.harmless.add(lack.name)
            elif meant := self._meant(lack, changed[0]):
                report.misspelt[os.path.basename(lack.name)] = meant
            elif absence := self._absence(lack, changed[0]):
                causes |= {result.id: absence for result in [*changed, *results[PROBED:]]}
        if len(wanting) > 1 and not (causes or report.misspelt):  # It takes several together.
            absences = filter(None, (self._absence(lack, results[0]) for lack, results in wanting.items()))
            causes = dict.fromkeys((result.id for result in some), "; and ".join(absences))
        return causes
