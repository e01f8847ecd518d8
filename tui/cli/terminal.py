"""What the commands that take a while need of a terminal: a line that updates, and signals that end work cleanly."""

import asyncio
import os
import signal
import sys
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import TypeVar

import click

from svigil.backend import clock
from svigil.backend.model.text import plain
from svigil.backend.model.units import format_size
from svigil.themes.glyphs import to_ascii, wants_ascii

T = TypeVar("T")
SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)
BAR = 24


def suited(text: str, glyphs: str) -> str:
    """Without the colours or glyphs that the user does not want."""
    text = click.unstyle(text) if os.environ.get("NO_COLOR") else text
    return to_ascii(text) if wants_ascii(glyphs) else text


class StatusLine:
    """On stderr. Without a terminal it prints a line whenever the text before the first ` · ` changes."""

    def __init__(self, glyphs: str) -> None:
        self._glyphs = glyphs
        self._live = sys.stderr.isatty()
        self._shown = ""

    def show(self, text: str) -> None:
        text = plain(text)
        before = self._shown
        self._shown = text
        if self._live and text != before:
            with suppress(OSError):
                self._write(text[: (os.get_terminal_size(2).columns or 80) - 1], over=True)
        elif not self._live and text.partition(" · ")[0] != before.partition(" · ")[0]:
            self._write(f"{text}\n")

    def say(self, text: str = "") -> None:
        """A line that stays, in place of the status."""
        self._write(f"{text}\n" if text else "", over=bool(self._shown))
        self._shown = ""

    def keep(self) -> None:
        self._write("\n" if self._live and self._shown else "")
        self._shown = ""

    def meter(self, verb: str) -> Callable[[int, int], None]:
        started = clock.monotonic()
        drawn = 0.0

        def draw(done: int, total: int) -> None:
            nonlocal drawn
            if self._live and ((now := clock.monotonic()) - drawn >= 0.1 or done == total):
                drawn = now
                filled = BAR * done // total if total else BAR
                bar = "━" * filled + "─" * (BAR - filled)
                speed = format_size(done / max(now - started, 0.1))
                self.show(f"{verb} {bar} {format_size(done)} of {format_size(total)}, {speed}/s")

        return draw

    def _write(self, text: str, *, over: bool = False) -> None:
        start = "\r\x1b[K" if over and self._live else ""
        with suppress(OSError):  # the terminal may be gone, and a job still to be cancelled
            click.echo(start + suited(text, self._glyphs), nl=False, err=True)


class SignalledError(Exception):
    def __init__(self, number: int) -> None:
        self.number = number
        self.status = 128 + number


class Signals:
    """From its creation on, a signal no longer ends the process: it waits for the next `race`."""

    def __init__(self) -> None:
        self._caught: asyncio.Queue[int] = asyncio.Queue()
        self._before = {number: signal.getsignal(number) for number in SIGNALS}
        for number, handler in self._before.items():
            if handler != signal.SIG_IGN or number != signal.SIGHUP:  # nohup means it
                asyncio.get_running_loop().add_signal_handler(number, self._caught.put_nowait, number)

    def close(self) -> None:
        for number, handler in self._before.items():
            asyncio.get_running_loop().remove_signal_handler(number)
            signal.signal(number, handler)

    async def race(self, work: Awaitable[T]) -> T:
        """The result, or SignalledError once the work has been cancelled and has cleaned up."""
        task = asyncio.ensure_future(work)
        signalled = asyncio.ensure_future(self._caught.get())
        await asyncio.wait([task, signalled], return_when=asyncio.FIRST_COMPLETED)
        if signalled.cancel():
            return task.result()
        task.cancel()
        await asyncio.gather(task, return_exceptions=True)
        raise SignalledError(signalled.result())

    async def confirm(self, question: str) -> bool:
        """No, unless a person says yes. Another Ctrl-C is a no."""
        if not sys.stdin.isatty():
            return False
        loop = asyncio.get_running_loop()
        typed = asyncio.Event()
        click.echo(f"{question} [y/N] ", nl=False, err=True)
        loop.add_reader(sys.stdin, typed.set)
        try:
            await self.race(typed.wait())
            return sys.stdin.readline().strip().lower() in ("y", "yes")
        except (SignalledError, OSError):
            click.echo(err=True)
            return False
        finally:
            loop.remove_reader(sys.stdin)
