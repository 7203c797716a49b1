"""A file as lines of text that turn back into exactly its bytes."""

from __future__ import annotations

import codecs
import io
import re
import tokenize
from bisect import bisect_right
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from reflexi.agent.code.syntax import Language, Unit, language_of, units
from reflexi.agent.errors import UserError

SIZE_LIMIT = 2_000_000
# Not str.splitlines, which also breaks at form feeds and U+2028, where parsers do not.
LINE = re.compile(r"[^\r\n]*(?:\r\n|\n|\r)|[^\r\n]+")


@dataclass(frozen=True)
class Edit:
    """Replaces the lines from `start` up to `stop`, counted from 0, with `lines`, which have no line ends."""

    start: int
    stop: int
    lines: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Source:
    path: str
    encoding: str
    language: Language
    lines: tuple[str, ...]
    ends: tuple[str, ...]

    @classmethod
    def read(cls, root: Path, path: str) -> Source:
        try:
            with (root / path).open("rb") as file:
                return cls.decode(path, file.read(SIZE_LIMIT + 1))
        except OSError as error:
            raise UserError(f"Cannot read {path}: {error.strerror}.") from error

    @classmethod
    def decode(cls, path: str, data: bytes) -> Source:
        if len(data) > SIZE_LIMIT:
            raise UserError(f"{path} is over the size limit of {SIZE_LIMIT // 10**6} MB.")
        if b"\0" in data:
            raise UserError(
                f"{path} holds null bytes, so it is binary or UTF-16: only text such as UTF-8 can be fixed."
            )
        language = language_of(path, data)
        try:
            encoding = "utf-8-sig" if data.startswith(codecs.BOM_UTF8) else "utf-8"
            if language.name == "python":
                encoding = tokenize.detect_encoding(io.BytesIO(data).readline)[0]
            text = data.decode(encoding)
            if text.encode(encoding) != data:
                raise ValueError(f"{encoding} would not give the same bytes back")
        except (SyntaxError, ValueError, LookupError) as error:
            raise UserError(f"{path} cannot be decoded ({error}): save it as UTF-8.") from error
        whole = LINE.findall(text)
        lines = tuple(line.rstrip("\r\n") for line in whole)
        return cls(path, encoding, language, lines, tuple(w[len(line) :] for w, line in zip(whole, lines, strict=True)))

    @cached_property
    def text(self) -> str:
        return "".join(map(str.__add__, self.lines, self.ends))

    @cached_property
    def data(self) -> bytes:
        return self.text.encode(self.encoding)

    @cached_property
    def units(self) -> list[Unit]:
        return units(self.language, self.lines)

    def unit_at(self, line: int) -> Unit | None:
        index = bisect_right(self.units, line, key=lambda unit: unit.stop)
        return self.units[index] if index < len(self.units) else None

    def edited(self, *edits: Edit) -> Source:
        """New lines end as their neighbours do, and the file's tail stays as it was."""
        lines, ends = list(self.lines), list(self.ends)
        open_tail = bool(ends) and not ends[-1]
        if open_tail:
            ends[-1] = ends[-2] if len(ends) > 1 else "\n"
        for edit in sorted(edits, key=lambda edit: (edit.start, edit.stop), reverse=True):
            near = ends[edit.start : edit.stop] or ends[max(0, edit.start - 1) : edit.start + 1][:1] or ["\n"]
            lines[edit.start : edit.stop] = edit.lines
            ends[edit.start : edit.stop] = (near + near[-1:] * len(edit.lines))[: len(edit.lines)]
        if open_tail and ends:
            ends[-1] = ""
        return replace(self, lines=tuple(lines), ends=tuple(ends))


class Originals(dict[str, Source]):
    """The project's files by path, each as it was when it was first wanted."""

    def __init__(self, root: Path, overlay: Mapping[str, bytes | None] | None = None) -> None:
        self._root, self._overlay = root, overlay or {}

    def __missing__(self, path: str) -> Source:
        if path not in self._overlay:
            return self.setdefault(path, Source.read(self._root, path))
        if (data := self._overlay[path]) is None:
            raise UserError(f"{path} does not exist.")
        return self.setdefault(path, Source.decode(path, data))

    def readable(self, path: str) -> Source | None:
        """For files that the user did not name, where one that cannot be read is merely passed over."""
        try:
            return self[path]
        except UserError:
            return None
