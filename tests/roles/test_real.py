"""Real servers and pilots on the real cluster. All of them listen on loopback only."""

import json
import re
import socket
import subprocess
from http.client import HTTPConnection

import pytest

from svigil.backend.roles.announcements import address_in
from tests.jobs import python, snapshot_when, submit, tasks_of
from tests.waiting import until

API = """
    async def app(scope, receive, send):
        raise KeyError("prompt")
"""
RUN = """
    import threading

    for step in range(1, 40):
        print(f"step {step}/1000 loss 0.5", flush=True)
    threading.Event().wait()
"""
LISTENER = """
    import pathlib, socket, sys

    server = socket.create_server(("127.0.0.1", int(sys.argv[1])))
    pathlib.Path(f"{sys.argv[1]}.up").touch()
    server.accept()
"""
PARSL = """
    import os, pathlib, sys
    import parsl
    from parsl.executors import HighThroughputExecutor
    from parsl.providers import SlurmProvider

    @parsl.python_app
    def fail():
        raise ValueError("shard 7 is empty")

    os.environ["PATH"] = f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}"
    provider = SlurmProvider(walltime="00:01:00", exclusive=False, max_blocks=1)
    executor = HighThroughputExecutor(address="127.0.0.1", max_workers_per_node=1, provider=provider)
    with parsl.load(parsl.Config([executor], strategy="none")):
        fail().exception()
        print(*executor.blocks_to_job_id.values(), flush=True)
        sys.stdin.read()
"""
DASK = """
    import sys
    from dask_jobqueue import SLURMCluster
    from distributed import Client

    def fail():
        raise ValueError("shard 7 is empty")

    cluster = SLURMCluster(
        cores=1,
        memory="1GB",
        scheduler_options={"host": "127.0.0.1", "dashboard": False, "dashboard_address": "127.0.0.1:0"},
        worker_extra_args=["--host 127.0.0.1", "--no-dashboard", "--dashboard-address 127.0.0.1:0"],
    )
    cluster.scale(jobs=2)
    with cluster, Client(cluster) as client:
        client.wait_for_workers(2)
        client.submit(fail).exception()
        print(*(worker.job_id for worker in cluster.workers.values()), flush=True)
        sys.stdin.read()
"""


def manager(lab, servers, source):
    """Start a manager, which prints the ids of its pilots, and ends when its input does."""
    command = lab.as_user(servers, python(lab, "manager.py", source))
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def status_of(port, path):
    connection = HTTPConnection("127.0.0.1", port, timeout=30)
    try:
        connection.request("GET", path)
        return connection.getresponse().status
    finally:
        connection.close()


def watched(lab, job):
    return json.loads(lab.svigil("watch", job, "--json").stdout)


