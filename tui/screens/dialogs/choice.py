"""Pick one of a few names."""

from textual.app import ComposeResult
from textual.content import Content
from textual.widgets import OptionList

from svigil.backend.model.text import plain
from svigil.tui.screens.base import Dialog
from svigil.tui.widgets.options import Options


class ChoiceScreen(Dialog[str]):
    DEFAULT_CSS = """
    ChoiceScreen > #frame { width: 44; }
    ChoiceScreen #frame OptionList { border: none; padding: 0; margin: 1 0; background: $surface; }
    """

    def __init__(self, title: str, names: list[str]) -> None:
        super().__init__(title, [("enter", "choose")])
        self._names = names

    def body(self) -> ComposeResult:
        yield Options(*(Content(plain(name)) for name in self._names))

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        self.dismiss(self._names[event.option_index])
