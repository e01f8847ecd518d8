"""Draws the README's pictures from the demo: `make screenshot`."""

import asyncio
import os
import re
import tempfile
from html import escape

from rich.cells import cell_len

from tests.cluster.harness import ROOT
from tests.tui.driver import demo

WIDTH, HEIGHT, MARGIN = 8.4, 18, 10  # of a cell, and around the picture
# Drawn as shapes, since fonts disagree on them: (left, top, width, height) in fractions of a cell.
SHAPES = {
    "─": (0, 0.47, 1, 0.06),
    "━": (0, 0.41, 1, 0.18),
    "┃": (0.38, 0.1, 0.24, 0.8),
    "▌": (0, 0, 0.5, 1),
    **{block: (0, 1 - (n + 1) / 8, 1, (n + 1) / 8) for n, block in enumerate("▁▂▃▄▅▆▇█")},
}
BRAILLE = {chr(0x2800 + bits): bits for bits in range(256)}
DOTS = ((0, 0), (0, 1), (0, 2), (1, 0), (1, 1), (1, 2), (0, 3), (1, 3))  # the column and row of each bit


def box(x, y, width, height, color):
    left, top = MARGIN + x * WIDTH, MARGIN + y * HEIGHT
    size = f'width="{width * WIDTH:.1f}" height="{height * HEIGHT:.1f}"'
    return f'<rect x="{left:.1f}" y="{top:.1f}" {size} fill="{color}"/>'


def dots(x, y, letter, color):
    for bit, (column, row) in enumerate(DOTS):
        if BRAILLE[letter] >> bit & 1:
            yield box(x + column / 2, y + row / 4, 0.3, 0.14, color)


def elements(strips, background):
    for y, strip in enumerate(strips):
        x = 0
        for text, style, _ in strip:
            ink, paper = (color.get_truecolor().hex if color else background for color in (style.color, style.bgcolor))
            ink, paper = (paper, ink) if style.reverse else (ink, paper)
            if paper != background:
                yield box(x, y, cell_len(text), 1, paper)
            letters = [(x + n, letter) for n, letter in enumerate(text) if letter != " " and letter not in SHAPES]
            yield from (dot for n, letter in letters if letter in BRAILLE for dot in dots(n, y, letter, ink))
            letters = [(n, letter) for n, letter in letters if letter not in BRAILLE]
            for run in re.finditer(f"([{''.join(SHAPES)}])\\1*", text):
                left, top, width, height = SHAPES[run[1]]
                yield box(x + run.start() + left, y + top, len(run[0]) - 1 + width, height, ink)
            weight = ' font-weight="bold"' if style.bold else ""
            spans = "".join(f'<tspan x="{MARGIN + n * WIDTH:.1f}">{escape(letter)}</tspan>' for n, letter in letters)
            if spans:
                yield f'<text y="{MARGIN + y * HEIGHT + 13.5}" fill="{ink}"{weight}>{spans}</text>'
            x += cell_len(text)


def save(user, name):
    background = user.app.inks[""].bgcolor.get_truecolor().hex
    drawing = "\n".join(elements(user.app.screen._compositor.render_strips(), background))
    width, height = user.app.size.width * WIDTH + 2 * MARGIN, user.app.size.height * HEIGHT + 2 * MARGIN
    (ROOT / f"docs/pictures/{name}.svg").write_text(
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width:.0f} {height}" font-size="14" '
        'font-family="DejaVu Sans Mono, Menlo, Consolas, monospace">\n'
        f'<rect width="100%" height="100%" rx="8" fill="{background}"/>\n{drawing}\n</svg>\n'
    )


async def main():
    async with demo(size=(120, 30)) as user:
        await user.sees("GPU out of memory", "Will time out", "Silent for 14m", "lr=3e-3", "siblings")
        await user.press("right", "down", "left")
        await user.sees("812_11  will time out", "siblings", "evaluation at 400")
        save(user, "monitor")
        await user.press("S")
        await user.sees("won student 801", "workers 8 → 512")
        save(user, "news")
        await user.press("escape", "v")
        await user.sees("All 3 failures", "#2 lr=")
        await user.pilot.wait_for_scheduled_animations()
        save(user, "compare")
        await user.press("escape", "4", "I")
        await user.pilot.resize_terminal(120, 14)
        await user.sees("blocked on a file", "Files")
        save(user, "hang")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home:  # so that the user's theme does not show
        os.environ.update(XDG_CONFIG_HOME=home, XDG_STATE_HOME=home, LC_ALL="C.UTF-8")
        asyncio.run(main())
