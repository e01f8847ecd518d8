"""A lint: no view decides for itself whether a task failed."""

import re

from tests.cluster.harness import ROOT

VIEWS = ("tui", "backend/events", "backend/watch", "backend/compare", "backend/usage", "backend/monitor/needs_you")
ALSO = ("backend/monitor/export.py", "backend/monitor/losses.py", "backend/actions/verbs/requeue.py")
DECIDES = re.compile(r"Phase\.(?:FAILED|COMPLETED)|[\"'](?:FAILED|COMPLETED)[\"']|\.is_fatal|\.shortfall")


def test_slurms_word_for_success_and_failure_stays_out_of_the_views():
    files = [*(path for folder in VIEWS for path in (ROOT / folder).rglob("*.py")), *(ROOT / name for name in ALSO)]
    lines = (f"{path.relative_to(ROOT)}: {line}" for path in files for line in path.read_text().splitlines())
    assert len(files) > 100 and [line for line in lines if DECIDES.search(line)] == []
