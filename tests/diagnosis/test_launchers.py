"""Real launchers on the real cluster."""

import json

from tests.jobs import log_names, python, reading_when, snapshot_when, submit, tasks_of
from tests.soak.faults import frozen
from tests.waiting import until

APP = """
    import logging
    import hydra

    class BadShard(Exception):
        pass

    @hydra.main(version_base=None)
    def main(config):
        for step in range(1, 101):
            logging.info(f"step {step}/100 loss 0.5")
            if step == 40 and config.x == 2:
                raise KeyError("no such layer")
            if step == 40 and config.x == 4:
                raise BadShard("shard 7")
        return "ValueError: only a result"

    if __name__ == "__main__":
        main()
"""


def test_a_hydra_run_that_raises_has_failed_though_slurm_calls_it_completed(lab, launchers):
    python(lab, "app.py", APP)
    lab.run(launchers, "app.py", "-m", "hydra/launcher=submitit_slurm", "+x=0,1,2,3,4,5", check=False)
    job = next(lab.work.glob("multirun/*/*/.submitit/*_0")).name.removesuffix("_0")
    lab.wait_for(job, "COMPLETED")
    until(lambda: list(lab.accounted(job).values()).count("COMPLETED") == 18)

    tasks = tasks_of(lab, job)
    assert list(tasks) == [f"{job}_{index}" for index in range(6)]
    assert [task["evidence"] for task in tasks.values()] == [
        None,
        None,
        "KeyError: no such layer",
        None,
        "BadShard: shard 7",
        None,
    ]
    assert log_names(lab, tasks[f"{job}_2"])[-1].endswith("/2/app.log")
    report = json.loads(lab.svigil("watch", job, "--json").stdout)
    assert (report["exit_code"], report["summary"]["succeeded"], report["summary"]["failed"]) == (4, 4, 2)
    assert f"{job}_[2,4]" in lab.svigil("requeue", job, "--failed", "--dry-run").stdout

    lab.forget(job)
    refusal = lab.svigil("requeue", job, "--failed", "--yes")
    assert refusal.returncode == 1 and "submitit finds the work" in refusal.stderr


def test_hydras_own_log_is_found_without_submitit(lab, launchers):
    python(lab, "app.py", APP)
    job = submit(lab, f"{launchers} app.py +x=0 > /dev/null")
    lab.wait_for(job, "COMPLETED")
    assert tasks_of(lab, job)[job]["progress"]["done"] == 100


def test_an_end_on_the_warning_signal_is_a_timeout_however_it_exits(lab, launchers):
    # Slurm sends SIGCONT just before its warning. submitit logs that, and logging swallows the warning's exception if
    # it comes meanwhile. The warning may also land in another thread, and Python then sees it only when a sleep ends.
    python(
        lab,
        "endless.py",
        """
        import signal, time
        def work():
            signal.signal(signal.SIGCONT, signal.SIG_DFL)
            while True:
                time.sleep(0.2)
    """,
    )
    python(lab, "slow.py", "import endless, hydra\nhydra.main(version_base=None)(lambda config: endless.work())()\n")
    python(
        lab,
        "plain.py",
        """
        import endless, submitit
        executor = submitit.AutoExecutor("out", cluster="slurm")
        executor.update_parameters(timeout_min=1, slurm_signal_delay_s=10)
        print(executor.submit(endless.work).job_id)
    """,
    )
    # Slurm may send a warning 30 s early. With a longer lead it could come before the program has started, and be lost.
    trapped = submit(lab, 'trap "exit 140" USR2; sleep 900 & wait', "-t1", "--signal=B:USR2@10")
    plain = lab.run(launchers, "plain.py")
    options = ("hydra/launcher=submitit_slurm", "hydra.launcher.timeout_min=1", "hydra.launcher.signal_delay_s=10")
    lab.run(launchers, "slow.py", "-m", *options, check=False)
    hydras = next(lab.work.glob("multirun/*/*/.submitit/*/*_log.out")).parent.name
    for job in (trapped, plain, hydras):
        lab.wait_for(job, "FAILED", "COMPLETED", timeout=90)
        assert lab.json("diagnose", job)["cause"] == "time_limit"
    assert lab.svigil("watch", hydras).returncode == 4


