"""Rows of styled text, on standard output."""

import os
import shutil
import sys
from collections.abc import Callable, Iterable

import click

from svigil.backend.model.text import plain
from svigil.themes.glyphs import to_ascii, wants_ascii
from svigil.tui.view.spans import Row, Span

_COLORS = {"accent": "cyan", "good": "green", "warning": "yellow", "bad": "red", "faint": "bright_black"}


def print_rows(draw: Callable[[int], Iterable[Row]], glyphs: str) -> None:
    """`draw` is given the width. Colours are the terminal's own, and only on a terminal."""
    spell = to_ascii if wants_ascii(glyphs) else str
    colored = sys.stdout.isatty() and not os.environ.get("NO_COLOR")
    for row in draw(shutil.get_terminal_size().columns if sys.stdout.isatty() else 200):
        spans = ((spell(plain(text)), style) for text, style in row)
        click.echo("".join(_colored(span) if colored else span[0] for span in spans).rstrip())


def _colored(span: Span) -> str:
    text, style = span
    if not text.strip():
        return text
    if not isinstance(style, str):
        return style.render(text)
    words = style.split()
    color = next((_COLORS[word] for word in words if word in _COLORS), None)
    return click.style(text, fg=color, bold="bold" in words or None)
