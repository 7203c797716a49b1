"""Times what needs little or no search, beside its target: python benchmarks/speed.py"""

import os
import pty
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from workbench import REFLEXI, repository, timed

from reflexi.agent.code.patch import Patch
from reflexi.agent.code.source import Edit
from reflexi.agent.testing.judge import Judge
from reflexi.train.data.workspace import runner_for

CODE = "def add(a, b):\n    return a + b\n"
TEST = "from calc import add\n\n\ndef test_add():\n    assert add(2, 3) == 5\n"


def median(measure: Callable[[], float]) -> float:
    return statistics.median(measure() for _ in range(5))


def first_frame(root: Path) -> float:
    screen, terminal = pty.openpty()
    start, shown = time.perf_counter(), b""
    with subprocess.Popen(REFLEXI, cwd=root, stdin=terminal, stdout=terminal, stderr=terminal) as process:
        while b"Files" not in shown:
            shown += os.read(screen, 2**16)
        seconds = time.perf_counter() - start
        process.kill()
    os.close(screen)
    os.close(terminal)
    return seconds


def project(lines: int, files: int) -> dict[str, str]:
    filler = "".join(f"\n\ndef filler_{n}(x):\n    return x\n" for n in range(lines // 4))
    data = {f"data/{n % 50}/{n}.txt": "" for n in range(files)}
    return {"calc.py": CODE.replace("+", "-") + filler, "test_calc.py": TEST, **data}


def whole_fix(lines: int, files: int) -> tuple[float, float]:
    """Seconds, and the megabytes of the largest process."""
    with repository(project(lines, files)) as root:
        start, quiet = time.perf_counter(), subprocess.DEVNULL
        process = subprocess.Popen([*REFLEXI, "fix", "calc.py"], cwd=root, stdin=quiet, stdout=quiet, stderr=quiet)
        _, status, usage = os.wait4(process.pid, 0)
        assert not status, "the bug was not fixed"
        return time.perf_counter() - start, usage.ru_maxrss / 1024


def rejection(lines: int, files: int) -> tuple[float, float]:
    """Seconds for the first test run, and to reject one wrong candidate."""
    with (
        repository(project(lines, files)) as root,
        closing(runner_for(root, "calc.py", None, sys.executable, 120)) as runner,
    ):
        report, judge, times = runner.report({}), Judge(runner), []
        first, source = runner.clock.elapsed, runner.scope.originals["calc.py"]
        for n in range(10, 60):
            start = time.perf_counter()
            judge.trial(report, Patch.of(source, [Edit(1, 2, (f"    return a + {n}",))]))
            times.append(time.perf_counter() - start)
    return first, statistics.median(times)


def renaming(files: int = 250, lines: int = 400, users: int = 100) -> float:
    """A whole `fix`, with two uses in each of some files."""
    filler = "".join(f"\n\ndef filler_{n}(x):\n    return x\n" for n in range(lines // 4))
    using = "from calc import add\n\n\ndef twice(x):\n    return add(x, x)\n"
    modules = {f"app/part_{n}.py": using * (n < users) + filler for n in range(files)}
    test = "from app.part_0 import twice\n\n\ndef test_twice():\n    assert twice(2) == 4\n"
    with repository({"calc.py": CODE, "test_app.py": test, "app/__init__.py": "", **modules}) as root:
        (root / "calc.py").write_text(CODE.replace("add", "plus"))
        seconds, run = timed([*REFLEXI, "fix"], root)
        assert not run.returncode and run.stdout.count("plus") == 2 * users, run.stderr
        return seconds


def main() -> None:
    def show(name: str, seconds: float, target: float) -> None:
        print(f"{name}: {seconds:.3f} s, target {target} s{', MISSED' * (seconds > target)}", flush=True)

    show("--help", median(lambda: timed([*REFLEXI, "--help"])[0]), 0.3)
    with repository({"calc.py": CODE, "test_calc.py": TEST}) as root:
        show("the app's first frame", median(lambda: first_frame(root)), 0.7)
        show("the hook, with no source staged", median(lambda: timed([*REFLEXI, "hook", "run"], root)[0]), 0.15)
        (root / "calc.py").write_text(CODE.replace("a + b", "b + a"))
        timed(["git", "add", "calc.py"], root)
        tests = median(lambda: timed([sys.executable, "-m", "pytest"], root)[0])
        hook = median(lambda: timed([*REFLEXI, "hook", "run"], root)[0])
        show("the hook, beyond a passing commit's tests", hook - tests, 0.4)
    show("a rename with 200 uses in 100,000 lines", median(renaming), 10)
    for lines, files in (600, 500), (6000, 5000):
        first, each = rejection(lines, files)
        show(f"rejecting a candidate, {lines} lines and {files} files (first test run {first:.2f} s)", each, 0.02)
        print("a whole fix there: {:.1f} s, {:.0f} MB".format(*whole_fix(lines, files)))


if __name__ == "__main__":
    main()
