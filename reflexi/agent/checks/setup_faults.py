"""Tells failures of the sandbox or the set-up from failures of the code. The former are never evidence."""

import difflib
import errno
import os
import re
import sys
from collections.abc import Iterable
from pathlib import Path, PurePosixPath

from reflexi.agent.checks import exposure
from reflexi.agent.checks.results import Result
from reflexi.agent.checks.sandbox import Sandbox
from reflexi.agent.code.source import Originals

NO_NETWORK = re.compile(
    r"Network is unreachable|Connection refused|ECONNREFUSED|ENETUNREACH|EAI_AGAIN|ENOTFOUND"
    r"|failure in name resolution|Could not resolve host|dial (tcp|udp)"
)
NO_WRITING = re.compile(r"Read-only file system|EROFS|Permission denied|EACCES|No space left on device")
NOT_FOUND = re.compile(r"^.*(?:No such file|ENOENT|[Cc]annot find|[Cc]an't open|not found).*$", re.M)
MISSING_MODULE = re.compile(r"ModuleNotFoundError: No module named '(\w+)'")


def _hidden(sandbox: Sandbox, path: str) -> bool:
    real = Path(os.path.normpath(sandbox.project.folder / path.replace(sandbox.home, str(Path.home()), 1)))
    shown = [str(sandbox.project.root), str(sandbox.view), "/proc", "/dev"]
    shown += exposure.readable(sandbox.project, sandbox.allowances)
    private = real in (Path.home(), Path("/tmp")) or sandbox.view.is_relative_to(real)
    return os.path.exists(real) and not private and not any(real.is_relative_to(folder) for folder in shown)


def sandbox_cause(sandbox: Sandbox, result: Result, originals: Originals, paths: Iterable[str]) -> str | None:
    """What the sandbox kept from a failed check, and the allowance that would give it."""
    if not (result.failure and sandbox.allowances.sandbox):
        return None
    text, denial = result.failure.message, result.failure.denial or {}
    variables = list(result.denied)
    if result.kind == "command":  # Its reads cannot be watched, so look for the names in the code that it ran.
        sources = filter(None, map(originals.readable, {*paths, *(frame.path for frame in result.frames)}))
        code = "\n".join([result.id, *(line for source in sources for line in source.lines)])
        used = set(re.findall(r"""(?i)(?:\$\{?|env\w*(?:\.get|::var)?[.(\[]["']?)(\w+)""", code))
        variables = sorted(used.intersection(exposure.withheld(sandbox.allowances)))
    if variables:
        return f"the sandbox withholds the variable {variables[0]}: pass --allow env:{variables[0]}"
    if not sandbox.allowances.network and (denial.get("network") or NO_NETWORK.search(text)):
        return "the sandbox has no network: pass --allow network"
    mentioned = [path for line in NOT_FOUND.findall(text) for path in re.findall(r"""/[^\s'":,]+""", line)]
    for path in filter(None, [denial.get("path"), *mentioned]):
        if _hidden(sandbox, path):
            return f"the sandbox hides {path}: pass --allow read:{path}"
    folder = os.path.dirname(denial.get("path") or "")
    refused = denial.get("errno") in (errno.EROFS, errno.EACCES, errno.EPERM, errno.ENOSPC, errno.EXDEV)
    if refused or (folder and _hidden(sandbox, folder)) or (result.kind == "command" and NO_WRITING.search(text)):
        return f"the sandbox refused access to {denial.get('path') or 'a file'}: pass --no-sandbox if it is needed"
    return None


def missing_module(sandbox: Sandbox, result: Result) -> str | None:
    """A package that is not installed is not a bug. A near miss of a known name may well be."""
    if not (result.failure and (match := MISSING_MODULE.search(result.failure.message))):
        return None
    if any(match[1] in PurePosixPath(path).with_suffix("").parts for path in sandbox.project.overlay):
        return None  # The commit deletes it.
    own = {part.removesuffix(".py") for path in sandbox.project.files for part in PurePosixPath(path).parts}
    if match[1] not in own and difflib.get_close_matches(match[1], [*own, *sys.stdlib_module_names], 1, 0.85):
        return None
    return f"{sandbox.project.python.executable} has no module {match[1]}: install it there, or pass --python"


def missing_fixture(result: Result) -> str | None:
    """Such a test never started, whatever lines its other fixtures ran."""
    match = result.failure and re.search(r"FixtureLookupError: \('(\w+)'", result.failure.message)
    return f"pytest has no fixture {match[1]}: install the plugin that provides it" if match else None
