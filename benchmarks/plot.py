"""Draws bugs fixed against time: python benchmarks/plot.py PICTURE LABEL=RESULTS.jsonl...

The results come from `reflexi eval` or beside_aider.py. A patch that is doubted or fails a hidden test does not count.
"""

import sys
from collections import defaultdict
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter, ScalarFormatter

from reflexi.train.data.tasks import rows

SECONDS = 60


def main() -> None:
    curves: defaultdict[str, list[float | None]] = defaultdict(list)
    for label, _, name in (argument.partition("=") for argument in sys.argv[2:]):
        for row in (row.get("attempt", row) for _, row in rows(Path(name))):
            fixed = row["status"] != "doubtful" and (
                row["status"] == "fixed" if row["correct"] is None else row["correct"]
            )
            curves[f"{label}, {row['agent']}" if "agent" in row else label].append(row["seconds"] if fixed else None)
    figure = Figure(figsize=(8, 3.6), layout="constrained")
    axes = figure.subplots()
    for label, results in curves.items():
        times = sorted(filter(None, results))
        shares = [count / len(results) for count in (*range(len(times) + 1), len(times))]
        axes.step([1, *times, SECONDS], shares, where="post", label=f"{label} ({len(results)})")
    axes.set(xscale="log", xlim=(1, SECONDS), ylim=(0, 1), xticks=[1, 3, 10, 30, 60], xlabel="seconds", ylabel="fixed")
    axes.xaxis.set_major_formatter(ScalarFormatter())
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    figure.legend(loc="outside right upper", frameon=False)
    figure.savefig(sys.argv[1], dpi=110)


if __name__ == "__main__":
    main()
