"""A login's questions, asked on the terminal."""

import asyncio
import os
import sys
import termios
from contextlib import suppress

from svigil.backend.link import Prompter
from svigil.backend.model.text import printable_lines

LOCAL_MODES = 3  # their place among a terminal's attributes


def terminal_prompter() -> Prompter | None:
    """None if nobody can answer: in a script, or in the background."""
    with suppress(OSError, ValueError):
        if sys.stdin and sys.stdin.isatty() and os.tcgetpgrp(sys.stdin.fileno()) == os.getpgrp():
            return _ask
    return None


async def _ask(question: str, secret: bool) -> str | None:
    """Unlike `getpass`, it lets the connection live meanwhile, and can be withdrawn."""
    terminal = os.open("/dev/tty", os.O_RDWR)
    loop = asyncio.get_running_loop()
    typed = asyncio.Event()
    usual = termios.tcgetattr(terminal)
    modes = termios.tcgetattr(terminal)
    if secret:
        modes[LOCAL_MODES] &= ~termios.ECHO
    line = b""
    try:
        termios.tcsetattr(terminal, termios.TCSAFLUSH, modes)
        os.write(terminal, f"{printable_lines(question).rstrip()} ".encode())
        loop.add_reader(sys.stdin, typed.set)  # macOS cannot wait on /dev/tty
        await typed.wait()
        with suppress(OSError):
            line = os.read(terminal, 4096)
        return line.decode(errors="replace").rstrip("\r\n") if line else None
    finally:
        loop.remove_reader(sys.stdin)
        with suppress(OSError, termios.error):  # the terminal may be gone
            termios.tcsetattr(terminal, termios.TCSAFLUSH, usual)  # half a password must not reach the shell
            if secret or not line:
                os.write(terminal, b"\n")
        os.close(terminal)
