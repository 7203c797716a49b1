"""What a finished run leaves for people to read: its curves and its model card."""

from collections.abc import Mapping, Sequence
from datetime import timedelta
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray

from reflexi.train.recipe import Recipe

CURVES = [["loss"], ["reward"], ["first passes", "last passes", "well-formed"], ["cycles"]]


def curve(log: Sequence[Mapping[str, float]], key: str, window: int) -> tuple[NDArray[Any], NDArray[Any]]:
    """The steps, and a figure's moving mean."""
    steps, values = np.array([(entry["step"], entry[key]) for entry in log if key in entry], float).T
    size = min(max(1, window), len(steps))
    return steps[size - 1 :], np.convolve(values, np.ones(size) / size, "valid")


def _draw(path: Path, log: Sequence[Mapping[str, float]]) -> None:
    """Each line is a mean over a tenth of the steps."""
    terms = sorted({key for entry in log for key in entry if key.startswith("term")})
    panels = [
        keys for keys in ([key for key in keys if any(key in e for e in log)] for keys in [*CURVES, terms]) if keys
    ]
    figure = Figure(figsize=(3.6 * len(panels), 2.8), layout="constrained")
    for axes, keys in zip(figure.subplots(1, len(panels), squeeze=False)[0], panels, strict=True):
        for key in keys:
            axes.plot(*curve(log, key, len(log) // 10), label=key)
        axes.set_xlabel("step")
        axes.legend(fontsize="small")
    figure.savefig(path, dpi=110)


def write(
    folder: Path, recipe: Recipe, counts: Mapping[str, int], results: Sequence[Mapping[str, Any]], hardware: str
) -> None:
    lora, data = recipe.lora, recipe.data
    kind = (
        f"A LoRA adapter of rank {lora.rank}, on {f'the top {lora.layers}' if lora.layers else 'all'} layers of"
        if lora
        else "All weights of"
    )
    base = Path(recipe.base).name if Path(recipe.base).is_dir() else recipe.base
    sources = [Path(source).name for source in data.sources] + ["a repository's own code"] * bool(data.repository)
    lines = [f"# {recipe.name}", "", f"{kind} {base}, trained by reflexi on {hardware}, with seed {recipe.seed}."]
    lines += ["", "## Data", "", f"From {', '.join(sources)}.", "", *(f"- {why}: {n}" for why, n in counts.items())]
    lines += [f"- kinds of bug kept out of training: {', '.join(data.hold_back)}"] * bool(data.hold_back)
    for number, (stage, result) in enumerate(zip(recipe.stages, results, strict=True), 1):
        name, before, after = f"{number}-{stage.method}", result["before"], result["after"]
        _draw(folder / name / "curves.png", result["log"])
        spent = timedelta(seconds=round(sum(entry.get("seconds", 0) for entry in result["log"])))
        effort = f"{stage.steps} steps of {stage.batch * stage.accumulate} sequences a process, in {spent}"
        lines += [
            "",
            f"## {number}. {stage.method}",
            "",
            f"{effort}, on {stage.tasks} tasks, at a learning rate of {stage.learning_rate:g}.",
            "",
        ]
        figures = {
            key: [f"{side[key]:.3f}" if key in side else "" for side in (before, after)] for key in before | after
        }
        lines += [f"| held out (samples a task: {stage.samples}) | before | after |", "|---|---|---|"] * bool(figures)
        lines += [
            *(f"| {key} | {' | '.join(cells)} |" for key, cells in figures.items()),
            "",
            f"![Curves]({name}/curves.png)",
        ]
    (folder / "README.md").write_text("\n".join(lines) + "\n", encoding="utf-8")
