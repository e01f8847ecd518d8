"""Every use of Textual's private names. Check this module first when Textual is upgraded."""

import inspect
from typing import Any, TypeVar

from rich.text import Text
from textual._xterm_parser import XTermParser
from textual.app import App
from textual.driver import Driver
from textual.message import Message
from textual.screen import ModalScreen
from textual.timer import Timer
from textual.worker import Worker
from textual.worker_manager import WorkerManager

__all__ = ["GuardedApp", "GuardedScreen", "XTermParser", "owner_of", "write_to_terminal"]

T = TypeVar("T")


class GuardedApp(App[T]):
    """An app that decides for itself whether an unforeseen error ends it."""

    def __init__(self, driver: type[Driver] | None = None, ansi_color: bool | None = None) -> None:
        super().__init__(driver, ansi_color=ansi_color)
        self._workers = _Workers(self)

    def handle_bug(self, error: Exception) -> None:
        """Deal with an unforeseen error from any screen, widget, timer or worker."""
        raise NotImplementedError

    def fail_test(self, error: Exception) -> None:
        """Make Textual's `run_test` raise the first such error when it ends."""
        self._exception = self._exception or error

    def abort(self, report: str) -> None:
        """Exit with 1 and print the report. Textual's own prints local variables, and one could be a password."""
        self._return_code = 1
        self._exception_event.set()
        self.panic(Text(report))

    def _handle_exception(self, error: Exception) -> None:
        self.handle_bug(error)

    async def _dispatch_message(self, message: Message) -> None:
        # Every key's action runs in here, and Textual would stop reading keys after an error.
        try:
            await super()._dispatch_message(message)
        except Exception as error:
            self.handle_bug(error)


class GuardedScreen(ModalScreen[T]):
    """A screen that can ignore messages, outlive an error in a handler, and close while another covers it."""

    def ignores(self, message: Message) -> bool:
        return False

    def dismiss_covered(self, result: T | None) -> None:
        """Close this screen although it is not the top one, which `dismiss` cannot do."""
        self.app._screen_stack.remove(self)
        self._result_callbacks.pop()(result)
        self.app.screen.refresh()
        self.remove()

    async def _dispatch_message(self, message: Message) -> None:
        if self.ignores(message):
            return
        try:
            await super()._dispatch_message(message)
        except Exception as error:
            # If Textual saw the error it would stop reading this screen's messages, and could then not remove it.
            self.app._handle_exception(error)


class _Workers(WorkerManager):
    def _remove_worker(self, worker: Worker[Any]) -> None:
        """Close work that was cancelled before it began, or Python would warn that it was never awaited."""
        super()._remove_worker(worker)
        if inspect.iscoroutine(worker._work):
            worker._work.close()


def owner_of(timer: Timer) -> object:
    """Return the app, screen or widget that set the timer, or None if it is gone."""
    return timer._target()


def write_to_terminal(app: App[Any], sequence: str) -> None:
    """Send an escape sequence to the terminal, between two of Textual's own writes."""
    if sequence and app._driver:
        app._driver.write(sequence)
