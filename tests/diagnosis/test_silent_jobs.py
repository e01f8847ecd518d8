"""Silent jobs on the real cluster."""

import json
import time
from contextlib import aclosing

from svigil.backend.config import Config
from svigil.backend.config.table import Duration
from svigil.backend.model.ids import JobRef
from svigil.backend.model.reading import UNREAD
from svigil.backend.model.scope import Scope
from svigil.backend.monitor.monitor import Monitor
from svigil.backend.slurm.resources.partitions import over_times
from tests.jobs import python, reading_when, snapshot_when, submit, tasks_of
from tests.tui.driver import monitor
from tests.waiting import eventually, until

SPIN = """
    import time
    for step in range(1, 100_000):
        print(f"step {step}/100000 loss 0.5")
        until = time.monotonic() + (0 if step < 400 else 1)
        while time.monotonic() < until:
            pass
"""
DEAD_RANK = """srun -n3 -K0 bash -c '[ $SLURM_PROCID = 2 ] && kill -9 $$; sleep 900'"""
FINISHED = "seq -f 'step %g/50' 50; sleep 900"


def needs(snapshot):
    return [(concern.kind, concern.action) for concern in snapshot.concerns]


async def test_a_busy_python_that_buffers_is_not_stalled(lab):
    python(lab, "loop.py", SPIN)
    for command in ("python3 loop.py", "python3 loop.py | tee copy.log"):
        job = submit(lab, command)
        snapshot = await snapshot_when(lab, job, lambda now: now.concerns, stall_after=6)
        reading = snapshot.readings[job]
        assert (reading.silence.reason, needs(snapshot)) == ("buffered", [("buffered", None)])
        assert reading.outlook != "stalled" and "PYTHONUNBUFFERED=1" in snapshot.concerns[0].note
        assert reading.progress.rate is None and reading.forecast is None
        lab.run("scancel", job)


async def test_a_command_takes_over_what_a_monitor_has_measured_of_a_silence(lab):
    job = submit(lab, "seq -f 'step %g/50' 9; sleep 900")
    async with monitor(lambda: lab.cluster(Config(stall_after=Duration(5))), job) as user:
        await user.sees("Silent for")
    lab.write("bin/sstat", f"#!/bin/sh\ntouch {lab.work}/asked\nexit 1\n")
    lab.configure(f'stall_after = "5s"\ndefault_cluster = "here"\n[clusters.here]\nsetup = "PATH={lab.work}/bin:$PATH"')
    assert lab.json("diagnose", job)["outlook"] == "stalled"
    assert not (lab.work / "asked").exists()


async def test_a_dead_rank_and_a_finished_loop_get_no_more_time_before_or_after_the_limit(lab):
    dead = submit(lab, DEAD_RANK, "-n3", "-t1")
    finished = submit(lab, FINISHED, "-t1", name="finished.sh")
    snapshot = await snapshot_when(
        lab,
        [dead, finished],
        lambda now: len(now.concerns) == 2 and all(concern.kind == "stalled" for concern in now.concerns),
        stall_after=5,
    )
    assert [snapshot.readings[job].silence.reason for job in (dead, finished)] == ["dead_rank", "finished"]
    assert needs(snapshot) == [("stalled", "requeue"), ("stalled", "cancel")]
    assert snapshot.readings[dead].diagnosis.cause != "host_oom"

    for job in (dead, finished):
        lab.wait_for(job, "TIMEOUT", timeout=150)
    until(lambda: "RUNNING" not in lab.accounted(dead).values())
    verdict = lab.json("diagnose", dead)
    assert (verdict["cause"], verdict["kind"], verdict["culprit"]["rank"]) == ("exception", "dead_rank", 2)
    assert lab.json("diagnose", finished)["kind"] == "hung_after_finishing"
    plan = lab.svigil("requeue", dead, finished, "--dry-run")
    assert plan.returncode == 0 and "TimeLimit" not in plan.stdout and "MinMemory" not in plan.stdout


HANGS = """
    import logging, sys, threading, time
    logging.basicConfig(level="INFO", format="%(asctime)s %(message)s")
    def load_batch():
        threading.Event().wait()
    for step in range(1, 5000):
        logging.info(f"step {step}/5000 loss 0.5")
        time.sleep(float(sys.argv[1]))
        if step == 123:
            load_batch()
"""


def test_a_hang_that_nobody_watched_keeps_its_limit_and_its_last_look_and_a_slow_run_gets_more(lab):
    lab.needs("full_overlap")
    python(lab, "train.py", HANGS)
    hung = submit(lab, "python3 train.py 0.01", "-t2", name="hung.sh")
    slow = submit(lab, "python3 train.py 3", "-t2", name="slow.sh")
    log = lab.work / f"slurm-{hung}.out"
    until(lambda: log.exists() and "step 123/" in log.read_text())
    live = lab.json("inspect", hung)
    for job in (hung, slow):
        lab.wait_for(job, "TIMEOUT", timeout=210)
    until(lambda: "RUNNING" not in lab.accounted(hung).values())

    verdict = lab.json("diagnose", hung)
    assert (verdict["cause"], verdict["kind"], verdict["remedy"]["change"]) == ("time_limit", "hung", None)
    assert verdict["hang"]["place"] == "step 123 of 5,000" and verdict["hang"]["is_exact"]
    needs_you = lab.json("jobs", hung, slow)["needs_you"]
    assert {each["kind"]: each["tasks"] for each in needs_you} == {"hung": [hung], "time_limit": [slow]}
    assert "TimeLimit" not in lab.svigil("requeue", hung, "--dry-run").stdout
    assert "TimeLimit" in lab.svigil("requeue", slow, "--dry-run").stdout
    assert "more --time" not in lab.svigil("report", hung).stdout
    assert "more --time" in lab.svigil("report", slow).stdout

    kept = lab.json("inspect", hung)
    assert kept["groups"] == live["groups"] and kept["kept_from"] and not live["kept_from"]
    assert "Last look" in lab.svigil("diagnose", hung).stdout
    assert "is not running" in lab.svigil("inspect", slow).stderr


