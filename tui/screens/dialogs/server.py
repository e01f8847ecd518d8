"""The address of a task's server, or what it waits for."""

from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType

from svigil.backend.roles.table import port_number
from svigil.tui.forwards import TaskForward
from svigil.tui.screens.base import Dialog
from svigil.tui.screens.dialogs.ask import AskScreen
from svigil.tui.view.server import server_rows
from svigil.tui.view.spans import Row
from svigil.tui.widgets.rows import Rows


class ServerScreen(Dialog[None]):
    DEFAULT_CSS = "ServerScreen > #frame { width: 90; }"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("y,enter", "copy_address"),
        Binding("s", "copy_command"),
        Binding("p", "ask_port"),
        Binding("x", "stop"),
        Binding("q", "leave"),
    ]

    def __init__(self, forward: TaskForward) -> None:
        super().__init__(f"Open {forward.title}")
        self.place = forward.place
        self._forward = forward
        self._text = Rows(self._rows)

    def body(self) -> ComposeResult:
        yield self._text

    def on_mount(self) -> None:
        self._forward.shown_by = self._show
        self._show()

    def on_unmount(self) -> None:
        if self._forward.shown_by == self._show:  # a quick key may have opened the next dialog already
            self._forward.shown_by = None

    def action_copy_address(self) -> None:
        if opening := self._forward.status.opening:
            self._copy(opening.url, "the address")

    def action_copy_command(self) -> None:
        if (opening := self._forward.status.opening) and opening.place.ssh_command:
            self._copy(opening.place.ssh_command, "the ssh command")

    def action_ask_port(self) -> None:
        def given(text: str | None) -> None:
            if text is None:
                return
            port = port_number(text.strip()) if text.strip().isdecimal() else None
            if port or not text.strip():
                self._forward.start(port)
                self._show()
            else:
                self.notify("A port is a number from 1 to 65535.", severity="error")

        self.app.push_screen(AskScreen("Port", "", "the server's, on its node; empty for the one it announces"), given)

    def action_stop(self) -> None:
        self._forward.stop()
        self.dismiss()

    def _copy(self, text: str, what: str) -> None:
        self.app.copy_to_clipboard(text)
        self.notify(f"Copied {what}.", timeout=2)

    def _show(self) -> None:
        opening = self._forward.status.opening
        keys = [("y", "copy address")] if opening else []
        keys += [("s", "copy ssh line")] if opening and opening.place.ssh_command else []
        keys += [("x", "stop forwarding" if opening else "stop waiting")] if self._forward.is_running else []
        self.set_keys([*keys, ("p", "port")])
        self._text.redraw()

    def _rows(self, width: int, _: int) -> list[Row]:
        rows = server_rows(self._forward.status, self._forward.has_failed, width)
        self._text.styles.height = len(rows)
        return rows
