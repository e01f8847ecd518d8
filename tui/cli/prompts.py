"""A login's questions, asked on the terminal."""

import getpass
import sys

from svigil.backend.link import Prompter
from svigil.backend.model.text import plain_lines


def terminal_prompter() -> Prompter | None:
    async def ask(question: str, secret: bool) -> str | None:
        try:
            if secret:
                return getpass.getpass(plain_lines(question))
            print(plain_lines(question), end="", file=sys.stderr, flush=True)
            return input()  # noqa: ASYNC250 (nothing else runs until the login is done)
        except EOFError:
            return None

    return ask if sys.stdin.isatty() else None
