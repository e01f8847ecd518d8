"""How every screen above the monitor closes: once, from any depth, and with its work stopped."""

from typing import TypeVar

from textual.await_complete import AwaitComplete
from textual.events import Mount
from textual.message import Message
from textual.screen import ModalScreen

from svigil.tui.workers import stop_work

T = TypeVar("T")


class Overlay(ModalScreen[T]):
    """A page, a dialog or a question.

    Keys arrive in bursts and answers arrive late, so a screen can be told to close when it has closed already, or
    when another has opened above it. Textual would then close whichever screen is on top.
    """

    is_closed = False

    def dismiss(self, result: T | None = None) -> AwaitComplete:
        """Close this screen and no other. Only the first call counts."""
        if self.is_closed:
            return AwaitComplete()
        self.is_closed = True
        stop_work(self)
        if self.is_active:
            return super().dismiss(result)
        if self in self.app.screen_stack:
            # Textual has no public way to close a screen that lies under another.
            self.app._screen_stack.remove(self)
            self._result_callbacks.pop()(result)
            self.app.screen.refresh()
            self.remove()
        return AwaitComplete()

    async def _dispatch_message(self, message: Message) -> None:
        # What bubbles is a key that was still on its way, or what a widget made of one.
        # A screen that closes before it is mounted never gets its widgets, so it must not start either.
        if (self.is_closed or not self.is_attached) and (message.bubble or isinstance(message, Mount)):
            return
        try:
            await super()._dispatch_message(message)
        except Exception as error:
            # If Textual saw the error it would stop reading this screen's messages, and could then not remove it.
            self.app._handle_exception(error)
