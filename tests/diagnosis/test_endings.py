import time

import pytest

from svigil.backend.config.logs import LogSettings
from svigil.backend.diagnosis.judge import Evidence, judge
from svigil.backend.evidence.reading import HINT_WORDS, reading_of
from svigil.backend.logs.log import Log, sought
from svigil.backend.model.setup import Setup
from svigil.backend.probe.logs import scan
from tests.logs.samples import bars, lines, notice, traceback
from tests.monitor.queues import job, task, write

WARNED = Setup(warning_signal=12, warning_time=120)


@pytest.fixture
def verdict(tmp_path):
    def verdict(text, state, ran=600, siblings=0, **fields):
        log = Log(str(write(tmp_path / "job.out", text)), LogSettings())
        [[report]] = scan.read([log.request(1 << 18)], sought(LogSettings(), HINT_WORDS), 0)
        now = time.time()
        log.take(report, now, final=True, hint_words=HINT_WORDS)
        ended = task("7", state, log.path, started=now - ran, ended=now, **fields)
        reading = reading_of(job(ended), ended, [log], now=now)
        diagnosis = judge(ended, Evidence(reading, furthest_sibling=siblings)).problem
        return diagnosis and (diagnosis.kind or diagnosis.cause)

    return verdict


def upto(last, stride=1):
    return lines("step {}/100 loss 0.5", range(stride, last + 1, stride))


@pytest.mark.parametrize(
    ("text", "siblings", "expected"),
    [
        (upto(12), 0, "ended_early"),
        (upto(12) + "done\n", 1, "ended_early"),
        (upto(12) + "done\n", 0.12, None),
        (upto(12) + "Early stopping: no improvement in 5 steps\n" + lines("test batch {}", range(40)), 1, None),
        (upto(12) + "Converged.\n", 1, None),
        (upto(12) + "Time budget used up, exiting\n", 1, None),
        (upto(75, 25), 1, None),
        (upto(99), 1, None),
        (lines("step {} loss 0.5", range(12)), 1, None),
    ],
)
def test_a_run_that_stops_far_short_ended_early_unless_it_says_why(verdict, text, siblings, expected):
    assert verdict(text, "COMPLETED", siblings=siblings) == expected


@pytest.mark.parametrize(
    ("text", "state", "fields", "expected"),
    [
        ("", "FAILED", {"ran": 3470, "exit_code": 140, "setup": WARNED}, "warning_signal"),
        ("", "FAILED", {"ran": 3490, "exit_code": 1, "setup": WARNED}, "warning_signal"),
        ("", "FAILED", {"ran": 3540, "signal": 10}, "warning_signal"),
        (upto(60), "COMPLETED", {"ran": 3490, "setup": WARNED}, "warning_signal"),
        (upto(100), "COMPLETED", {"ran": 3490, "setup": WARNED}, None),
        ("", "COMPLETED", {"ran": 3490, "setup": WARNED}, None),
        (traceback("KeyError: 1"), "FAILED", {"ran": 3490, "exit_code": 1, "setup": WARNED}, "missing_key"),
        ("", "FAILED", {"ran": 600, "exit_code": 140, "setup": WARNED}, "exception"),
        ("", "FAILED", {"ran": 3590, "exit_code": 1}, "exception"),
        ("", "FAILED", {"signal": 9}, "killed"),
    ],
)
def test_an_end_by_the_warning_signal_is_a_timeout(verdict, text, state, fields, expected):
    assert verdict(text, state, **fields) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (bars(0, 50, 50) + "\n", "hung_after_finishing"),
        (bars(3560, 3590, 3590) + "\n", "out_of_time"),
        (bars(0, 50, 50) + "\nSaving the model\n", "out_of_time"),
        (bars(0, 40, 50) + "\n", "out_of_time"),
    ],
)
def test_a_timeout_long_after_the_last_step_needs_no_longer_limit(verdict, text, expected):
    assert verdict(text + notice("DUE TO TIME LIMIT"), "TIMEOUT", ran=3600) == expected
