"""A one-line question in the footer's place."""

from collections.abc import Callable
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal
from textual.widgets import Input, Label

from svigil.tui.screens.overlay import Overlay


class AskScreen(Overlay[str | None]):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape,ctrl+c", "dismiss")]
    CSS = """
    AskScreen { background: transparent; }
    AskScreen > Horizontal { dock: bottom; height: 1; background: $cursor; }
    AskScreen Label { padding-left: 1; color: $primary; text-style: bold; }
    AskScreen Input { width: 1fr; }
    """

    def __init__(self, label: str, value: str, example: str, typed: Callable[[str], None] | None = None) -> None:
        super().__init__()
        self._label = label
        self._input = Input(value, placeholder=example)
        self._input.cursor_blink = False
        self._typed = typed

    def compose(self) -> ComposeResult:
        yield Horizontal(Label(self._label), self._input)

    def on_mount(self) -> None:
        self.set_focus(self._input)

    def on_input_changed(self, event: Input.Changed) -> None:
        if self._typed:
            self._typed(event.value)

    def on_input_submitted(self, event: Input.Submitted) -> None:
        self.dismiss(event.value)
