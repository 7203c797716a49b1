"""Finds edits that only give something another value, such as a rate or a message. Those are seldom slips."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from reflexi.agent.code.lines import LEXEME, STRING, split_comment
from reflexi.agent.code.names import ASSIGNMENT
from reflexi.agent.code.patch import edits_between
from reflexi.agent.code.source import Edit, Source

VALUE = re.compile(rf"\d[\d_.]*|{STRING}")
# Inside a function, a small number or a single word is as likely to be an off-by-one or a misspelt key.
WEIGHTY = re.compile(r"""\d[\d_.]+|[3-9]|['"].*\w.* .*""")


class NewValue(NamedTuple):
    source: Source
    undoing: Edit
    was: str
    now: str

    def __str__(self) -> str:
        name = ASSIGNMENT.match(self.source.lines[self.undoing.start])
        place = f"{self.source.path}:{self.undoing.start + 1}"
        return f"{f'`{name[1]}` ({place})' if name else place} from {self.was} to {self.now}"


def new_values(old: Source, new: Source) -> Iterator[NewValue]:
    for edit in (edit for edit in edits_between(new, old) if len(edit.lines) == edit.stop - edit.start):
        for row, line in enumerate(edit.lines, edit.start):
            was, now = (LEXEME.findall(split_comment(text, new.language.comment)[0]) for text in (line, new.lines[row]))
            pairs = [pair for pair in zip(was, now, strict=False) if pair[0] != pair[1]]
            unit = new.unit_at(row)
            kind = WEIGHTY if unit and unit.names and row >= unit.body else VALUE
            if len(was) == len(now) and pairs and all(kind.fullmatch(side) for pair in pairs for side in pair):
                yield NewValue(new, Edit(row, row + 1, (line,)), *pairs[0])
