"""What every screen above the monitor shares: a title, a line of key hints, and Esc to leave."""

from collections.abc import Sequence
from typing import ClassVar, TypeVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Vertical
from textual.content import Content

from svigil.backend.model.text import plain
from svigil.tui.screens.overlay import Overlay
from svigil.tui.view.spans import Row, fit, hints, on, width_of
from svigil.tui.widgets.rows import Rows

T = TypeVar("T")


class Framed(Overlay[T | None]):
    """Yield the content from `body`. `keys` are (key, label) hints, most needed first; Esc's is added."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape,ctrl+c", "leave", show=False)]
    leave_label = "back"
    place = ""  # the cluster that it is about, where that is one of several

    def __init__(self, title: str, keys: Sequence[tuple[str, str]] = ()) -> None:
        super().__init__()
        self.heading = title
        self._key_hints = keys
        self._hint_row = Rows(self._draw_hints, id="hints")

    @property
    def full_title(self) -> str:
        return plain(f"{self.place}: {self.heading}" if self.place else self.heading)

    def body(self) -> ComposeResult:
        raise NotImplementedError

    def set_keys(self, keys: Sequence[tuple[str, str]]) -> None:
        self._key_hints = keys
        self._hint_row.redraw()

    def action_leave(self) -> None:
        self.dismiss(None)

    def _draw_hints(self, width: int, _: int) -> list[Row]:
        keys = list(self._key_hints)
        leave = ("esc", self.leave_label)
        while keys and width_of(hints([*keys, leave])) > width:
            keys.pop()
        return [on(fit(hints([*keys, leave]), width), "surface")]


class Dialog(Framed[T]):
    """A box over the monitor, as tall as its content. Put what may be long in a `VerticalScroll` of class `long`."""

    DEFAULT_CSS = """
    Dialog { align: center middle; }
    Dialog > #frame {
        width: 84; max-width: 100%; height: auto; max-height: 100%;
        background: $surface; border: round $primary; border-title-style: bold; padding: 0 1;
    }
    Dialog #hints { dock: bottom; offset-x: -1; }
    Dialog .long { height: auto; max-height: 100%; }
    """

    def compose(self) -> ComposeResult:
        with Vertical(id="frame") as frame:
            frame.border_title = Content(self.full_title)
            yield from self.body()
            yield self._hint_row

    def set_title(self, title: str) -> None:
        self.heading = title
        self.query_one("#frame").border_title = Content(self.full_title)


class Page(Framed[T]):
    """A whole screen. `q` leaves it too."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("q", "leave", show=False)]
    DEFAULT_CSS = "Page > #frame { height: 1fr; background: $background; }"

    def compose(self) -> ComposeResult:
        yield Rows(
            lambda width, _: [on(fit([(" svigil  ", "accent bold"), (self.full_title, "bold")], width), "surface")],
            id="title",
        )
        with Vertical(id="frame"):
            yield from self.body()
        yield self._hint_row

    def set_title(self, title: str) -> None:
        self.heading = title
        self.query_one("#title", Rows).redraw()
