"""Errors that svigil did not foresee. Each test plants one, and expects the test driver to raise it at the end."""

import sys
from contextlib import closing

import pytest

from svigil.tui.screens.monitor.screen import MonitorScreen
from svigil.tui.screens.pages.compare import CompareScreen
from svigil.tui.view import ranking
from svigil.tui.widgets import chart
from svigil.tui.widgets.runs import RunTable
from tests.cluster.harness import ROOT
from tests.soak.monkey import SETTINGS, Program
from tests.tui.driver import demo


class PlantedError(Exception):
    pass


def fail(self=None, *_):
    raise PlantedError("planted")


PLACES = {
    "its body": (CompareScreen, "body", fail),
    "its start": (CompareScreen, "on_mount", fail),
    "its timer": (CompareScreen, "on_mount", lambda page: page.set_interval(0.01, fail)),
    "its worker": (CompareScreen, "_show", fail),
    "its key": (CompareScreen, "action_sort", fail),
    "a view": (ranking, "cells", fail),
    "a widget's start": (chart.Chart, "on_mount", fail),
    "a widget's drawing": (RunTable, "render_line", fail),
    "a widget's thread": (chart, "lay_out", fail),
}

# It asks for a password as ssh does, and then fails with the answer in its message, its cause and its variables.
LEAKY = """
from svigil.tui.cli import main
from svigil.tui.screens.dialogs.prompt import PromptScreen
from svigil.tui.session import Session

def leak(password):
    try:
        int(password)
    except ValueError:
        raise KeyError(password)

async def log_in(session):
    if password := await session._ask("Password:", True):
        leak(password)

Session._show_queue = log_in
{}
main(["--debug", "demo"])
"""


async def assert_outlived(keys, words):
    async def use():
        async with demo(job="812") as user:
            await user.sees("sweep")
            await user.burst(*keys)
            await user.sees(words, "PlantedError")
            assert user.app.screen is user.board
            await user.press("question_mark")
            await user.sees("Go to that line")
            reports.extend(user.app.bug_reports)

    reports = []
    with pytest.raises(PlantedError):  # It would also hide a failure above, which is why the reports come last.
        await use()
    assert reports and "in fail" in reports[0]


@pytest.mark.parametrize("place", PLACES)
async def test_an_error_anywhere_in_a_page_closes_it_and_the_monitor_goes_on(place, monkeypatch, caplog):
    monkeypatch.setattr(*PLACES[place])
    await assert_outlived(["v", "s"] if place == "its key" else ["v"], "That page was closed")
    assert "PlantedError: planted" in caplog.text


@pytest.mark.parametrize(("owner", "method"), [(MonitorScreen, "action_open"), (CompareScreen, "__init__")])
async def test_an_error_in_a_key_of_the_main_screen_costs_only_that_key(owner, method, monkeypatch):
    monkeypatch.setattr(owner, method, fail)
    await assert_outlived(["v"], "Something was left undone")


@pytest.mark.parametrize(
    ("fault", "code"),
    [
        pytest.param("", 1, id="in the login"),
        pytest.param("PromptScreen.on_input_submitted = lambda _, event: leak(event.value)", 0, id="in the prompt"),
    ],
)
def test_no_report_holds_a_typed_password(fault, code, tmp_path):
    password = "correct-horse-battery"
    settings = [*SETTINGS, f"PYTHONPATH={ROOT / '.dev'}", f"XDG_STATE_HOME={tmp_path}"]
    with closing(Program(["env", *settings, sys.executable, "-c", LEAKY.format(fault)])) as program:
        assert program.read(90, until=b"Password:")
        program.press(f"{password}\r")
        program.read(90, until=b"bug in svigil")
        assert program.insist(["q"], 90)
        assert program.status() == code
    [log] = tmp_path.rglob("debug.log")
    for report in (program.output.decode(errors="replace"), log.read_text()):
        assert "ValueError" in report and "KeyError" in report and "in leak" in report
        assert "horse" not in report
