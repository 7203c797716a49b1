"""Counts suggestions for code that is taken to be right: python benchmarks/right_code.py FOLDER PYTHON

FOLDER is a released package. Its tests are removed, so that none can veto a suggestion. Forty of its functions, drawn
with a fixed seed and documented top-level ones first, are each inspected as if they had just been changed.
"""

import shutil
import sys
from contextlib import closing
from random import Random

from workbench import repository

from reflexi.agent.code.patch import diff
from reflexi.agent.events import Outcome
from reflexi.agent.project.project import TEST_FILE
from reflexi.agent.project.settings import Settings
from reflexi.agent.proposers.strategies import strategy_named
from reflexi.agent.workflows.fix import Repair
from reflexi.agent.workflows.review.inspection import Inspection
from reflexi.cli import models
from reflexi.train.data.workspace import runner_for

FUNCTIONS = 40


def main() -> None:
    (folder, python), loader, suggested = sys.argv[1:], models.ready(Settings()), 0
    with repository({}, folder) as root:
        shutil.rmtree(root / ".git")
        for path in [path for path in root.rglob("*.py") if TEST_FILE.search(path.relative_to(root).as_posix())]:
            path.unlink()
        with closing(runner_for(root, None, "true", python, 60)) as runner:
            report = runner.report({})
            sources = filter(None, (report.source(path) for path in runner.scope.sources if path.endswith(".py")))
            functions = [(source, unit) for source in sources for unit in source.units if unit.names]
            Random(0).shuffle(functions)
            functions.sort(key=lambda pair: (not pair[1].doc, len(pair[1].names)))
            for source, unit in functions[:FUNCTIONS]:
                runner.clock.restart()
                inspection = Inspection(Repair(runner, loader, strategy_named("auto")), report, Outcome("clean"))
                *_, outcome = inspection.events([(source, unit)])
                assert isinstance(outcome, Outcome)
                suggested += bool(outcome.patch)
                print(f"{outcome.status}, {outcome.seconds:.1f} s: {unit.title}. {' '.join(outcome.notes)}", flush=True)
                print(diff(outcome.patch).decode(), end="")
    print(f"{suggested} suggestions for {len(functions[:FUNCTIONS])} functions, target at most 2 of 40")


if __name__ == "__main__":
    main()
