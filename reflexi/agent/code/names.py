"""Where a file defines its functions, constants and imports, and a function its variables."""

import re
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache

from pyflakes import checker, messages

from reflexi.agent.code.lines import WORD, statement_end
from reflexi.agent.code.source import Source
from reflexi.agent.code.syntax import PYTHON, tree

ASSIGNMENT = re.compile(r"\s*(?:(?:export|pub|const|let|var|static) +)*([^\W\d]\w*) *(?::[^=]+)?=(?!=)")
BINDING = re.compile(r"(?m)(?:^\s*(?=[\w, ]+ :?= )|for \(?)(?:let |var |const )?(?:mut )?([\w, ]+?)(?: :?= | in | of )")
IMPORT = re.compile(r"(?:lazy )?(?:from \S+ )?import (.*)")


@lru_cache(maxsize=256)
def defined_names(source: Source) -> dict[str, range]:
    """The lines of each function, and of each assignment outside one."""
    found: dict[str, range] = {}
    for unit in source.units:
        if unit.names:
            found[unit.names[-1]] = range(unit.start, unit.stop)
            continue
        row = unit.start
        while row < unit.stop:
            match = ASSIGNMENT.match(source.lines[row])
            stop = min(statement_end(source.lines, row), unit.stop) if match else row + 1
            if match:
                found[match[1]] = range(row, stop)
            row = stop
    return found


def variables(lines: Sequence[str], start: int, body: int) -> dict[str, list[int]]:
    """A function's parameters and the names that it assigns to, each with the lines that mention it."""
    head = re.sub(r":[^,)=]*|=[^,)]*|\)[^)]*$", "", " ".join(lines[start:body]).partition("(")[2])
    bound = BINDING.findall("\n".join(lines[body:]))
    names = set(WORD.findall(" ".join([head, *bound]))) - {"self", "cls"}
    mentions = [set(WORD.findall(line)) for line in lines]
    return {name: [row for row, found in enumerate(mentions) if name in found] for name in sorted(names)}


def undefined(source: Source) -> dict[str, list[int]]:
    """The lines that use each name that is never defined."""
    module, places = tree(source.text) if source.language is PYTHON else None, dict[str, list[int]]()
    with suppress(RecursionError):
        for message in checker.Checker(module, source.path).messages if module else ():
            row = message.lineno - 1
            if isinstance(message, messages.UndefinedName) and not re.search(r"#.*(noqa|: *ignore)", source.lines[row]):
                places.setdefault(message.message_args[0], []).append(row)
    return places


def import_rows(source: Source) -> list[int]:
    outside = (row for unit in source.units if not unit.names for row in range(unit.start, unit.stop))
    return [row for row in outside if IMPORT.fullmatch(source.lines[row])]


def imports_of(source: Source, names: set[str]) -> list[str]:
    """The one-line imports that bind any of `names`."""
    matches = filter(None, (IMPORT.fullmatch(source.lines[row]) for row in import_rows(source)))
    return [match[0] for match in matches if "(" not in match[1] and names.intersection(WORD.findall(match[1]))]
