"""Source and diffs as highlighted text, in the theme's own colours."""

from collections.abc import Mapping

from textual.content import Content
from textual.highlight import highlight
from unidiff.patch import Hunk

from reflexi.agent.code.syntax import language_of
from reflexi.cli.terminal import plain

NEWLINE = Content("\n")
SIGNS = {"+": ("$text-success", "on $success 14%"), "-": ("$text-error", "on $error 14%")}


def _line(path: str, text: str) -> Content:
    text = plain(text.rstrip("\r\n")).expandtabs(4)
    code = text.lstrip(" ")
    coloured = highlight(code, language=language_of(path).name or "text") if code else Content("")
    return Content(text[: len(text) - len(code)]) + coloured


def listing(path: str, lines: Mapping[int, str], marked: list[int]) -> Content:
    """Marks are shapes as well as colours, so that they show without colour."""
    rows = []
    for number, text in lines.items():
        gutter = ("▶", "bold $text-warning") if number in marked else " "
        row = Content.assemble(gutter, (f"{number:>4} ", "$text-muted"), _line(path, text))
        rows.append(row.stylize_before("on $warning 14%") if number in marked else row)
    return NEWLINE.join(rows)


def hunk_text(path: str, hunk: Hunk) -> Content:
    rows = []
    for line in hunk:
        colour, background = SIGNS.get(line.line_type, ("$text-muted", ""))
        gutter = f"{line.target_line_no or line.source_line_no or '':>4} {line.line_type} "
        rows.append(Content.assemble((gutter, colour), _line(path, line.value)).stylize_before(background))
    return NEWLINE.join(rows)
