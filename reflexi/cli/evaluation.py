"""`reflexi eval`."""

import hashlib
import json
from collections.abc import Callable
from dataclasses import asdict
from dataclasses import replace as changed
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import quote

from filelock import FileLock, Timeout
from rich.console import Console
from rich.table import Table

from reflexi.agent.clock import Clock
from reflexi.agent.errors import UserError
from reflexi.agent.models.chat import Scorer
from reflexi.agent.project import settings
from reflexi.agent.project.home import data_folder, replace
from reflexi.agent.proposers.strategies import strategy_named
from reflexi.cli import models
from reflexi.cli.terminal import plain, say
from reflexi.train.data import datasets, exercises, sources
from reflexi.train.data.tasks import rows
from reflexi.train.evaluation import repair, replay, writing
from reflexi.train.evaluation.repair import Attempt, untested
from reflexi.train.evaluation.summary import Estimate, Summary, summarize

VERSION = 1
# What each mode calls an answer that is offered, and one that is right.
MODES = {
    "fix": ("called fixed", "pass hidden tests"),
    "locate": ("called fixed", "pass hidden tests"),
    "untested": ("patch suggested", "mended"),
    "right": ("patch suggested", "still right"),
    "write": ("pass the examples", "pass@1"),
}


def _earlier(output: Path, conditions: dict[str, Any]) -> list[dict[str, Any]]:
    earlier = [row for _, row in rows(output)] if output.exists() else []
    if any(row.get("conditions") != conditions for row in earlier):
        raise UserError(f"{output} holds results of other tasks or settings: name another file with --output.")
    return earlier


def _cells(s: Summary, mode: str) -> dict[str, str]:
    def share(count: int | None, estimate: Estimate | None) -> str:
        return f"{count}, {estimate.value:.0%} ({estimate.low:.0%} to {estimate.high:.0%})" if estimate else "unknown"

    offered, correct = MODES[mode]
    cells = {"tasks": str(s.tasks), offered: share(s.fixed, s.fixed_share), correct: share(s.correct, s.correct_share)}
    cells |= {f"  {group}": "{} of {}".format(*counts) for group, counts in s.groups.items()}
    if mode == "write":
        cells |= {"Δ↑": f"{s.improved:.1%}", "Δ↓": f"{s.spoiled:.1%}", "mean rounds": f"{s.mean_rounds:.1f}"}
        cells["verdict F1"] = "no verdicts" if s.verdict_f1 is None else f"{s.verdict_f1:.2f}"
    else:
        cells["wrong patches"] = str(s.wrong) if s.correct_share else "unknown"
        cells["doubtful"] = str(s.doubtful)
        cells["found by"] = ", ".join(f"{origin} {count}" for origin, count in s.origins.items())
    if mode in ("fix", "locate"):
        cells["function in the top three"] = str(s.in_top_three)
        cells["seconds a fix"] = f"{s.seconds_a_fix:.1f}" if s.seconds_a_fix else "none fixed"
    cells["median seconds"] = "{:.1f} ({:.1f} to {:.1f})".format(*s.median_seconds)
    return cells | {"mean tokens": "{:.0f} ({:.0f} to {:.0f})".format(*s.mean_tokens)}


def _print_table(summaries: dict[str, Summary], mode: str) -> None:
    table = Table("", *summaries, box=None, pad_edge=False, caption="In brackets: 95% confidence intervals.")
    columns = [_cells(summary, mode) for summary in summaries.values()]
    for label in columns[0]:
        table.add_row(plain(label), *(column[label] for column in columns))
    Console(markup=False, highlight=False).print(table)


def _tasks(source: str, mode: str) -> tuple[list[Any], Callable[..., Attempt], object]:
    """The tasks, the function that attempts one, and what identifies them."""
    if mode not in MODES:
        raise UserError(f"There is no mode {mode}: choose from {', '.join(MODES)}.")
    if mode == "write":
        found = exercises.load(source)
        return found, writing.attempt, found
    tasks = [
        task if mode in ("fix", "locate") else untested(task, right=mode == "right") for task in datasets.load(source)
    ]
    identity = [(task.id, task.files, task.hidden) for task in tasks]
    return tasks, partial(repair.attempt, locate=mode == "locate"), [identity, mode] if mode == "locate" else identity


def _told(result: Attempt, count: str) -> Attempt:
    wrong = ", but wrong" * (result.status in ("fixed", "suggested") and result.correct is False)
    say(f"{count}{result.task} {result.strategy}: {result.status}{wrong}, {result.seconds:.1f} s")
    return result


def _report(summaries: dict[str, Summary], mode: str, as_json: bool) -> None:
    if as_json:
        print(json.dumps({strategy: asdict(summary) for strategy, summary in summaries.items()}))
    else:
        _print_table(summaries, mode)


def run(
    source: str,
    output: Path | None,
    strategies: list[str],
    mode: str | None,
    every: int,
    as_json: bool,
    traces: Path | None,
    **flags: Any,
) -> None:
    if recorded := replay.recordings(source):
        chosen = settings.load(Path.cwd(), Path.cwd(), **flags)
        attempts = [_told(repair.attempt(one.task, one, chosen), "") for one in recorded[::every]]
        _report({"replay": summarize(attempts)}, "fix", as_json)
        return
    mode = mode or ("fix" if sources.holds_repairs(source) else "write")
    (tasks, attempt, identity), chosen = _tasks(source, mode), settings.load(Path.cwd(), Path.cwd(), **flags)
    for strategy in strategies:
        strategy_named(strategy)
    model = models.ready(chosen)
    digest = hashlib.sha256(repr(identity).encode()).hexdigest()[:12]
    conditions = (
        {
            "version": VERSION,
            "tasks": digest,
            "model": model.name,
            "limit": chosen.time_limit,
            "seed": chosen.seed,
        }
        | ({"critic": chosen.critic} if chosen.critic else {})
        | ({"served": True} if chosen.server else {})
    )
    name = hashlib.sha256(repr(conditions).encode()).hexdigest()[:8]
    output = output or data_folder("evaluations") / f"{Path(source).stem}-{name}.jsonl"
    output.parent.mkdir(parents=True, exist_ok=True)
    wanted = [(task, strategy) for task in tasks[::every] for strategy in dict.fromkeys(strategies)]
    try:
        lock = FileLock(data_folder("evaluations") / hashlib.sha256(bytes(output.resolve())).hexdigest()).acquire(0)
    except Timeout as error:
        raise UserError(f"Another run is writing {output}.") from error
    with lock:
        records = _earlier(output, conditions)
        done = {(row["attempt"]["task"], row["attempt"]["strategy"]): Attempt(**row["attempt"]) for row in records}
        say(f"Results are in {output}" + f", which already holds {len(done)}" * bool(done))
        for number, (task, strategy) in enumerate(wanted, 1):
            if (task.id, strategy) in done:
                continue
            if isinstance(model, Scorer):  # Loaded before the task's clock starts, with nothing in its cache.
                model.engine(Clock(float("inf"))).read([])
            options = {}
            if traces and mode != "write":
                traces.mkdir(parents=True, exist_ok=True)
                options["trace"] = traces / f"{quote(task.id, safe='')}-{strategy}.jsonl"
            result = done[task.id, strategy] = attempt(task, model, changed(chosen, strategy=strategy), **options)
            records.append({"conditions": conditions, "attempt": asdict(result)})
            replace(output, "".join(json.dumps(record) + "\n" for record in records).encode())
            _told(result, f"{number}/{len(wanted)} ")
    _report({s: summarize([done[task.id, s] for task in tasks[::every]]) for s in strategies}, mode, as_json)
