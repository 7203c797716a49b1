"""The input line, with completion of @files and /commands, and history."""

import re
from collections.abc import Sequence
from typing import ClassVar

from textual.binding import Binding, BindingType
from textual.events import Paste
from textual.suggester import Suggester
from textual.widgets import Input


class Completer(Suggester):
    def __init__(self, commands: Sequence[str]) -> None:
        super().__init__(use_cache=False, case_sensitive=True)
        self._commands = [f"/{name}" for name in commands]
        self.files: Sequence[str] = ()

    def complete(self, value: str) -> str | None:
        """A path is completed from its start, or from its file's name."""
        head, space, word = value.rpartition(" ")
        if word.startswith("/") and not space:
            return next((name for name in self._commands if name.startswith(word)), None)
        if not word.startswith("@"):
            return None
        by_name = (path for path in self.files if path.rpartition("/")[2].startswith(word[1:]))
        path = next((path for path in self.files if path.startswith(word[1:])), None) or next(by_name, None)
        return path and f"{head}{space}@{path}"

    async def get_suggestion(self, value: str) -> str | None:
        found = self.complete(value)
        return found if found and found.startswith(value) else None


class Prompt(Input):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("up", "recall(-1)", show=False),
        Binding("down", "recall(1)", show=False),
        Binding("tab", "complete", show=False),
    ]

    def __init__(self, commands: Sequence[str]) -> None:
        self.completer = Completer(commands)
        super().__init__(suggester=self.completer, select_on_focus=False)
        self._history: list[str] = []
        self._place = 0
        self._pasted: dict[str, str] = {}

    def paste(self, text: str) -> None:
        """Several lines stand in the prompt as one mark."""
        if len(lines := text.strip("\r\n").splitlines()) > 1:
            self._pasted[text := f"[paste {len(self._pasted) + 1}: {len(lines)} lines]"] = "\n".join(lines)
        self.replace(text.strip("\r\n"), *self.selection)

    def on_paste(self, event: Paste) -> None:
        event.prevent_default().stop()
        self.paste(event.text)

    def whole(self, text: str) -> str:
        """With each paste in the place of its mark."""
        return re.sub(r"\[paste \d+: \d+ lines\]", lambda m: f"\n{self._pasted.get(m[0], m[0])}\n", text).strip("\n")

    def take(self) -> str:
        text, self.value = self.value.strip(), ""
        if text and [text] != self._history[-1:]:
            self._history.append(text)
        self._place = len(self._history)
        return text

    def _set(self, text: str) -> None:
        self.value = text
        self.cursor_position = len(text)

    def action_recall(self, step: int) -> None:
        self._place = min(max(self._place + step, 0), len(self._history))
        self._set([*self._history, ""][self._place])

    def action_complete(self) -> None:
        if (found := self.completer.complete(self.value)) and found != self.value:
            self._set(found)
        else:
            self.screen.focus_next()
