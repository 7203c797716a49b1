"""The rows of a task file, or of a public dataset by name."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from reflexi.agent.errors import UserError
from reflexi.train.data.tasks import rows

Row = dict[str, Any]
HUB = {
    "humanevalfix": ("bigcode/humanevalpack", "python", "test"),
    "humanevalfix-js": ("bigcode/humanevalpack", "js", "test"),
    "humaneval": ("openai/openai_humaneval", None, "test"),
    "humanevalplus": ("evalplus/humanevalplus", None, "test"),
    "mbpp": ("google-research-datasets/mbpp", "full", "test"),
    "mbpp-train": ("google-research-datasets/mbpp", "full", "train+validation+prompt"),
    "mbppplus": ("evalplus/mbppplus", None, "test"),
    "bigcodebench": ("bigcode/bigcodebench", None, "v0.1.4"),
    "codecontests": ("deepmind/code_contests", None, "test"),
    "codecontests-train": ("deepmind/code_contests", None, "train"),
    "taco": ("BAAI/TACO", "ALL", "train"),
    "livecodebench": ("livecodebench/code_generation_lite", None, "test.jsonl"),
}


def _from_hub(repo: str, subset: str | None, split: str) -> Iterable[Row]:
    try:
        import datasets
    except ImportError as error:
        raise UserError("Datasets by name need the datasets library: pip install datasets.") from error
    try:
        if split.endswith(".jsonl"):  # Its publisher's loader is a script, which the library no longer runs.
            found = datasets.load_dataset("json", data_files=f"hf://datasets/{repo}/{split}", split="train")
        else:
            found = datasets.load_dataset(repo, subset, split=split)
    except Exception as error:  # It passes on whatever its HTTP and file libraries raise.
        raise UserError(f"Could not load {repo} from the hub ({str(error).strip()[:200]}).") from error
    return (dict(row) for row in found)


def check(source: str) -> None:
    if not Path(source).is_file() and source not in HUB:
        raise UserError(f"{source} is neither a task file nor one of {', '.join(HUB)}.")


def read[Item](source: str, convert: Callable[[Row], Item]) -> Iterable[Item]:
    check(source)
    for number, row in rows(Path(source)) if Path(source).is_file() else enumerate(_from_hub(*HUB[source]), 1):
        try:
            yield convert(row)
        except (KeyError, TypeError, ValueError, SyntaxError, AttributeError, StopIteration) as error:
            raise UserError(f"Row {number} of {source} is not a task that reflexi knows ({error!r}).") from error


def holds_repairs(source: str) -> bool:
    first = next(iter(read(source, dict)), {"files": None})
    marks = {"files", "buggy", "buggy_solution", "fix_commit"}
    return bool(first.keys() & marks) or {"question", "code"} <= first.keys()
