"""Draws docs/screenshot.svg from the demo: `make screenshot`."""

import asyncio
import os
import re
import tempfile
from html import escape

from rich.cells import cell_len

from tests.cluster.harness import ROOT
from tests.tui.driver import demo

SIZE = (120, 24)
WIDTH, HEIGHT, MARGIN = 8.4, 18, 10  # of a cell, and around the picture
# Drawn as shapes, since fonts disagree on them: (left, top, width, height) in fractions of a cell.
SHAPES = {
    "─": (0, 0.47, 1, 0.06),
    "━": (0, 0.41, 1, 0.18),
    "┃": (0.38, 0.1, 0.24, 0.8),
    "▌": (0, 0, 0.5, 1),
    **{block: (0, 1 - (n + 1) / 8, 1, (n + 1) / 8) for n, block in enumerate("▁▂▃▄▅▆▇█")},
}


def box(x, y, width, height, color):
    left, top = MARGIN + x * WIDTH, MARGIN + y * HEIGHT
    size = f'width="{width * WIDTH:.1f}" height="{height * HEIGHT:.1f}"'
    return f'<rect x="{left:.1f}" y="{top:.1f}" {size} fill="{color}"/>'


def elements(strips, background):
    for y, strip in enumerate(strips):
        x = 0
        for text, style, _ in strip:
            ink, paper = (color.get_truecolor().hex if color else background for color in (style.color, style.bgcolor))
            ink, paper = (paper, ink) if style.reverse else (ink, paper)
            if paper != background:
                yield box(x, y, cell_len(text), 1, paper)
            letters = [(x + n, letter) for n, letter in enumerate(text) if letter != " " and letter not in SHAPES]
            for run in re.finditer(f"([{''.join(SHAPES)}])\\1*", text):
                left, top, width, height = SHAPES[run[1]]
                yield box(x + run.start() + left, y + top, len(run[0]) - 1 + width, height, ink)
            weight = ' font-weight="bold"' if style.bold else ""
            spans = "".join(f'<tspan x="{MARGIN + n * WIDTH:.1f}">{escape(letter)}</tspan>' for n, letter in letters)
            if spans:
                yield f'<text y="{MARGIN + y * HEIGHT + 13.5}" fill="{ink}"{weight}>{spans}</text>'
            x += cell_len(text)


async def main():
    async with demo(size=SIZE) as user:
        await user.sees("Will time out", "Silent for", "siblings")
        await user.press("right", "down", "left")
        await user.sees("812_11  will time out", "siblings", "evaluation at 400")
        background = user.app.inks[""].bgcolor.get_truecolor().hex
        drawing = "\n".join(elements(user.app.screen._compositor.render_strips(), background))
    width, height = SIZE[0] * WIDTH + 2 * MARGIN, SIZE[1] * HEIGHT + 2 * MARGIN
    (ROOT / "docs/screenshot.svg").write_text(
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width:.0f} {height}" font-size="14" '
        'font-family="DejaVu Sans Mono, Menlo, Consolas, monospace">\n'
        f'<rect width="100%" height="100%" rx="8" fill="{background}"/>\n{drawing}\n</svg>\n'
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home:  # so that the user's theme does not show
        os.environ.update(XDG_CONFIG_HOME=home, XDG_STATE_HOME=home, LC_ALL="C.UTF-8")
        asyncio.run(main())
