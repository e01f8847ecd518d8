"""Lends the terminal to something else, and takes it back in whatever state that left it."""

import os
import signal
import termios
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from textual.app import App

from svigil.backend.errors import SvigilError

STDIN = 0
STDOUT = 1
# No scrolling region, the usual character set, no colours, no insert mode, and plain cursor keys.
_USUAL_MODES = b"\x1b7\x1b[r\x1b8\x1b(B\x0f\x1b[0m\x1b[4l\x1b[?1l\x1b>"


@contextmanager
def lent(app: App[Any]) -> Iterator[None]:
    """The screen's loop has to stand still meanwhile, since it could not draw. The backend goes on."""
    if app.is_headless:
        yield
        return
    problem = None
    with app.suspend(), _restored():
        try:
            yield
        except (SvigilError, OSError) as error:  # Textual would not resume
            problem = error
    if problem:
        raise problem


def write(data: bytes) -> None:
    while data:
        data = data[os.write(STDOUT, data) :]


@contextmanager
def _restored() -> Iterator[None]:
    modes = termios.tcgetattr(STDIN)
    # Ctrl-C is for the child. A handler, since it would inherit a signal that is ignored.
    handlers = {number: signal.signal(number, lambda *_: None) for number in (signal.SIGINT, signal.SIGQUIT)}
    try:
        yield
    finally:
        handlers[signal.SIGTTOU] = signal.signal(signal.SIGTTOU, signal.SIG_IGN)
        with suppress(OSError):
            os.tcsetpgrp(STDIN, os.getpgrp())  # a child that was killed has not handed it back
        with suppress(OSError, termios.error):
            os.set_blocking(STDIN, True)
            termios.tcsetattr(STDIN, termios.TCSAFLUSH, modes)  # what was typed for the child must not act on a job
            write(_USUAL_MODES)
        for number, handler in handlers.items():
            signal.signal(number, handler)