def test_a_program_that_srun_could_not_start_without_the_controller_has_failed(lab):
    lab.write("fit.py", "print(1)")
    wait = "echo preparing; until [ -e go ]; do sleep 0.1; done\n"
    hidden = submit(lab, wait + "srun python3 fit.py\necho done", name="hidden.sh")
    plain = submit(lab, wait + "srun python3 fit.py", name="plain.sh")
    retried = submit(lab, wait + "until srun python3 fit.py; do sleep 1; done\necho done", name="retried.sh")

    def logs_with(words):
        return sum(words in path.read_text() for path in lab.work.rglob("*.out"))

    until(lambda: logs_with("preparing") == 3)
    with frozen([lab.pid("slurmctld")]):
        lab.write("go", "")
        until(lambda: logs_with("srun: error") == 3, timeout=120)
    jobs = (hidden, plain, retried)
    until(lambda: all(lab.accounted(job).get(job) in ("COMPLETED", "FAILED") for job in jobs), timeout=180, every=1)
    tasks = [tasks_of(lab, job)[job] for job in jobs]
    assert [(task["outcome"], task["kind"]) for task in tasks] == [
        ("failed", "controller_fault"),
        ("failed", "controller_fault"),
        ("succeeded", None),
    ]


def test_a_killed_step_fails_the_job_that_waited_for_it_though_no_log_tells(lab):
    lab.write("fit.py", "import os, sys, time\nos.kill(os.getpid(), int(sys.argv[1]))\ntime.sleep(300)")
    start = "srun -n1 python3 fit.py {} &> /dev/null &\n"
    scripts = {
        "killed": start.format(9) + "wait",
        "terminated": start.format(15) + "wait",
        "cancelled": start.format(0) + "wait",
        "left": start.format(0) + "until [ -e over ]; do sleep 0.1; done",
    }
    jobs = {name: submit(lab, f"{body}\necho done", name=f"{name}.sh") for name, body in scripts.items()}
    until(lambda: all(lab.accounted(jobs[name]).get(f"{jobs[name]}.0") == "RUNNING" for name in ("cancelled", "left")))
    lab.run("scancel", f"{jobs['cancelled']}.0")
    lab.write("over", "")
    until(lambda: all(set(lab.accounted(job).values()) == {"COMPLETED", "CANCELLED"} for job in jobs.values()))
    outcomes = {name: tasks_of(lab, job)[job]["outcome"] for name, job in jobs.items()}
    assert outcomes == {"killed": "failed", "terminated": "failed", "cancelled": "succeeded", "left": "succeeded"}


def test_a_task_that_exits_0_far_short_of_its_siblings_ended_early(lab):
    body = """
        case $SLURM_ARRAY_TASK_ID in 1|2) last=12;; *) last=100;; esac
        seq -f 'step %g/100 loss 0.5' $last
        if [ $SLURM_ARRAY_TASK_ID = 2 ]; then echo "Early stopping: no improvement"; fi
        echo done
    """
    job = submit(lab, body, "--array=0-3")
    lab.wait_for(job, "COMPLETED")
    assert [task["kind"] for task in tasks_of(lab, job).values()] == [None, "ended_early", None, None]
    assert [(each["kind"], each["tasks"]) for each in lab.json("jobs", job)["needs_you"]] == [
        ("ended_early", [f"{job}_1"])
    ]


async def test_a_job_that_requeues_itself_is_one_run_in_several_legs(lab):
    lab.needs("submit_line")
    body = """
        step=$(cat place 2>/dev/null || echo 0)
        trap 'echo $step > place; scontrol requeue $SLURM_JOB_ID' USR1
        while sleep 0.5; do echo "$(date '+%F %T') step $((++step))/400"; done
    """
    job = submit(lab, body, "-t1", "--signal=B:USR1@5")
    reading = await reading_when(lab, job, lambda now: now.forecast and now.forecast.legs)
    assert reading.outlook == "on_track" and reading.forecast.legs >= 3
    refusal = lab.svigil("extend", job, "--follow-on", "--by", "1h", "--yes")
    assert refusal.returncode == 1 and "goes on by itself" in refusal.stderr

    lab.wait_for(job, "PENDING", timeout=90)
    until(lambda: lab.json("report", job)["jobs"][0]["attempts"])
    assert "requeued" not in [entry["name"] for entry in lab.json("report", "--since", "15s")["period"]["lost"]]


async def test_a_job_that_submits_itself_gets_no_second_successor(lab):
    body = """trap 'sbatch --hold job.sh; exit 138' USR1; sleep 900 & wait"""
    job = submit(lab, body, "-t1", "--signal=B:USR1@10")
    lab.wait_for(job, "FAILED", timeout=90)
    snapshot = await snapshot_when(lab, job, lambda now: now.readings[job].successor)
    successor = snapshot.readings[job].successor
    assert lab.states(successor) == {successor: "PENDING"} and not snapshot.concerns
    refusal = lab.svigil("requeue", job, "--yes")
    assert refusal.returncode == 1 and f"as {successor}" in refusal.stderr
