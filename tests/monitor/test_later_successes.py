"""A failure that the user has mended by submitting it again, and the jobs that only look so."""

import pytest
from msgspec import structs

from svigil.backend.model.verdict import Outcome, Verdict
from svigil.backend.monitor.later_successes import later_successes
from tests.monitor.queues import job, task


@pytest.mark.parametrize(
    ("line", "fields", "submitted", "is_mended"),
    [
        ("sbatch --mem=9G ./run.sh a", {}, 200, True),
        ("sbatch run.sh b", {}, 200, False),
        ("sbatch --export=ALL,LR=2 run.sh a", {}, 200, False),
        ("sbatch run.sh a", {"work_dir": "/other"}, 200, False),
        ("sbatch run.sh a", {"spans": (range(4, 5),)}, 200, False),
        ("sbatch run.sh a", {"state": "FAILED"}, 200, False),
        ("sbatch run.sh a", {}, 90, False),
    ],
    ids=["the same", "other arguments", "other variables", "elsewhere", "another index", "failed too", "beside it"],
)
def test_only_the_same_work_that_has_since_succeeded_mends_a_failure(line, fields, submitted, is_mended):
    failed = job(task("7_3", "FAILED", submit_line="sbatch run.sh a", ended=100))
    later = job(task("8_3", **{"state": "COMPLETED", "submit_line": line} | fields))
    jobs = [structs.replace(failed, submitted=50), structs.replace(later, submitted=submitted)]
    found = later_successes(jobs, lambda each: Verdict(Outcome.FAILED if each.state == "FAILED" else Outcome.SUCCEEDED))
    assert found == ({"7_3": "8"} if is_mended else {})
