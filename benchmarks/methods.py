"""Trains a very small model by each paper's method: python benchmarks/methods.py FOLDER PICTURE

It prints the held-out figures before and after each stage, and draws the rewards. The same command resumes.
"""

import json
import shutil
import sys
from dataclasses import replace
from pathlib import Path
from typing import get_args

from matplotlib.figure import Figure

from reflexi.cli import terminal
from reflexi.train import card, recipe, run
from reflexi.train.recipe import Recipe


def runs() -> dict[str, dict[str, Recipe]]:
    """For each method, its recipe and any controls."""
    found = {path.stem: recipe.load(str(path)) for path in Path(__file__).with_name("recipes").glob("*.toml")}
    cosine = found["reflectrl"]
    stages = (replace(cosine.stages[0], schedule=name) for name in get_args(recipe.Schedule))
    controls = {str(stage.schedule): replace(cosine, stages=[stage]) for stage in stages}
    return {"ReflectRL": controls, "ReflexiCoder": {"reward": found["reflexicoder"]}, "CTRL": {"reward": found["ctrl"]}}


def main() -> None:
    root, figure = Path(sys.argv[1]), Figure(figsize=(9, 2.8), layout="constrained")
    for axes, (method, variants) in zip(figure.subplots(1, 3), runs().items(), strict=True):
        for label, chosen in variants.items():
            with terminal.stages() as report:
                last = run.train(chosen, root / method / label, report).parent
            for other in (root / method / name / last.name for name in variants if name != label):
                other.mkdir(parents=True, exist_ok=True)  # The controls get the very same negatives and start.
                for name in "negatives.json", "before.json":
                    shutil.copy(last / name, other)
            for path in sorted(last.parent.glob("*/after.json")):
                before, after = (json.loads(side.read_bytes()) for side in (path.with_name("before.json"), path))
                moves = (f"{key} {before.get(key, 0):.2f} to {value:.2f}" for key, value in after.items())
                print(f"{method}, {label}, {path.parent.name}: {'; '.join(moves)}")
            axes.plot(*card.curve(json.loads((last / "log.json").read_bytes()), "reward", 6), label=label)
        axes.set(title=method, xlabel="step")
        axes.legend(frameon=False)
    figure.savefig(sys.argv[2], dpi=110)


if __name__ == "__main__":
    main()
