"""The command palette."""

from textual.command import CommandList, CommandPalette

from svigil.tui.screens.overlay import Overlay
from svigil.tui.widgets.options import can_take


class PaletteScreen(CommandPalette, Overlay[None]):
    """Textual's palette, which closes like svigil's own dialogs and moves like its own lists."""

    def _action_command_list(self, action: str) -> None:
        if can_take(self.query_one(CommandList), action):
            super()._action_command_list(action)
