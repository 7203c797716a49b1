"""A recipe: the data and the stages of one training run. It is checked whole before any model loads."""

import re
import tomllib
from dataclasses import MISSING, dataclass, field, fields, replace
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from reflexi.agent.errors import UserError
from reflexi.train.data import sources

VERSION = 1
BUNDLED = Path(__file__).parent / "recipes"
STARTER = "starter"
MethodName = Literal["warm-start", "reflexicoder", "ctrl-hints", "ctrl", "reflectrl", "distill"]
Schedule = Literal["cosine", "constant", "none"]
GROUPED = ("reflexicoder", "ctrl", "reflectrl")
POSITIVE = {"steps", "batch", "accumulate", "learning_rate", "max_tokens", "prompt_tokens", "save_every", "rank"}
POSITIVE |= {"temperature", "samples"}


@dataclass(frozen=True)
class Lora:
    rank: int = 16
    layers: int = 0
    """How many of the top layers are trained. 0 means all."""


@dataclass(frozen=True)
class Data:
    sources: list[str] = field(default_factory=list)
    repository: str = ""
    found: list[str] = field(default_factory=list)
    """Results of `reflexi eval`, whose patches stand in for the references of those tasks."""
    exclude: list[str] = field(default_factory=list)
    bugs: int = 1
    """How many repair tasks to make from each writing task."""
    hold_back: list[str] = field(default_factory=list)
    """Kinds of bug that appear only among the held-out tasks."""
    held_out: int = 32
    limit: int = 0
    """How many tasks to take from each source. 0 means all."""


@dataclass(frozen=True)
class Stage:
    method: MethodName
    steps: int
    learning_rate: float
    tasks: Literal["all", "writing", "repair"] = "all"
    batch: int = 8
    accumulate: int = 1
    group: int = 8
    kl: float = 0.0
    temperature: float = 1.0
    max_tokens: int = 256
    prompt_tokens: int = 1024
    reward: Literal["default", "paper"] = "default"
    schedule: Schedule = "cosine"
    high: float = 0.5
    low: float = 0.05
    teacher: str = ""
    vllm: bool = False
    save_every: int = 10
    samples: int = 4
    """Completions for each held-out task."""


@dataclass(frozen=True)
class Recipe:
    name: str
    base: str
    data: Data
    stages: list[Stage]
    lora: Lora | None = None
    seed: int = 0
    bf16: bool = False
    """On a CPU. A GPU that has it always uses it."""
    checkpointing: bool = False
    quantize: str = "Q4_0"


def _fits(value: Any, kind: Any) -> bool:
    if get_origin(kind) is Literal:
        return value in get_args(kind)
    if get_origin(kind) is list:
        return isinstance(value, list) and all(isinstance(item, str) for item in value)
    return type(value) is kind or (kind is float and type(value) is int)


def _table[Table: ("Recipe", "Stage", "Data", "Lora")](
    kind: type[Table], table: Any, place: str, **parts: Any
) -> Table:
    if not isinstance(table, dict):
        raise UserError(f"{place} must be a table.")
    known = {f.name.replace("_", "-"): f for f in fields(kind) if f.name not in parts}
    for key, value in table.items():
        if key not in known:
            raise UserError(f"{place} cannot set {key}: it takes {', '.join(known)}.")
        wanted = known[key].type
        if not _fits(value, wanted):
            choices = ", ".join(get_args(wanted)) if get_origin(wanted) is Literal else getattr(wanted, "__name__", "")
            raise UserError(f"In {place}, {key} = {value!r} does not fit: it takes {choices}.")
        if type(value) in (int, float) and not (value > 0 if known[key].name in POSITIVE else value >= 0):
            raise UserError(f"In {place}, {key} = {value!r} is too small.")
    if missing := [key for key, f in known.items() if key not in table and f.default is f.default_factory is MISSING]:
        raise UserError(f"{place} needs {', '.join(missing)}.")
    return kind(**{key.replace("-", "_"): value for key, value in table.items()}, **parts)


def _check_stage(stage: Stage, place: str, processes: int) -> None:
    if stage.method in GROUPED and (stage.group < 2 or stage.batch * stage.accumulate * processes % stage.group):
        raise UserError(
            f"In {place}, batch times accumulate times processes must be a multiple of a group of 2 or more."
        )
    if not stage.low <= stage.high <= 1:
        raise UserError(f"In {place}, low and high are shares, and low cannot exceed high.")
    if not stage.teacher and (stage.method == "distill" or (stage.method == "reflectrl" and stage.schedule != "none")):
        raise UserError(f"{place} needs a teacher: the stronger model that gives the golden negatives.")


def _read(name: str) -> tuple[Path, dict[str, Any]]:
    bundled = {path.stem: path for path in sorted(BUNDLED.glob("*.toml"))}
    if not (path := Path(name) if Path(name).is_file() else bundled.get(name)):
        raise UserError(f"There is no recipe {name}: give a file, or one of {', '.join(bundled)}.")
    try:
        table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except ValueError as error:
        raise UserError(f"Cannot read {path}: {error}.") from error
    if (version := table.pop("version", VERSION)) != VERSION:
        raise UserError(f"{path} has version = {version!r}, and this reflexi reads {VERSION}: correct it, or upgrade.")
    return path, table


def load(name: str, base: str | None = None, given: list[str] | None = None, processes: int = 1) -> Recipe:
    """`base` and the sources that are `given` replace the recipe's own. Paths in a recipe start at its folder."""
    path, table = _read(name)

    def located(text: str) -> str:
        folder = Path.cwd() if path.parent == BUNDLED else path.parent
        return str((folder / text).resolve()) if text and (folder / text).exists() else text

    if not isinstance(listed := table.pop("stage", None), list) or not listed:
        raise UserError(f"{path} needs at least one [[stage]].")
    stages = [_table(Stage, stage, f"stage {number}") for number, stage in enumerate(listed, 1)]
    for number, stage in enumerate(stages, 1):
        _check_stage(stage, f"stage {number}", processes)
    data = _table(Data, table.pop("data", {}), "[data]")
    lists = {key: [*map(located, getattr(data, key))] for key in ("sources", "found", "exclude")}
    lists["sources"] = [str(Path(s).resolve()) if Path(s).is_file() else s for s in given or ()] or lists["sources"]
    data = replace(data, repository=located(data.repository), **lists)  # type: ignore[arg-type]
    for source in {*data.sources, *data.found, *data.exclude} - {STARTER}:
        sources.check(source)
    if not (Path(data.repository).is_dir() if data.repository else data.sources):
        raise UserError("[data] needs sources, or a repository that is a folder.")
    lora = _table(Lora, table.pop("lora"), "[lora]") if "lora" in table else None
    stages = [replace(stage, teacher=located(stage.teacher)) for stage in stages]
    recipe = _table(Recipe, table, str(path), data=data, stages=stages, lora=lora)
    if not re.fullmatch(r"\w[\w.-]*", recipe.name):
        raise UserError(f"The name {recipe.name!r} must be letters, digits, dots and dashes, since it names a file.")
    return replace(recipe, base=base or located(recipe.base))