@pytest.mark.timeout(480)
async def test_servers_and_a_parsl_block_are_healthy_while_silent_and_end_normally_at_their_limit(lab, servers):
    lab.clear_history()
    python(lab, "api.py", API)
    python(lab, "run.py", RUN)
    tensorboard = f"{servers.parent}/tensorboard --logdir runs --host 127.0.0.1 --port 0 --load_fast false"
    with socket.create_server(("127.0.0.1", 0)) as holder, manager(lab, servers, PARSL) as parsl:
        taken = holder.getsockname()[1]
        scripts = {
            "Jupyter": f"HOME=$PWD {servers.parent}/jupyter-server --no-browser --ip 127.0.0.1 --port {taken}",
            "TensorBoard": tensorboard,
            "uvicorn": f"srun -o api.log {servers} -m uvicorn api:app --host 127.0.0.1 --port 0 --lifespan off",
            "run": f"{tensorboard} &\npython3 run.py",
        }
        jobs = {kind: submit(lab, script, "-t", "30", name=f"{kind}.sh") for kind, script in scripts.items()}
        run = jobs.pop("run")
        block = parsl.stdout.readline().strip()
        up = await snapshot_when(
            lab,
            [*jobs.values(), run],
            lambda now: sum(bool(now.reading(job.tasks[0]).service) for job in now.jobs) == 4,
        )
        ports = {kind: up.readings[job].service.port for kind, job in jobs.items()}
        address = address_in((lab.work / f"slurm-{jobs['Jupyter']}.out").read_text().splitlines())
        token = re.search(r"token=(\w+)", address.path)[1]
        assert taken != address.port == ports["Jupyter"]
        assert status_of(address.port, f"/api/status?token={token}") == status_of(ports["TensorBoard"], "/") == 200
        assert status_of(ports["uvicorn"], "/") == 500

        everyone = [*jobs.values(), run, block]
        quiet = await snapshot_when(lab, everyone, lambda now: now.concerns, stall_after=4)
        assert [concern.task_ids for concern in quiet.concerns] == [(run,)]
        listed = lab.json("jobs", *everyone)
        tasks = {job["id"]: job["tasks"][0] for job in listed["jobs"]}
        for kind, job in jobs.items():
            assert tasks[job]["service"] == {"kind": kind, "node": tasks[job]["nodes"], "port": ports[kind]}
        assert (tasks[run]["role"], tasks[run]["service"]["kind"]) == ("run", "TensorBoard")
        assert (tasks[block]["role"], tasks[block]["service"]) == ("pilot", None)
        told = lab.svigil("diagnose", jobs["Jupyter"]).stdout
        assert told.startswith("Up") and f"Jupyter on {tasks[jobs['Jupyter']]['nodes']}:{address.port}" in told

        assert "up: Jupyter on" in lab.svigil("watch", jobs["Jupyter"], "--check-in", "1s", "--interval", "1").stdout

        for job in (*jobs.values(), run):
            lab.admin("scontrol", "update", f"JobId={job}", "TimeLimit=1")
        for job in everyone:
            lab.wait_for(job, "TIMEOUT", timeout=150)

    reports = {job: watched(lab, job) for job in everyone}
    assert [report["exit_code"] for report in reports.values()] == [0, 0, 0, 4, 0], reports
    assert reports[block]["summary"]["continued"] == 1
    ended = lab.json("diagnose", *everyone)
    assert [task["id"] for task in ended["tasks"] if task["remedy"]] == [run]
    report = lab.svigil("report", jobs["Jupyter"]).stdout
    assert "--time" not in report, report
    lost = lab.json("report", "--since", "1h")["period"]["lost"]
    assert [(each["name"], each["runs"]) for each in lost] == [("time_limit", 1)]
    stored = "".join(path.read_text(errors="replace") for path in lab.state.rglob("*") if path.is_file())
    assert "Jupyter" in stored and token not in stored + told + json.dumps([listed, ended, reports])


def test_a_server_that_cannot_start_has_failed(lab, servers):
    job = submit(lab, f"{servers} -m uvicorn nowhere:app --host 127.0.0.1 --port 0")
    lab.wait_for(job, "FAILED")
    assert tasks_of(lab, job)[job]["outcome"] == "failed"


def test_dask_workers_outlive_a_tasks_exception_and_end_normally_when_the_cluster_closes(lab, servers):
    with manager(lab, servers, DASK) as dask:
        jobs = dask.stdout.readline().split()
        until(lambda: any("shard 7" in path.read_text() for path in lab.work.glob("slurm-*.out")))
        listed = lab.json("jobs", *jobs)
        assert [(job["tasks"][0]["role"], job["tasks"][0]["cause"]) for job in listed["jobs"]] == [("pilot", None)] * 2
        assert listed["needs_you"] == []
    for job in jobs:
        lab.wait_for(job, "CANCELLED", "COMPLETED")
        told = lab.svigil("watch", job)
        assert (told.returncode, "1 of 1 continued" in told.stdout) == (0, True), told.stdout
    assert lab.svigil("diagnose", *jobs).stdout.startswith("Ended normally")


def test_a_worker_that_cannot_start_is_told_and_never_rerun(lab, servers):
    job = submit(lab, f"{servers} -m distributed.cli.dask_worker --no-such-option || exit 77")
    lab.wait_for(job, "FAILED")
    report = json.loads(lab.svigil("watch", job, "--recover", "--json").stdout)
    assert (report["exit_code"], report["recovered"], lab.states(job)) == (4, [], {job: "FAILED"})
    assert "requeue" not in report["next_step"]
    assert f"{job} works for a manager" in lab.svigil("requeue", job, "--dry-run").stdout


async def test_a_look_inside_finds_a_server_that_says_nothing_and_passes_over_a_rendezvous(lab):
    lab.needs("full_overlap")
    python(lab, "viewer.py", LISTENER)
    port = lab.free_port()
    rendezvous = lab.free_port()
    server = submit(lab, f"python3 viewer.py {port}")
    rank = submit(lab, f"export MASTER_PORT={rendezvous}\npython3 viewer.py {rendezvous}", name="rank.sh")
    until(lambda: len([*lab.work.glob("*.up")]) == 2)
    assert port in [each for process in lab.json("inspect", server)["processes"] for each in process["ports"]]
    lab.json("inspect", rank)
    seen = await snapshot_when(lab, [server, rank], lambda now: now.readings[server].service)
    assert (seen.readings[server].role, seen.readings[server].service.port) == ("service", port)
    assert (seen.readings[rank].role, seen.readings[rank].service) == ("run", None)
