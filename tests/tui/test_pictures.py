"""The demo's main screens, held against the pictures in `pictures/`. `make pictures` writes those anew.

A picture has the screen's text, and below it the same cells with a letter for each one's colour.
"""

import difflib
import math
import os
import re
import tempfile
import time
from collections import deque
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

import pytest

from svigil.backend.link import Link
from svigil.backend.trackers.tracker import RunTracker
from tests.tui.driver import demo
from tests.waiting import eventually

PICTURES = Path(__file__).with_name("pictures")
MOMENT = datetime(2025, 3, 4, 14, 30, tzinfo=UTC).timestamp()
STEADY_FOR = 90  # A screen that has not changed in this many looks is fit to become a picture.
LETTERS = {"text": ".", "muted": "m", "faint": "f", "accent": "a", "good": "g", "warning": "w", "bad": "b"}
LEGEND = "Colours: . text, m muted, f faint, a accent, g good, w warning, b bad, ? another; bold is a capital or !"
SIZES = {"monitor-small": (80, 24), "monitor": (120, 35), "monitor-large": (160, 45)}
# The keys that lead to each page from the first line of "Needs you".
PAGES = {
    "details": ["i"],
    "compare": ["v"],
    "plot": ["5", "p"],
    "news": ["S"],
    "nodes": ["P", "enter"],
    "requeue": ["r"],
    "usage": ["u"],
    "help": ["?"],
    "why": ["tab", "down", "down", "W"],
}


@pytest.fixture
def fixed_surroundings(clock, monkeypatch):
    """The same moment, time zone, locale, length of paths and order of reading on every machine."""
    clock.stop_at(MOMENT)
    monkeypatch.setattr(Link, "now", lambda _: MOMENT)  # It would otherwise follow the probe's clock, which runs.
    # The runs' parameters are found and read in every round. In the background, what is known depends on the pace.
    refresh = RunTracker.refresh
    monkeypatch.setattr(RunTracker, "refresh", lambda *arguments, wait=False: refresh(*arguments, wait=True))
    monkeypatch.setattr("svigil.backend.trackers.files.source.NAMES_PER_SECOND", math.inf)
    monkeypatch.setattr(tempfile, "tempdir", "/tmp")
    with monkeypatch.context() as variables:
        variables.setenv("TZ", "UTC")
        variables.setenv("LC_ALL", "C.UTF-8")
        variables.setenv("TERM", "xterm-256color")
        variables.delenv("NO_COLOR", raising=False)
        time.tzset()
        yield
    time.tzset()


def picture_of(user):
    letters = {user.app.inks[role].color.get_truecolor(): letter for role, letter in reversed(LETTERS.items())}

    def colours(segment):
        letter = letters.get(segment.style.color and segment.style.color.get_truecolor(), "?")
        return re.sub(r"\S", letter.upper().replace(".", "!") if segment.style.bold else letter, segment.text)

    rows = ["".join(map(colours, strip)).rstrip() for strip in user.app.screen._compositor.render_strips()]
    text = re.sub(r"/tmp/svigil-\w{8}", "/tmp/svigil-XXXXXXXX", user.screen)
    return "\n".join([text, "", LEGEND, *rows]) + "\n"


async def assert_shows(user, clock, name, may_rewrite=True):
    """Wait for the picture, which is the state that the screen ends in. Logs and metrics load over some intervals."""
    path = PICTURES / f"{name}.txt"
    latest = deque(maxlen=STEADY_FOR)

    def look():
        clock.hurry(1)
        latest.append(picture_of(user))
        return latest[-1]

    if may_rewrite and os.environ.get("REWRITE_PICTURES"):
        await eventually(lambda: latest.count(look()) == STEADY_FOR, every=0.1)
        path.write_text(latest[-1], encoding="utf-8")
    expected = path.read_text(encoding="utf-8")
    with suppress(AssertionError):
        await eventually(lambda: look() == expected, timeout=90, every=0.1)
    difference = "\n".join(difflib.unified_diff(expected.splitlines(), latest[-1].splitlines(), lineterm="", n=0))
    assert not difference, f"If this change is meant, run `make pictures`.\n{difference}"


async def go_to_first_trouble(user):
    """Where the key leads depends on the list, so that has to be whole."""
    await user.sees("812_[3,9,15] · packed", "etl 805", "Loss is NaN", "Silent for 14m", "812_[11,12]", "Never starts")
    await user.press("1")


@pytest.mark.parametrize("name", SIZES)
async def test_the_monitor_looks_like_its_picture(name, clock, fixed_surroundings):
    async with demo(size=SIZES[name]) as user:
        await go_to_first_trouble(user)
        await assert_shows(user, clock, name)


@pytest.mark.parametrize("name", PAGES)
async def test_a_page_looks_like_its_picture(name, clock, fixed_surroundings):
    async with demo(size=SIZES["monitor"]) as user:
        await go_to_first_trouble(user)
        # A page may show only what the monitor knew when it opened.
        await assert_shows(user, clock, "monitor", may_rewrite=False)
        await user.press(*PAGES[name])
        await assert_shows(user, clock, name)
