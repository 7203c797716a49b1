"""Commits a rewritten function with a bug in it, under the hook: python benchmarks/hook.py TASKS.jsonl...

The tasks come from `reflexi tasks inject`. HEAD holds the right function with other names for its locals, so the
staged change is more than the bug, and reverting it is not the fix. Functions with no locals are passed over.
"""

import ast
import re
import sys
from itertools import zip_longest

from workbench import COMMIT, REFLEXI, repository, timed

from reflexi.train.data import datasets
from reflexi.train.data.tasks import Task

COMMITS = 20


def before_rewriting(task: Task) -> str | None:
    lines, line = (task.reference or "").encode().split(b"\n"), int(task.id.rpartition(":")[2])
    functions = (node for node in ast.walk(ast.parse(task.reference or "")) if isinstance(node, ast.FunctionDef))
    if not (function := next((f for f in functions if f.lineno <= line <= (f.end_lineno or 0)), None)):
        return None
    nodes = list(ast.walk(function))
    names = [node for node in nodes if isinstance(node, ast.Name)]
    fixed = {node.arg for node in nodes if isinstance(node, ast.arg)}
    own = {name.id for name in names if isinstance(name.ctx, ast.Store)} - fixed
    if not own or any(isinstance(node, ast.Global | ast.Nonlocal) for node in nodes):
        return None
    for name in sorted((n for n in names if n.id in own), key=lambda name: -name.col_offset):
        text = lines[name.lineno - 1]
        lines[name.lineno - 1] = text[: name.col_offset] + b"old_" + text[name.col_offset :]
    return b"\n".join(lines).decode()


def main() -> None:
    in_turn = (task for group in zip_longest(*map(datasets.load, sys.argv[1:])) for task in group if task)
    chosen, patched = [(task, old) for task in in_turn if (old := before_rewriting(task))][:COMMITS], 0
    for task, old in chosen:
        with repository({task.path: old}, task.project) as root:
            timed([*REFLEXI, "hook", "install"], root)
            (root / task.path).write_bytes(task.files[task.path].encode())
            seconds, commit = timed(COMMIT, root)
        patched += (fixed := bool(re.search(r"^Fixed", commit.stderr, re.M)))
        print(f"{'patched' if fixed else 'NOT patched'}, {seconds:.1f} s: {task.id} ({task.group})", flush=True)
        print(commit.stderr, file=sys.stderr)
    print(f"{patched} of {len(chosen)} patched, target 16 of 20")


if __name__ == "__main__":
    main()