async def test_a_step_that_waits_names_the_one_that_holds_the_resources(lab):
    job = submit(lab, "srun -J holder sleep 900 & sleep 2; srun echo work; wait", "-n1")
    reading = await reading_when(lab, job, lambda now: now.silence and "holder" in now.silence.evidence, stall_after=5)
    assert reading.silence.reason == "step_waiting" and "--overlap" in reading.silence.advice


async def test_a_fast_loop_that_stops_is_noticed_with_no_config_and_watch_tells_it_once(lab):
    job = submit(lab, 'for i in $(seq 20); do echo "step $i/500 loss 0.5"; sleep 0.2; done; sleep 900')
    reading = await reading_when(lab, job, lambda now: now.silence, timeout=150)
    assert (reading.silence.reason, reading.outlook) == ("stuck", "stalled")

    first = json.loads(lab.svigil("watch", job, "--json").stdout)
    assert (first["exit_code"], first["events"][0]["cause"]) == (3, "stalled")
    assert lab.svigil("watch", job, "--interval", "1", "--check-in", "1s").returncode == 6


def test_watch_tells_once_of_a_job_that_can_never_start(lab):
    failed = lab.submit("--wrap", "sleep 2; exit 1")
    job = lab.submit(f"--dependency=afterok:{failed}", "--wrap", "true")
    report = json.loads(lab.svigil("watch", job, "--interval", "1", "--json").stdout)
    assert (report["exit_code"], report["events"][0]["cause"]) == (3, "never_starts")
    assert lab.svigil("watch", job, "--interval", "1", "--check-in", "1s").returncode == 6


HEALTHY = [
    "while sleep 0.5; do echo step $((++i))/9000; done",
    "while sleep 0.5; do seq 1; done > own.log",
    "while sleep 0.5; do seq 1; done 2>&1 | tee own-tee.log > /dev/null",
    "exec &> own-all.log; while sleep 0.5; do seq 1; done",
    "echo step 1/9; echo step 2/9; python3 -u tick.py > results.csv",
    "echo step 1/9; echo step 2/9; python3 -u tick.py 2> /dev/null > later.log",
    "mkdir sub; cd sub; python3 -u ../tick.py &> in-$SLURM_JOB_ID.log",
    "python3 tick.py",
    "python3 tick.py > held.log",
    "python3 tick.py | tee held-tee.log",
    "srun python3 tick.py",
    "srun -u -n2 -o logs/%j.%t python3 tick.py",
    "srun -n2 bash -c 'python3 -u tick.py > logs/r$SLURM_PROCID.log'",
    "for i in 1 2; do srun --exact -u -n1 -o logs/packed$i python3 tick.py & done; wait",
    "for i in 1 2 3; do srun --exact -u -n1 python3 tick.py & done; wait",
    "srun -n2 false; srun -u python3 tick.py",
    "echo Serving on port 8888; sleep 900",
    "sleep 900",
    "seq -f 'step %g/50' 50; python3 -u tick.py > evaluation.log",
    "seq -f 'step %g/50' 20; while sleep 0.2; do head -c 3000000 /dev/zero; done | dd of=/dev/null",
]


def test_no_healthy_job_is_offered_a_requeue(lab):
    python(lab, "tick.py", "import time\nwhile True:\n    print('tick')\n    time.sleep(0.5)\n")
    lab.configure('stall_after = "8s"')
    options = ("-n2", "--mem-per-cpu=200")
    jobs = [submit(lab, body, *options, name=f"{number}.sh") for number, body in enumerate(HEALTHY)]
    until(lambda: tasks_of(lab, jobs[-1])[jobs[-1]]["started"])

    def silences():
        found = [job["tasks"][0]["silence"] for job in lab.json("jobs", *jobs)["jobs"]]
        return sum(map(bool, found)) >= 7 and found

    assert {silence["reason"] for silence in until(silences, timeout=120) if silence} <= {"buffered", "unknown"}


async def test_jobs_that_talk_cost_the_controller_only_the_queue(lab, cluster, monkeypatch):
    jobs = [submit(lab, body, name=f"{number}.sh") for number, body in enumerate(HEALTHY[:4])]
    await over_times(cluster.slurm)  # this and the site's settings are asked for once a day
    programs = set()
    run = cluster.link.run

    def recording(argv, *rest, **options):
        programs.add(argv[0])
        return run(argv, *rest, **options)

    async def have_run_for_long():
        snapshot = await monitor.poll(0)
        return min(snapshot.readings.get(job.id, UNREAD).moved_at or 0 for job in snapshot.jobs) > began + 35

    monkeypatch.setattr(cluster.link, "run", recording)
    began = time.time()
    async with aclosing(Monitor(cluster, Scope.only(map(JobRef, jobs)))) as monitor:
        await eventually(have_run_for_long, timeout=120, every=2)
    assert programs == {"squeue", "sacct"}
