"""`reflexi train`."""

import os
from contextlib import ExitStack
from importlib.util import find_spec
from pathlib import Path

from filelock import FileLock, Timeout

from reflexi.agent.errors import UserError
from reflexi.cli import catalog
from reflexi.cli.terminal import say, stages
from reflexi.quantize import hub, pipeline
from reflexi.quantize.convert import read_config
from reflexi.quantize.lora import convert_adapter
from reflexi.quantize.rounding import quantization_types
from reflexi.train import recipe as recipes
from reflexi.train.recipe import Recipe
lazy from reflexi.train import run

NEEDED = ["torch", "transformers", "trl", "peft", "matplotlib"]


def _check_export(recipe: Recipe, folder: Path) -> None:
    if recipe.quantize not in quantization_types():
        raise UserError(f"There is no type {recipe.quantize}: choose from {', '.join(quantization_types())}.")
    taken = catalog.trained(recipe.name).path.exists() and not (folder / "exported").exists()
    if taken or any(model.name == recipe.name for model in catalog.KNOWN):
        raise UserError(f"There already is a model named {recipe.name}: give the recipe another name.")
    read_config(hub.checkpoint(recipe.base, weights=False))


def _export(recipe: Recipe, weights: Path, folder: Path) -> None:
    source, adapter = (recipe.base, str(weights)) if recipe.lora else (str(weights), None)
    (folder / "exported").touch()
    with stages() as report:
        pipeline.build(source, catalog.trained(recipe.name).path, recipe.quantize, report, adapter=adapter, check=False)
    say(f"Registered as {recipe.name}, for --model, --critic or reflexi model use.")
    if recipe.lora:
        convert_adapter(hub.checkpoint(recipe.base), weights, folder / "adapter.gguf")
        say(f"With the base as the model, --critic {folder / 'adapter.gguf'} needs no second model in memory.")


def train(name: str, output: Path | None, base: str | None, data: list[str] | None, export: bool) -> None:
    recipe = recipes.load(name, base, data, int(os.environ.get("WORLD_SIZE", "1")))
    if missing := [
        module for module in NEEDED + ["vllm"] * any(s.vllm for s in recipe.stages) if not find_spec(module)
    ]:
        raise UserError(f"Training needs {', '.join(missing)}: install reflexi with its train extra.")
    folder, leads = output or catalog.training_folder(recipe.name), os.environ.get("RANK", "0") == "0"
    if export and leads:
        _check_export(recipe, folder)
    folder.mkdir(parents=True, exist_ok=True)
    if leads and not (folder / "recipe.json").exists() and any(path.name != "lock" for path in folder.iterdir()):
        raise UserError(f"{folder} already holds other files: name a new folder with --output.")
    with ExitStack() as stack:
        try:
            stack.enter_context(FileLock(folder / "lock").acquire(0)) if leads else None
        except Timeout as error:
            raise UserError(f"Another run is using {folder}.") from error
        with stages() as report:
            weights = run.train(recipe, folder, report)
        if leads:
            say(f"The weights are in {weights}, and the model card in {folder / 'README.md'}.")
            if export:
                _export(recipe, weights, folder)
