"""Gives a changed line the spacing of the line that it replaces."""

import re
from difflib import SequenceMatcher

from reflexi.agent.code.lines import LEXEME, indent

SPACED_LEXEME = re.compile(rf"(\s*)({LEXEME.pattern})")
OPERATOR = re.compile(r"[-+*/%<>=]|[-+*/%<>=!]=+|\*\*|//|&&|\|\|")
KEYWORDS = {"return", "in", "and", "or", "not", "if", "else", "elif", "while", "yield", "import", "lambda", "case"}


def respace(old: str, new: str) -> str:
    """Unchanged stretches keep their spaces, and an operator at a seam gets the same on both sides."""
    was, now = SPACED_LEXEME.findall(old), SPACED_LEXEME.findall(new)
    gaps, lexemes = [gap[:1] for gap, _ in now], [lexeme for _, lexeme in now]
    kept = set()
    for kind, a, b, c, d in SequenceMatcher(None, [text for _, text in was], lexemes, autojunk=False).get_opcodes():
        # One operator in another's place takes over the spacing on both sides.
        swapped = b - a == d - c == 1 and OPERATOR.fullmatch(was[a][1]) and OPERATOR.fullmatch(lexemes[c])
        for offset in range(1, b - a) if kind == "equal" else (0, 1) if swapped else ():
            if a + offset < len(was) and c + offset < len(gaps):
                gaps[c + offset] = was[a + offset][0]
                kept.add(c + offset)
    for index in range(1, len(lexemes) - 1):
        left = lexemes[index - 1]
        binary = OPERATOR.fullmatch(lexemes[index]) and re.search(r"[\w)\]'\"]$", left) and left not in KEYWORDS
        generic = lexemes[index] in "<>" and not gaps[index] and left[:1].isupper()
        if binary and not generic and not {index, index + 1} <= kept and re.match(r"[-\w(\['\"]", lexemes[index + 1]):
            side = next((gaps[side] for side in (index, index + 1) if side in kept), gaps[index] or gaps[index + 1])
            gaps[index] = gaps[index + 1] = side
    return indent(new) + "".join(map(str.__add__, ["", *gaps[1:]], lexemes))
