"""Commits a rewritten function with a bug in it, under the hook: python benchmarks/hook.py TASKS.jsonl...

The tasks come from `reflexi tasks inject`. HEAD holds the right function with other names for its locals, so the
staged change is more than the bug, and reverting it is not the fix. Functions with no locals are passed over.
A true rewrite would leave no old lines to restore, so at first HEAD's function has another name too.
"""

import ast
import re
import sys
from itertools import zip_longest

from workbench import COMMIT, REFLEXI, repository, timed

from reflexi.train.data import datasets
from reflexi.train.data.tasks import Task

COMMITS = 20


def before_rewriting(task: Task, *, disguised: bool = False) -> str | None:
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
    if disguised:
        title, end = function.name, function.end_lineno or 0
        lines[function.lineno - 1] = lines[function.lineno - 1].replace(b"def ", b"def old_", 1)
        lines.insert(end, f"{' ' * function.col_offset}{title} = old_{title}".encode())
    return b"\n".join(lines).decode()


def patched(task: Task, *, disguised: bool) -> bool:
    with repository({task.path: before_rewriting(task, disguised=disguised) or ""}, task.project) as root:
        timed([*REFLEXI, "hook", "install"], root)
        (root / task.path).write_bytes(task.files[task.path].encode())
        seconds, commit = timed(COMMIT, root)
    fixed = bool(re.search(r"^Fixed", commit.stderr, re.M))
    print(f"{'patched' if fixed else 'NOT patched'}, {seconds:.1f} s: {task.id} ({task.group})", flush=True)
    print(commit.stderr, file=sys.stderr)
    return fixed


def main() -> None:
    in_turn = (task for group in zip_longest(*map(datasets.load, sys.argv[1:])) for task in group if task)
    chosen = list(filter(before_rewriting, in_turn))[:COMMITS]
    missed = [task for task in chosen if not patched(task, disguised=True)]
    print(f"{len(chosen) - len(missed)} of {len(chosen)} patched, target 16 of 20")
    print(f"{sum(patched(task, disguised=False) for task in missed)} more where the old lines can be found")


if __name__ == "__main__":
    main()
