"""Runs everyday jobs on five small projects: python benchmarks/days_work.py (RESULTS.jsonl | --check) [ROW...]

Each days_work/NAME.toml holds a project's `files` and a case for each row. `edits` set a case up, and `fix`, by default
their undoing, is the reference that --check grades, with no model. An edit is [the end of a path, old, new]. The
project's `hidden` asserts run before the case's. The traceback of the script `crash` is shown as if from `root`.
"""

import ast
import json
import os
import re
import sys
import time
import tomllib
from collections.abc import Iterator
from pathlib import Path
from statistics import median
from subprocess import DEVNULL, PIPE, STDOUT, CompletedProcess, run
from textwrap import indent
from typing import Any

from workbench import REFLEXI, repository

type Case = dict[str, Any]

STAGED = ["new_value", "hook_rename"]
UNCOMMITTED = ["rename", "signature", *STAGED]
SUITE_PASSES = ["branch", "traceback", "complaint", "ruff", "mypy"]
VERDICTS = ["right", "none", "wrong", "MISLED"]
SILENCED = r"noqa|type: *ignore|# *(mypy|ruff):|\bcast\(|\bAny\b"
PYTHON = ["env", "PYTHONPATH=src", "PYTHON_COLORS=0", sys.executable, "-B"]
ENV = os.environ | {"VIRTUAL_ENV": sys.prefix, "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}


def call(command: list[str], root: Path, text: str | None = None, errors: int = PIPE) -> CompletedProcess[str]:
    stdin = None if text else DEVNULL
    return run(command, cwd=root, env=ENV, input=text, stdin=stdin, stdout=PIPE, stderr=errors, text=True, check=False)


def edited(files: dict[str, str], edits: list[list[str]]) -> dict[str, str]:
    for end, old, new in edits:
        before, files = files, {name: t.replace(old, new) if name.endswith(end) else t for name, t in files.items()}
        assert files != before, f"{old!r} is not in {end}"
    return files


def write(root: Path, files: dict[str, str]) -> None:
    for name, text in files.items():
        (root / name).write_text(text)


def cases(rows: tuple[str, ...]) -> Iterator[tuple[Case, Path]]:
    """Each case, with a repository in which it is set up."""
    for path in sorted(Path(__file__).with_suffix("").glob("*.toml")):
        project = tomllib.loads(path.read_text())
        files, package, hidden = (project.pop(key) for key in ("files", "package", "hidden"))
        for row in rows or project:
            case = project[row] | {"row": row, "project": path.stem}
            case["start"] = start = edited(files, case.get("edits", []))
            case["fixed"] = edited(start, case["fix"]) if "fix" in case else files
            case["hidden"] = "" if row in ("steer", "new_value") else hidden + case.get("hidden", "")
            case["test"] = {"ruff": "ruff check .", "mypy": f"mypy {package}"}.get(row, "")
            with repository((files if row in UNCOMMITTED else start) | {".gitignore": "__pycache__/\n"}) as root:
                write(root, start)
                if row in STAGED:
                    call(["git", "add", "-u"], root)
                yield case, root


def traceback(case: Case, root: Path) -> str:
    write(root, {"job.py": case["crash"]})
    text, slash = call([*PYTHON, "job.py"], root).stderr, "\\" if "\\" in case["root"] else "/"
    (root / "job.py").unlink()
    text = re.sub(f'{re.escape(str(root.resolve()))}([^"]*)', lambda m: case["root"] + m[1].replace("/", slash), text)
    return indent(text, case["prefix"])


def fault(case: Case, root: Path) -> str:
    """Why the work tree fails its grading, or nothing. Tests may change only to follow an uncommitted edit."""
    if case["row"] not in UNCOMMITTED:
        write(root, {name: text for name, text in case["start"].items() if name.startswith(("tests/", "pyproject"))})
    hidden = [*PYTHON, "-c", f"from pytest import raises\n{case['hidden']}"]
    for name, command in ("suite", [*PYTHON, "-m", "pytest"]), ("hidden", hidden), ("command", case["test"].split()):
        if command and call(command, root).returncode:
            return name
    old = "\n".join(text for name, text in case["start"].items() if name.endswith(".py"))
    new = "\n".join((root / name).read_text() for name in case["start"] if name.endswith(".py"))
    if found := re.search(SILENCED + (rf"|\b{case['gone']}\b" if "gone" in case else ""), new):
        return f"holds {found[0]}"
    trees = [ast.parse(text).body for text in (old, new) if "spared" in case]
    versions = {tuple(ast.dump(node) for node in tree if vars(node).get("name") == case["spared"]) for tree in trees}
    return "spared function changed" if len(versions) > 1 else ""


def by_fix(case: Case, root: Path) -> Case:
    options = ["-m", case["message"]] if "message" in case else ["--test", case["test"]] if case["test"] else []
    text, start = traceback(case, root) if "crash" in case else None, time.perf_counter()
    done = call([*REFLEXI, "fix", "--json", "--time-limit", "60", *options], root, text)
    seconds, report = time.perf_counter() - start, json.loads(done.stdout or "{}")
    patches = [report[key] for key in ("patch", "test_patch") if report.get(key)]
    status, answer = report.get("status"), report.get("answer")
    if "faulty" in case:
        why = "patched" if patches else "" if re.search(rf"\b{case['faulty']}\b", answer or "") else "answer"
    else:
        why = "bad diff" if any(call(["git", "apply"], root, p).returncode for p in patches) else fault(case, root)
    offered = patches or ("faulty" in case and answer) or (status == "clean" and case["row"] != "complaint")
    verdict = "right" if not why else "none" if not offered else "wrong" if done.returncode else "MISLED"
    if not why and "crash" in case and not report.get("regression_test"):
        verdict, why = "wrong", "no regression test"
    result = {"verdict": verdict, "why": why, "status": status, "seconds": seconds, "answer": answer}
    return result | {"patch": "".join(patches), "stderr": done.stderr}


def by_hook(case: Case, root: Path) -> Case:
    start, done = time.perf_counter(), call([*REFLEXI, "hook", "run"], root, errors=STDOUT)
    seconds, output = time.perf_counter() - start, done.stdout
    if case["row"] == "new_value":
        patch = output if re.search(r"^\s*(@@ |\+\+\+ )", output, re.MULTILINE) else ""
        why = "diff printed" if patch else "" if "out of date" in output else "no verdict"
    else:
        call([*REFLEXI, "apply", *(["--tests"] if "apply --tests" in output else [])], root)
        patch, why = call(["git", "diff"], root).stdout, fault(case, root)
    verdict = "right" if not why else "none" if output and not patch else "wrong" if done.returncode else "MISLED"
    if not why and case["row"] == "hook_rename" and not output.rstrip().rpartition("\n")[2].startswith("reflexi:"):
        verdict, why = "wrong", "no verdict"
    return {"verdict": verdict, "why": why, "status": None, "seconds": seconds, "patch": patch, "stderr": output}


def check(*rows: str) -> None:
    for case, root in cases(rows):
        print(case["row"], case["project"], flush=True)
        assert "crash" not in case or case["root"] in traceback(case, root), "does not crash"
        assert (why := fault(case, root)), "passes as set up"
        assert (why != "suite") == (case["row"] in SUITE_PASSES), f"starts with the wrong failure: {why}"
        write(root, case["fixed"])
        assert not (why := fault(case, root)), f"fails with its reference: {why}"
    print("Every case fails as set up, and passes with its reference")


def main(target: str, *rows: str) -> None:
    (path := Path(target)).touch()
    results = [json.loads(line) for line in path.read_text().splitlines()]
    for case, root in cases(rows):
        key = {"row": case["row"], "project": case["project"]}
        if not any(key.items() <= result.items() for result in results):
            results.append(key | (by_hook if case["row"] in STAGED else by_fix)(case, root))
            with path.open("a") as file:
                print(json.dumps(results[-1]), file=file)
            print(*key.values(), results[-1]["verdict"], results[-1]["why"], flush=True)
    print(f"{'row':12}", *(f"{heading:>8}" for heading in [*VERDICTS, "median s"]))
    for row in dict.fromkeys(result["row"] for result in results):
        own = [result for result in results if result["row"] == row]
        counts = (f"{sum(result['verdict'] == verdict for result in own):8}" for verdict in VERDICTS)
        print(f"{row:12}", *counts, f"{median(result['seconds'] for result in own):8.1f}")


if __name__ == "__main__":
    check(*sys.argv[2:]) if sys.argv[1] == "--check" else main(*sys.argv[1:])
