"""One script, one log and Slurm's record of a worker."""

import pytest

from svigil.backend.model.events import Summary
from svigil.backend.model.roles import Role
from tests.logs.samples import lines, notice, traceback

DASK = "/env/bin/python -m distributed.cli.dask_worker tcp://10.0.0.1:40001 --nthreads 1"
STARTED = "2025-03-01 10:00:02,871 - distributed.worker - INFO -       Start worker at:       tcp://10.0.0.2:35021\n"
OF_A_TASK = lines("step {}/1000 loss 0.5", range(1, 40)) + traceback("ValueError: shard 7 is empty")
PILOTS = [
    (DASK, {}),
    ("srun dask worker --scheduler-file s.json\necho done", {}),
    ("CMD() {\nprocess_worker_pool.py -a 10.0.0.1\n}\nfor n in $(seq 1 1); do CMD $n & done\nwait", {}),
    ("ray start --address=n1:6379\nsleep infinity", {}),
    ("", {"name": "dask-worker"}),
    ("", {"name": "parsl.htex.block-0.1740823200.123456"}),
    ("", {"name": "mine", "submit_line": "sbatch /tmp/tmpa1b2c3_d.sh"}),
]


@pytest.mark.parametrize(("script", "record"), PILOTS)
async def test_a_pilot_outlives_its_tasks_errors_and_ends_by_a_cancel_or_its_limit(seen, script, record):
    reading, verdict, concerns = await seen(script, STARTED + OF_A_TASK, quiet_for=7000, **record)
    assert (reading.role, verdict.problem, reading.quiet_since, concerns) == (Role.PILOT, None, None, ())
    for state, last in (("CANCELLED", notice()), ("TIMEOUT", notice("DUE TO TIME LIMIT")), ("COMPLETED", "Closing\n")):
        _, verdict, concerns = await seen(script, STARTED + OF_A_TASK + last, state, **record)
        assert (verdict.outcome, verdict.problem, verdict.remedy, concerns) == ("continued", None, None, ())


async def test_a_pilot_that_is_cancelled_while_it_waits_has_ended_as_pilots_do(seen):
    _, verdict, _ = await seen("", "", "CANCELLED", name="dask-worker", started=None)
    assert verdict.outcome == "continued"


@pytest.mark.parametrize(
    ("script", "log", "state", "cause"),
    [
        (DASK, traceback("ModuleNotFoundError: No module named 'distributed'"), "FAILED", "missing_module"),
        (f"{DASK}\necho done", traceback("ModuleNotFoundError: No module named 'zict'"), "COMPLETED", "missing_module"),
        (DASK, STARTED, "OUT_OF_MEMORY", "host_oom"),
        (DASK, STARTED, "NODE_FAIL", "node_failure"),
    ],
)
async def test_a_pilot_that_fails_is_told_and_has_no_remedy(seen, script, log, state, cause):
    _, verdict, [concern] = await seen(script, log, state, exit_code=int(state == "FAILED"))
    assert (verdict.outcome, verdict.problem.cause, verdict.remedy, concern.action) == ("failed", cause, None, None)


@pytest.mark.parametrize(
    ("script", "record"),
    [
        ("dask scheduler &\nsrun dask worker --scheduler-file s.json &\npython analyse.py", {}),
        ("srun ray start --address n1:6379 --block &\npython search.py", {}),
        ("python analyse.py", {"name": "dask-worker"}),
        ("", {"submit_line": "sbatch analyse.sh"}),
    ],
)
async def test_a_run_that_starts_its_own_workers_is_no_pilot(seen, script, record):
    _, verdict, _ = await seen(script, STARTED + notice("DUE TO TIME LIMIT"), "TIMEOUT", **record)
    assert (verdict.role, verdict.outcome) == (Role.RUN, "failed")


def test_pilots_are_not_counted_as_tasks_that_did_not_succeed():
    assert str(Summary(tasks=3, continued=2, failed=1)) == "2 of 3 continued, 1 failed"
