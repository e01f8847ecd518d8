import subprocess

from svigil.backend.diagnosis import troubles
from svigil.backend.evidence import idle_allocations as idle
from svigil.backend.model.scope import Scope
from svigil.backend.monitor.monitor import Monitor
from tests.cluster.harness import USER
from tests.waiting import eventually


async def test_a_shell_that_computes_nothing_is_idle_and_one_that_computes_is_not(lab, cluster, monkeypatch):
    monkeypatch.setattr(idle, "ASK_EVERY", 5)
    monkeypatch.setattr(idle, "LOGIN", 0.5)
    monkeypatch.setattr(troubles, "IDLE_AFTER", 15)
    work = "while :; do for i in $(seq 100000); do :; done; sleep 0.5; done"
    commands = (["-J", "working", "bash", "-c", work], ["-J", "resting", "sleep", "600"])
    shells = [subprocess.Popen(lab.as_user("srun", "-Q", *command), stdin=subprocess.DEVNULL) for command in commands]
    monitor = Monitor(cluster, Scope.recent(60))

    async def only_the_resting_one_is_idle():
        snapshot = await monitor.poll(0)
        found = [concern.subject for concern in snapshot.concerns if concern.kind == "idle"]
        ages = [job.tasks[0].elapsed(snapshot.taken_at) for job in snapshot.jobs if job.active]
        return found == ["resting"] and len(ages) == 2 and min(ages) > 21

    try:
        await eventually(only_the_resting_one_is_idle, timeout=120, every=2)
    finally:
        lab.run("scancel", "--user", USER)
        for shell in shells:
            shell.wait(60)
