"""Repair tasks: what a user would have, and what only the grader sees."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from reflexi.agent.errors import UserError

VERSION = 1


@dataclass(frozen=True)
class Task:
    id: str
    path: str
    """The file with the bug."""
    files: dict[str, str]
    """Laid over `project`, if there is one."""
    project: str | None = None
    """A folder to start from, relative to the task file."""
    test: str | None = None
    hidden: dict[str, str] = field(default_factory=dict)
    """Test files that judge a patch, and that the agent never sees."""
    function: str | None = None
    reference: str | None = None
    """The right content of `path`."""
    group: str = ""

    def to_json(self) -> str:
        return json.dumps({"version": VERSION, **asdict(self)})


def rows(path: Path) -> Iterator[tuple[int, dict[str, Any]]]:
    """The objects of a JSON Lines file, with their line numbers."""
    try:
        with path.open(encoding="utf-8-sig") as lines:
            for number, line in enumerate(lines, 1):
                if line.strip():
                    try:
                        yield number, {**json.loads(line)}
                    except (ValueError, TypeError) as error:
                        raise UserError(f"Line {number} of {path} is not a JSON object ({error}).") from error
    except UnicodeError as error:
        raise UserError(f"{path} is not UTF-8 text.") from error


def checked(tasks: Iterable[Task]) -> list[Task]:
    found = list(tasks)
    if not found or len({task.id for task in found}) < len(found):
        raise UserError("Each task needs an id of its own." if found else "There are no tasks.")
    for task in found:
        for name in [task.path, *task.files, *task.hidden]:
            if Path(name).is_absolute() or {"..", ".git"} & {part.lower() for part in Path(name).parts}:
                raise UserError(f"Task {task.id} names {name}, which is not a file of its own folder.")
        texts = [*task.files.values(), *task.hidden.values()]
        if not (task.project or task.path in task.files) or not all(isinstance(text, str) for text in texts):
            raise UserError(f"Task {task.id} needs the text of {task.path}, and of each file that it names.")
    return found
