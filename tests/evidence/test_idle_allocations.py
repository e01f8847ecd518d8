import subprocess

from svigil.backend.diagnosis import troubles
from svigil.backend.evidence import idle_allocations as idle
from svigil.backend.model.scope import Scope
from svigil.backend.monitor.monitor import Monitor
from tests.cluster.harness import USER
from tests.jobs import submit
from tests.waiting import eventually


async def test_a_shell_that_computes_nothing_is_idle_and_so_is_such_a_server_with_gpus(lab, cluster, monkeypatch):
    monkeypatch.setattr(idle, "ASK_EVERY", 5)
    monkeypatch.setattr(idle, "LOGIN", 0.5)
    monkeypatch.setattr(troubles, "IDLE_AFTER", 15)
    monkeypatch.setattr(idle, "QUIET_SERVICE", 3)
    server = "python3 -u -m http.server --bind 127.0.0.1 0"
    submit(lab, server, "-J", "server", "--gpus=1", name="server.sh")
    submit(lab, server, "-J", "server without GPUs", name="server.sh")
    work = "while :; do for i in $(seq 100000); do :; done; sleep 0.5; done"
    commands = (["-J", "working", "bash", "-c", work], ["-J", "resting", "sleep", "600"])
    shells = [subprocess.Popen(lab.as_user("srun", "-Q", *command), stdin=subprocess.DEVNULL) for command in commands]
    monitor = Monitor(cluster, Scope.recent(60))

    async def only_the_resting_ones_are_idle():
        snapshot = await monitor.poll(0)
        found = [concern.subject for concern in snapshot.concerns if concern.kind == "idle"]
        found = sorted(name.split()[0] for subject in found for name in subject.split(" · "))
        ages = [job.tasks[0].elapsed(snapshot.taken_at) for job in snapshot.jobs if job.active]
        return found == ["resting", "server"] and len(ages) == 4 and min(ages) > 21

    try:
        await eventually(only_the_resting_ones_are_idle, timeout=120, every=2)
    finally:
        lab.run("scancel", "--user", USER)
        for shell in shells:
            shell.wait(60)
