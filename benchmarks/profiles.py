"""Where each command's time goes: python benchmarks/profiles.py TASKS.jsonl PYTHON PICTURE.svg

The first task is a bug in a package, whose tests PYTHON runs. The picture is of the app, with the example's patch.
"""

import asyncio
import contextlib
import re
import sys
import time
from collections.abc import Callable
from pathlib import Path

import breakdown
from workbench import repository, timed

from reflexi.agent.project.settings import Settings
from reflexi.cli import models
from reflexi.cli.tui.app import ReflexiApp
from reflexi.train.data import datasets

EXAMPLE = {path.name: path.read_text() for path in Path(__file__).parent.with_name("examples").glob("*.py")}
WRITING = 'count_vowels(text), as in count_vowels("Apple pie") == 4'


def command(label: str, root: Path, *arguments: str) -> None:
    seconds, done = timed([sys.executable, breakdown.__file__, *arguments], root)
    *account, spent = done.stderr.splitlines()
    print(f"{label}: {seconds:.1f} s, {spent}", *account[-6:], sep="\n    ", flush=True)


async def until(ready: Callable[[], object]) -> None:
    while not ready():
        await asyncio.sleep(0.02)


async def in_app(root: Path, picture: Path) -> None:
    """The first request comes as soon as the failing test is listed, and the second after a change to the file."""
    settings = Settings(python=sys.executable)
    app = ReflexiApp(root, settings, models.ready(settings))
    breakdown.start_counting()
    lines = []
    async with app.run_test(size=(100, 30)) as pilot:
        await until(lambda: app.failures.option_count and not app.jobs)
        for label in "first", "second":
            app.prompt.focus().value = "/fix @stats.py"
            await pilot.pause()
            breakdown.taken()
            start = time.perf_counter()
            await pilot.press("enter")
            await until(lambda: app.review and not app.jobs)
            lines.append(f"the app's {label} request: {time.perf_counter() - start:.1f} s, {breakdown.taken()}")
            if label == "first":
                await pilot.pause(0.3)
                picture.write_text(re.sub(r"@font-face \{[^}]*\}\s*", "", app.export_screenshot(title="reflexi")))
                await pilot.press("a")
                await until(lambda: not (app.review or app.jobs))
                (root / "stats.py").write_text((root / "stats.py").read_text().replace(") / len(", ") * len("))
    print(*lines, sep="\n")


def main() -> None:
    task, python, picture = datasets.load(sys.argv[1])[0], sys.argv[2], Path(sys.argv[3]).resolve()
    with repository(EXAMPLE) as root:
        command("fix, on the example", root, "fix", "stats.py", f"--python={sys.executable}")
        command("write", root, "write", WRITING, "-o", "vowels.py")
    with repository(task.files, task.project) as root:
        command("fix, on a package", root, "fix", task.path, f"--python={python}")
    with repository({task.path: task.reference or ""}, task.project) as root:
        (root / ".venv").symlink_to(Path(python).parent.parent)
        (root / task.path).write_text(task.files[task.path])
        timed(["git", "add", task.path], root)
        command("the hook, on that bug", root, "hook", "run")
    with repository(EXAMPLE) as root:
        timed(["git", "clone", "-q", ".", "example"], root)  # The picture shows the folder's name.
        with contextlib.chdir(root / "example"):
            asyncio.run(in_app(root / "example", picture))


if __name__ == "__main__":
    main()
