"""A list to choose one item from, over the rest of the app."""

from collections.abc import Sequence
from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.screen import ModalScreen
from textual.widgets import OptionList

from reflexi.cli.terminal import plain


class Picker(ModalScreen[int]):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape", "dismiss", "Close")]

    def __init__(self, title: str, items: Sequence[str]) -> None:
        super().__init__()
        self._list = OptionList(*(Text(plain(item)) for item in items))
        self._list.border_title, self._list.border_subtitle = title, "Enter chooses, Esc closes"

    def compose(self) -> ComposeResult:
        yield self._list

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        event.stop()
        self.dismiss(event.option_index)
