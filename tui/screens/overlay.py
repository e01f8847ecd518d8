"""How every screen above the monitor closes: once, from any depth, and with its work stopped."""

from typing import Any, TypeVar

from textual.await_complete import AwaitComplete
from textual.events import Mount
from textual.message import Message
from textual.screen import Screen

from svigil.tui.textual_private import GuardedScreen

T = TypeVar("T")


class Overlay(GuardedScreen[T]):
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
            self.dismiss_covered(result)
        return AwaitComplete()

    def ignores(self, message: Message) -> bool:
        # What bubbles is a key that was still on its way, or what a widget made of one.
        # A screen that closes before it is mounted never gets its widgets, so it must not start either.
        return (self.is_closed or not self.is_attached) and (message.bubble or isinstance(message, Mount))


def stop_work(screen: Screen[Any]) -> None:
    """Cancel the workers of a screen and its widgets. Textual does so only after it has removed what they draw on."""
    for node in screen.walk_children(with_self=True):
        screen.workers.cancel_node(node)
