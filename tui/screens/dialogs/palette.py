"""The command palette."""

from textual.app import ComposeResult
from textual.command import CommandList, CommandPalette

from svigil.tui.screens.overlay import Overlay
from svigil.tui.widgets.options import Options


class Commands(CommandList, Options, can_focus=False):
    pass


class PaletteScreen(CommandPalette, Overlay[None]):
    """Textual's palette, which closes like svigil's own dialogs and has one of its own lists."""

    def compose(self) -> ComposeResult:
        for widget in super().compose():
            yield Commands() if isinstance(widget, CommandList) else widget
