"""The nodes, and the mark on one where too much fails."""

import pytest

from svigil.backend.diagnosis.problems import diagnosis_of
from svigil.backend.model.findings import Cause
from svigil.backend.model.nodes import Nodes
from svigil.backend.model.snapshot import Snapshot
from svigil.backend.model.verdict import Outcome, Verdict
from svigil.backend.monitor.nodes import with_own_jobs
from tests.actions.scenes import ended
from tests.jobs import submit
from tests.monitor.queues import queue, task
from tests.tui.driver import monitor

ECC = "RuntimeError: CUDA error: uncorrectable ECC error encountered"


async def test_a_node_on_which_the_gpus_fail_is_marked_and_can_be_left_out(lab):
    lab.clear_history()
    body = f'if [ $SLURMD_NODENAME = node3 ]; then echo "{ECC}"; exit 1; fi'
    jobs = [submit(lab, body, "--array=1-4", "-w", f"node{number}") for number in range(1, 5)]
    for job in jobs:
        ended(lab, job)
    running = lab.submit("-w", "node2", "--gpus=3", "--mem=500M", "--wrap", "sleep 300")
    lab.wait_for(running, "RUNNING")
    lab.admin("scontrol", "update", "NodeName=node4", "State=DRAIN", "Reason=[b]fan")
    try:
        found = lab.json("nodes")
        async with monitor(lab.cluster, size=(80, 24)) as user:
            await user.sees("Needs you", "ECC")
            await user.press("P", "enter")
            await user.sees("4 of your 4 runs on node3 failed", "--exclude=node3", "[b]fan")
            await user.press("r")
            await user.sees(f"Requeue {jobs[2]}_[1-4]", "node3")
    finally:
        lab.admin("scontrol", "update", "NodeName=node4", "State=RESUME")
    bad, busy, idle, drained = found["nodes"]
    assert (bad["name"], bad["is_suspect"], found["exclude"], len(found["rerun"])) == ("node3", True, "node3", 4)
    assert (busy["jobs"], busy["free_gpus"], busy["memory"] - busy["free_memory"]) == ([running], 1, 500 << 20)
    assert (idle["state"], idle["free_cpus"], idle["is_suspect"]) == ("idle", idle["cpus"], False)
    assert (drained["state"], drained["reason"], drained["free_gpus"]) == ("drained", "[b]fan", 0)
    assert f"svigil requeue '{jobs[2]}_[1-4]' --exclude=node3" in lab.svigil("nodes").stdout


@pytest.mark.parametrize(
    ("failed", "state", "cause", "apart", "exclude"),
    [
        (range(4), "NODE_FAIL", Cause.NODE_FAILURE, 600, "n0"),
        (range(4), "NODE_FAIL", Cause.NODE_FAILURE, 0, None),
        (range(4), "PREEMPTED", Cause.PREEMPTED, 600, None),
        (range(4), "FAILED", Cause.GPU_OOM, 600, None),
        ((0, 1, 9, 18, 19, 30), "NODE_FAIL", Cause.NODE_FAILURE, 600, None),
    ],
    ids=["again and again", "one crash", "preemptions", "the program's fault", "here and there"],
)
def test_a_node_is_marked_only_beyond_chance(failed, state, cause, apart, exclude):
    tasks = [
        task(f"7_{n}", state if n in failed else "COMPLETED", nodes=f"n{n // 6}", ended=6000 + n * apart)
        for n in range(36)
    ]
    verdicts = {f"7_{n}": Verdict(Outcome.FAILED, diagnosis_of(cause, "")) for n in failed}
    snapshot = Snapshot(cluster="c", taken_at=0, queue=queue(*tasks), verdicts=verdicts)
    assert with_own_jobs(Nodes(nodes=(), exclude=None, rerun=(), taken_at=0), snapshot).exclude == exclude
