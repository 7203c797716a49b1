"""`reflexi eval`."""

import hashlib
import json
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from rich.console import Console
from rich.table import Table

from reflexi.agent import settings
from reflexi.agent.clock import Clock
from reflexi.agent.errors import UserError
from reflexi.agent.home import data_folder, replace
from reflexi.agent.search.lead import strategy_named
from reflexi.cli import models
from reflexi.cli.terminal import say
from reflexi.train import datasets
from reflexi.train.evaluate import Attempt, attempt
from reflexi.train.summary import Estimate, Summary, summarize
from reflexi.train.tasks import rows

VERSION = 1


def _earlier(output: Path, conditions: dict[str, Any]) -> list[dict[str, Any]]:
    earlier = [row for _, row in rows(output)] if output.exists() else []
    if any(row.get("conditions") != conditions for row in earlier):
        raise UserError(f"{output} holds results of other tasks or settings: name another file with --output.")
    return earlier


def _print_table(summaries: dict[str, Summary]) -> None:
    def share(count: int | None, estimate: Estimate | None) -> str:
        return (
            f"{count}, {estimate.value:.0%} ({estimate.low:.0%} to {estimate.high:.0%})"
            if estimate
            else "no hidden tests"
        )

    table = Table("", *summaries, box=None, pad_edge=False, caption="In brackets: 95% confidence intervals.")
    labels = [
        "tasks",
        "pass visible tests",
        "pass hidden too",
        "wrong",
        "median seconds",
        "mean tokens",
        "seconds a fix",
    ]
    columns = [
        [
            str(s.tasks),
            share(s.fixed, s.fixed_share),
            share(s.correct, s.correct_share),
            str(s.wrong) if s.correct_share else "unknown",
            "{:.1f} ({:.1f} to {:.1f})".format(*s.median_seconds),
            "{:.0f} ({:.0f} to {:.0f})".format(*s.mean_tokens),
            f"{s.seconds_a_fix:.1f}" if s.seconds_a_fix else "none fixed",
        ]
        for s in summaries.values()
    ]
    for row in zip(labels, *columns, strict=True):
        table.add_row(*row)
    Console(markup=False, highlight=False).print(table)


def run(source: str, output: Path | None, strategies: list[str], every: int, as_json: bool, **flags: Any) -> None:
    tasks, chosen = datasets.load(source), settings.load(Path.cwd(), Path.cwd(), **flags)
    for strategy in strategies:
        strategy_named(strategy)
    loader = models.ready(chosen)
    digest = hashlib.sha256(repr([(task.id, task.files, task.hidden) for task in tasks]).encode()).hexdigest()[:12]
    conditions = {
        "version": VERSION,
        "tasks": digest,
        "model": loader.name,
        "limit": chosen.time_limit,
        "seed": chosen.seed,
    }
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
            # Loaded before the task's clock starts, and with nothing in its cache from another strategy.
            loader.engine(Clock(float("inf"))).read([])
            python = chosen.python or sys.executable
            result = done[task.id, strategy] = attempt(task, loader, strategy, chosen.time_limit, chosen.seed, python)
            records.append({"conditions": conditions, "attempt": asdict(result)})
            replace(output, "".join(json.dumps(record) + "\n" for record in records).encode())
            wrong = ", but wrong" * (result.status == "fixed" and result.correct is False)
            say(f"{number}/{len(wanted)} {task.id} {strategy}: {result.status}{wrong}, {result.seconds:.1f} s")
    summaries = {s: summarize([done[task.id, s] for task in tasks[::every]]) for s in strategies}
    if as_json:
        print(json.dumps({strategy: asdict(summary) for strategy, summary in summaries.items()}))
    else:
        _print_table(summaries)
