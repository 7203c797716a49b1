"""Runs the repair loop on cases in place of the user's tests, by giving it a test file that only the sandbox sees."""

import posixpath
import re
from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from dataclasses import replace

from reflexi.agent.clock import Clock
from reflexi.agent.code.examples import Case
from reflexi.agent.code.patch import Patch, sources_of
from reflexi.agent.code.source import Originals, Source
from reflexi.agent.events import Checked, Event, Outcome
from reflexi.agent.models.chat import Chat
from reflexi.agent.project.scope import Scope
from reflexi.agent.proposers.strategies import Strategy
from reflexi.agent.sandbox.sandbox import Sandbox
from reflexi.agent.testing.cases import module_of
from reflexi.agent.testing.runner import TestRunner
from reflexi.agent.workflows.fix import Repair

MODULE = "test_reflexi_cases"
TEMPLATE = """\
import importlib, os, sys, unittest
from _reflexi_worker.values import about

sys.path.insert(0, os.path.join(os.path.dirname(os.path.abspath(__file__)), {base!r}))

class ReflexiCases(unittest.TestCase):
{tests}
globals().update({{k: v for k, v in vars(importlib.import_module({module!r})).items() if k[:2] != "__"}})
"""


def _test(number: int, case: Case, returns: bool) -> str:
    if case.expected is None:
        check = f"assert {case.code} is not None" if returns else case.code
    else:
        rough = re.search(r"\d\.\d|^\W*\(", case.expected)  # Floats may be rounded, and tuples may be lists.
        check = f"assert {case.code} == " + (f"about({case.expected})" if rough else case.expected)
    return f"    def test_{number}(self):\n" + "".join(
        f"        {line}\n" for line in [*case.setup.splitlines(), check]
    )


def mend(
    sandbox: Sandbox,
    model: Chat,
    strategy: Strategy,
    source: Source,
    cases: Sequence[Case],
    seconds: float,
    seed: int,
    *,
    returns: bool = True,
    veto: Callable[[Patch], bool] = lambda _: False,
) -> Generator[Event, None, tuple[Outcome, list[Source]]]:
    """The loop's outcome, and the versions of `source` that pass every case, best first."""
    project, (base, module) = sandbox.project, module_of(sandbox.project, source.path)
    folder, tests = project.name(project.folder), "\n".join(_test(n, case, returns) for n, case in enumerate(cases))
    text = TEMPLATE.format(base=posixpath.relpath(f"/{base}", f"/{folder}"), module=module, tests=tests)
    overlay = {source.path: source.data, posixpath.normpath(f"{folder}/{MODULE}.py"): text.encode()}
    scope = Scope(replace(project, overlay=overlay), Originals(project.root, overlay), (source.path,))
    clock = Clock(min(seconds, sandbox.clock.left), cancelled=sandbox.clock.cancelled)
    with closing(TestRunner(scope, f"python -m unittest {MODULE}.ReflexiCases", sandbox.allowances, clock)) as runner:
        for event in Repair(runner, model, strategy, seed, veto=veto).events():
            if isinstance(event, Outcome):
                patches = [event.patch, *event.alternatives] if event.status in ("fixed", "doubtful") else []
                return event, [new for patch in patches for new in sources_of(patch).values()]
            if not isinstance(event, Checked):
                yield event
    raise AssertionError("the loop always ends with an outcome")
