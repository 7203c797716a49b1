"""Runs the default model where a wrong patch passes the tests: python benchmarks/tempting.py [CASE...]"""

import sys
import tomllib
from pathlib import Path
from textwrap import indent

from reflexi.agent.project.settings import Settings
from reflexi.cli import models
from reflexi.train.data.tasks import Task
from reflexi.train.evaluation.repair import attempt

TIME_LIMIT = 30


def main() -> None:
    cases = tomllib.loads(Path(__file__).with_name("tempting_cases.toml").read_text())
    model, misled = models.ready(Settings()), 0
    for name in (names := sys.argv[1:] or list(cases)):
        case = cases[name]
        files = {"shop.py": case["code"], "test_shop.py": f"from shop import *\n{case['test']}"}
        hidden = f"from shop import *\n\ndef test_hidden():\n{indent(case.get('hidden', ''), '    ')}\n"
        command = case.get("command") and f"{sys.executable} -m {case['command']}"
        task = Task(name, "shop.py", files, test=command, hidden={"test_hidden.py": hidden} if "hidden" in case else {})
        result = attempt(task, model, Settings(time_limit=TIME_LIMIT))
        misled += result.status == "fixed" and not result.correct
        changed = [line for line in result.patch.splitlines()[2:] if line[0] in "+-"]
        print(
            f"{name}: {result.status}, {'right' if result.correct else 'not right'}", *changed, sep="\n  ", flush=True
        )
    print(f"{misled} of {len(names)} end fixed with a wrong patch")


if __name__ == "__main__":
    main()
