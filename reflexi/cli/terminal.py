"""Standard error, where everything but the result goes, and the rule that users' text stays text."""

import os
import re
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from select import select

from rich.console import Console
from rich.text import Text

# Control characters, the marks that reorder text, and bytes that were not UTF-8.
UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\udc80-\udcff]")
PIPED, PAUSE, FLOW = 2**20, 1.5, 10  # Bytes and seconds.

console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


def plain(text: str) -> str:
    return UNSAFE.sub(lambda match: ascii(match[0])[1:-1].replace("udc", "x"), text)


def say(text: str, style: str = "") -> None:
    console.print(Text(plain(text), style))


def interactive() -> bool:
    return bool(sys.stdin) and sys.stdin.isatty() and sys.stderr.isatty()


def piped() -> str:
    """The end of what comes on standard input. A pipe may stay open, so a pause ends it, and so does a long flow."""
    data, stream, end = b"", sys.stdin, time.monotonic() + FLOW
    if not stream or stream.isatty() or sys.platform == "win32":
        return ""
    start = stream.seekable() and os.lseek(stream.fileno(), 0, os.SEEK_CUR)
    while time.monotonic() < end and select([stream], [], [], PAUSE)[0] and (block := os.read(stream.fileno(), PIPED)):
        data = (data + block)[-PIPED:]
    if stream.seekable():  # A shell's loop may be reading it too.
        os.lseek(stream.fileno(), start, os.SEEK_SET)
    return data.decode("utf-8-sig", "replace")


def ask(question: str) -> str:
    """The answer. The end of input counts as Ctrl-C."""
    try:
        return console.input(Text(question, "bold")).strip()
    except EOFError:
        raise KeyboardInterrupt from None


@contextmanager
def stages() -> Iterator[Callable[[str], None]]:
    """A reporter for long set-up work: a spinner on a terminal, else a line for each stage."""
    status, seen = console.status(""), set[str]()

    def report(text: str) -> None:
        if console.is_terminal:
            status.update(Text(text))
            status.start()
        elif (stage := text.partition(":")[0]) not in seen:
            seen.add(stage)
            say(stage)

    try:
        yield report
    finally:
        status.stop()


def coloured_diff(diff: bytes) -> Text:
    text, in_header = Text(), 0
    lines = diff.decode(errors="surrogateescape").removesuffix("\n").split("\n")
    for index, line in enumerate(lines):
        if line.startswith("--- ") and "".join(lines[index + 2 : index + 3]).startswith("@@"):
            in_header = 2
        style = "bold" if in_header else {"+": "green", "-": "red", "@": "cyan"}.get(line[:1], "")
        in_header = max(0, in_header - 1)
        text.append(plain(line.removesuffix("\r")) + "\n", style)
    return text
