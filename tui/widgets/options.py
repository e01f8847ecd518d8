"""A list to choose from."""

from textual import events
from textual.widgets import OptionList


class Options(OptionList):
    """Textual's list fails on a page key while it has no room on the screen, and on a click at a row that has gone."""

    def action_page_up(self) -> None:
        if self.scrollable_content_region:
            super().action_page_up()  # type: ignore[no-untyped-call]

    def action_page_down(self) -> None:
        if self.scrollable_content_region:
            super().action_page_down()  # type: ignore[no-untyped-call]

    def on_click(self, event: events.Click) -> None:
        if event.style.meta.get("option", 0) >= self.option_count:
            event.prevent_default()
