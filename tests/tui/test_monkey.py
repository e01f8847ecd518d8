"""A few short runs of the monkey, and proof that it notices each way of going wrong."""

import sys

import pytest

from tests.cluster.harness import ROOT
from tests.soak.monkey import DEMO, SETTINGS, complaint_about

ENV = ["env", *SETTINGS, f"PYTHONPATH={ROOT / '.dev'}"]
BROKEN = """
import threading
from svigil.tui.cli import main
from svigil.tui.screens.monitor.screen import MonitorScreen
from svigil.tui.screens.pages import help
draw = help.HelpScreen.lines
def fail_once(*_):
    help.HelpScreen.lines = draw
    raise LookupError("planted")
{}
main(["demo"])
"""


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_random_keys_neither_end_the_monitor_nor_close_a_page(seed):
    assert complaint_about([*ENV, *DEMO], seed, bursts=50) == ""


@pytest.mark.parametrize(
    ("fault", "patience", "signs"),
    [
        pytest.param("help.HelpScreen.lines = fail_once", 90, ["code was 0", "LookupError: planted"], id="closed page"),
        pytest.param("MonitorScreen.on_screen_suspend = fail_once", 90, ["code was 1", "planted"], id="crash"),
        pytest.param("help.HelpScreen.lines = lambda *_: threading.Event().wait()", 2, ["it hangs"], id="hang"),
    ],
)
def test_the_monkey_notices(fault, patience, signs):
    complaint = complaint_about([*ENV, sys.executable, "-c", BROKEN.format(fault)], seed=1, bursts=0, patience=patience)
    assert all(sign in complaint for sign in signs), complaint
