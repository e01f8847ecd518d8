"""What has happened since the user last looked, with the key for each item."""

from typing import ClassVar, NamedTuple

from textual.app import ComposeResult
from textual.binding import Binding, BindingType

from svigil.backend.model.ids import JobRef
from svigil.backend.model.snapshot import Snapshot
from svigil.backend.model.text import listed
from svigil.backend.news.full_news import full_news, snapshot_since
from svigil.backend.news.items import Item, News
from svigil.tui.keys import keymap
from svigil.tui.screens.base import Page
from svigil.tui.screens.pages.loader import Loader
from svigil.tui.screens.registry import Jump
from svigil.tui.session import Session
from svigil.tui.view import news as view
from svigil.tui.view.footer import ACTIONS
from svigil.tui.view.spans import Row, fit, hints, on
from svigil.tui.widgets.rows import Rows


class Told(NamedTuple):
    news: News
    snapshot: Snapshot


class NewsScreen(Page[Jump]):
    DEFAULT_CSS = "NewsScreen #text { height: 1fr; }"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("up,k", "move(-1)"),
        Binding("down,j", "move(1)"),
        Binding("pageup", "move(-10)"),
        Binding("pagedown", "move(10)"),
        Binding("enter", "show"),
        Binding("S", "leave"),
    ]

    def __init__(self, session: Session) -> None:
        super().__init__("News")
        self._session = session
        self._keys = keymap(session.cluster.config.keys)
        self._told = Loader[Told](self, session, self._redraw)
        self._text = Rows(self._rows, id="text")
        self._cursor = 0
        self._top = 0
        for verb in (*ACTIONS, "inspect", "compare", "open"):
            for word in self._keys[verb].keys.split():
                self._bindings.bind(word.replace(",", "comma"), f"deal('{verb}')")

    def body(self) -> ComposeResult:
        yield self._text

    def on_mount(self) -> None:
        self._told.load(self._ask)

    @property
    def _items(self) -> tuple[Item, ...]:
        return self._told.found.news.items if self._told.found else ()

    def action_move(self, down: int) -> None:
        self._cursor = max(0, min(self._cursor + down, len(self._items) - 1))
        self._redraw()

    def action_show(self) -> None:
        if self._items:
            self.dismiss(Jump(self._items[self._cursor].ids[0]))

    def action_deal(self, verb: str) -> None:
        """The key means the chosen item, or else the next one that shows it."""
        from svigil.tui.screens.action.screen import ActionScreen

        order = [*range(self._cursor, len(self._items)), *range(self._cursor)]
        number = next((number for number in order if self._items[number].verb == verb), None)
        if number is None or not self._told.found:
            return
        self.action_move(number - self._cursor)
        item = self._items[number]
        if verb not in ACTIONS:
            self.dismiss(Jump(item.ids[0], verb))
        elif self._session.cluster.config.read_only:
            self.notify("svigil is read-only, so actions are off.")
        else:
            refs = list(map(JobRef.parse, item.verb_ids))
            self.app.push_screen(ActionScreen(self._session, verb, refs, self._told.found.snapshot))

    async def _ask(self) -> Told:
        cluster = self._session.cluster
        look, current = await self._session.read_news()
        snapshot = await snapshot_since(cluster, look, current)
        return Told(await full_news(cluster, snapshot, look), snapshot)

    def _redraw(self) -> None:
        self.set_keys([("↑↓", "choose"), ("enter", "its log")] if self._items else [])
        self._text.redraw()

    def _rows(self, width: int, height: int) -> list[Row]:
        if not (told := self._told.found):
            return self._told.status_rows("Reading…", width)
        rows: list[Row] = [[(" ", ""), *view.heading(told.news, told.snapshot.taken_at)]]
        if not self._items:
            return [*rows, [(" Nothing has happened.", "muted")]]
        for item, own in view.blocks(told.news, min(width, view.WIDEST), self._key_for):
            if item is self._items[self._cursor]:
                self._top = max(min(self._top, len(rows) - 2), len(rows) + len(own) - height + 1, 0)
                own = [on(fit(row, min(width, view.WIDEST)), "cursor") for row in own]
            rows += own
        shown = rows[self._top : self._top + height]
        if hidden := len(rows) - self._top - len(shown):
            shown[-1] = [(f" ↓ {hidden + 1} more lines", "muted")]
        return shown

    def _key_for(self, item: Item) -> Row:
        label = "requeue once fixed" if item.needs_edit else item.verb
        if item.verb in ACTIONS and item.verb_ids != item.ids:
            label = f"{label} {listed(item.verb_ids, 2)}"
        return hints([(self._keys[item.verb].shown[0], label)]) if item.verb and label else []
