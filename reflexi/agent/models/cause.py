"""The sentence in which a trained model names a bug, and the way back from that sentence to code."""

import re
from collections.abc import Iterator

from reflexi.agent.code.focus import Focus
from reflexi.agent.code.lines import LEXEME, indent, indent_steps, split_comment
from reflexi.agent.code.source import Edit

QUOTED = 160  # Characters.
_CAUSE = re.compile(r"`([^`]+)` (?:is not needed|should be( followed by)? `([^`]+)`)")
_BLOCK = re.compile(r"((?:if|elif|else|for|while)\b.*?:) (.+)")


def _bare(focus: Focus, line: str) -> str:
    return split_comment(line, focus.source.language.comment)[0].strip()


def parts(focus: Focus, edit: Edit) -> tuple[str, str]:
    """The quoted line and the rest, so the model settles on a place before it chooses a change."""
    lines = focus.source.lines
    above = [lines[row] for row in focus.rows if row < edit.start and _bare(focus, lines[row])][-1:]
    was, now = (
        " ".join(filter(None, (_bare(focus, line) for line in side)))[:QUOTED]
        for side in (lines[edit.start : edit.stop] or above, edit.lines)
    )
    return f" `{was}`", f" should be{' followed by' * (edit.start == edit.stop)} `{now}`." if now else " is not needed."


def stated(focus: Focus, edit: Edit) -> str:
    return "".join(parts(focus, edit)).lstrip()


def readable(sentence: str) -> str:
    """A model that doubts a line, but is unsure of the change, says that the line should be itself."""
    match = re.fullmatch(r"(`[^`]+`) should be (`[^`]+`)\.", sentence)
    return f"{match[1]} looks wrong." if match and LEXEME.findall(match[1]) == LEXEME.findall(match[2]) else sentence


def implied(focus: Focus, sentence: str) -> Iterator[list[str]]:
    """The shown lines with the change that `sentence` names, in each way that it can be read."""
    if not (match := _CAUSE.search(sentence)):
        return
    lines, (was, follows, now) = focus.lines, match.groups()
    step = next(iter(indent_steps(lines)), "    ")
    block = _BLOCK.fullmatch(now or "") if follows and focus.source.language.name == "python" else None
    new = [block[1], step + block[2]] if block else [now] * bool(now)
    for at in (index for index, line in enumerate(lines) if _bare(focus, line) == was):
        levels = [indent(lines[at])]
        if follows:
            below = [indent(line) for line in lines[at + 1 : at + 2]]
            levels = below if was.endswith((":", "{")) else levels + below
        for level in dict.fromkeys(levels):
            yield [*lines[: at + bool(follows)], *(level + line for line in new), *lines[at + 1 :]]
