"""Refits doubt's weights, and measures them: python benchmarks/doubt.py PATCHES.jsonl HELD_OUT_PROJECT...

`yardstick.py` collects the patches. This rewrites the package's weights and the plot in docs.
"""

import json
import statistics
import sys
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from matplotlib.figure import Figure

from reflexi.agent.ranking.doubt import WEIGHTS, Weights
from reflexi.agent.ranking.signals import SIGNALS
from reflexi.train.doubt.fitting import PRECISION, RECALL, Row, auc, fit, judged, trade_off
from reflexi.train.doubt.yardstick import Labelled, load
from reflexi.train.evaluation.summary import wilson

PLOT = Path(__file__).parents[1] / "docs" / "doubt.png"


def share(hits: int, total: int) -> str:
    return "{} of {}, {:.0%} ({:.0%} to {:.0%})".format(hits, total, *wilson(hits, total)) if total else "none"


def line(title: str, fits: Weights, rows: Sequence[Row]) -> str:
    confidences, believed = zip(*(judged(fits, row) for row in rows), strict=True)
    right = [row.right for row in rows]
    hits = sum(map(min, believed, right))
    area = f"{auc(confidences, right):.3f}" if 0 < sum(right) < len(right) else ""
    return f"| {title} | {share(hits, sum(believed))} | {share(hits, sum(right))} | {area} |"


def by_group(key: Callable[[Labelled], object], seen: Sequence[Row], rows: Sequence[Row]) -> list[float]:
    """The share that is right among the fitted patches of the same group."""
    groups = {key(row.patch) for row in seen}
    rates = {group: statistics.fmean(row.right for row in seen if key(row.patch) == group) for group in groups}
    return [rates.get(key(row.patch), 0.5) for row in rows]


def plot(curves: dict[str, tuple[list[float], list[bool]]]) -> None:
    axes = (figure := Figure((6.4, 4), layout="constrained")).subplots()
    for title, (scores, right) in curves.items():
        _, precision, recall = zip(*trade_off(scores, right), strict=True)
        axes.plot(recall, precision, label=f"{title} ({len(right)} patches)")
    axes.plot(RECALL, PRECISION, "k*", label="target")
    axes.set(xlabel="share of right patches that are accepted", ylabel="share of accepted patches that are right")
    axes.set(xlim=(0, 1), ylim=(0, 1.02))
    axes.legend(loc="center", bbox_to_anchor=(0.4, 0.5))
    figure.savefig(PLOT, dpi=110)


def main() -> None:
    source, *held_out = sys.argv[1:]
    rows = [Row.of(patch) for patch in load(Path(source))]
    seen, unseen = ([row for row in rows if (row.patch.project in held_out) == side] for side in (False, True))
    fits, right = fit(seen), [row.right for row in unseen]
    saved = {"version": 1, "least": fits.least, "fits": {name: one._asdict() for name, one in fits.fits.items()}}
    WEIGHTS.write_text(json.dumps(saved, indent=2) + "\n")
    for title, part in ("Fitted", seen), ("Held out", unseen):
        print(
            f"{title}: {len(part)}, {sum(r.right for r in part)} right, {dict(Counter(r.patch.project for r in part))}"
        )
    print(
        "| | `fixed` patches that are right | right patches that are `fixed` | AUC |",
        line("all", fits, unseen),
        sep="\n",
    )
    for kind in sorted({row.patch.situation for row in unseen}):
        print(line(kind, fits, part := [row for row in unseen if row.patch.situation == kind]), len(part), "patches")
    print(line("without the maintainers' fixes", fits, [row for row in unseen if row.patch.facts.searched]))
    for title, lost in ("no model", {"likelihood": None}), ("no tracing", {"after": {}}):
        blind = [Row(replace(r.patch, facts=replace(r.patch.facts, **lost)), r.strengths) for r in unseen]
        print(line(title, fits, blind))
    for name in SIGNALS:
        print(line(f"without `{name}`", fit(seen, [name]), unseen))
    criticised = [row for row in unseen if row.patch.critic is not None]
    curves = {
        "doubt": ([judged(fits, row)[0] for row in unseen], right),
        "the ranking's score": (
            [row.patch.score for row in unseen if row.patch.facts.likelihood],
            [row.right for row in unseen if row.patch.facts.likelihood],
        ),
        "the critic": ([row.patch.critic or 0 for row in criticised], [row.right for row in criticised]),
    }
    plot(curves)
    curves |= {
        "size": (by_group(lambda patch: patch.size.bit_length(), seen, unseen), right),
        "origin": (by_group(lambda patch: patch.origin, seen, unseen), right),
        "source": (by_group(lambda patch: patch.situation, seen, unseen), right),
    }
    for title, curve in curves.items():
        best = max(precision for _, precision, recall in trade_off(*curve) if recall >= RECALL)
        print(
            f"{title}, on {len(curve[0])}: AUC {auc(*curve):.3f}, and {best:.0%} right where {RECALL:.0%} are accepted"
        )
    for low, high in (0, 0.2), (0.2, 0.5), (0.5, 0.8), (0.8, 1.01):
        within = [row.right for row in unseen if low <= judged(fits, row)[0] < high]
        print(f"Right at a confidence from {low}: {share(sum(within), len(within))}")


if __name__ == "__main__":
    main()
