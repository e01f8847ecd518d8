"""A list to choose from."""

from textual.widgets import OptionList


class Options(OptionList):
    """Textual's list fails on the page keys while it has no room on the screen, so this one ignores them then."""

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return can_take(self, action)


def can_take(options: OptionList, action: str) -> bool:
    return bool(options.scrollable_content_region) or action not in ("page_up", "page_down")
