"""Real jobs on a real cluster, read as their user."""

from tests.waiting import until


def verdicts(lab, *jobs):
    tasks = [task for job in lab.json("jobs", "--fresh", *jobs)["jobs"] for task in job["tasks"]]
    return {task["name"] if "." in task["id"] else task["id"]: task["cause"] or task["outlook"] for task in tasks}


def test_one_snapshot_names_every_trouble_of_the_sweep(lab):
    lab.configure('stall_after = "10s"\n')
    packed, sweep, _ = lab.scene("sweep")
    logs = lab.run("bash", "-c", f"echo ~/scene-{lab.port}/logs")
    until(lambda: "20/400" in lab.run("cat", f"{logs}/sweep-{sweep}_5.out", check=False), timeout=120, every=1)
    until(lambda: lab.states(sweep).get(f"{sweep}_15") == "FAILED", timeout=120)
    troubles = {3: "gpu_oom", 9: "gpu_oom", 15: "gpu_oom", 5: "nan_loss", 7: "stalled"}
    troubles |= {11: "will_time_out", 12: "will_time_out"}
    expected = {f"{sweep}_{index}": troubles.get(index, "on_track") for index in range(2, 17)}
    jobs = [sweep]
    if lab.has("submit_line"):  # which tells where each step writes
        jobs.append(packed)
        expected |= {"run_a": "on_track", "run_b": "on_track", "run_c": "gpu_oom", "run_d": "on_track"}

    def troubled():
        return {name: verdict for name, verdict in verdicts(lab, *jobs).items() if verdict}

    until(lambda: troubled() == expected, timeout=60, every=3)  # accounting learns of the steps late
    answer = lab.json("diagnose", sweep)
    assert (answer["cause"], answer["progress"]["done"]) == ("gpu_oom", 3)
    assert f"GPU out of memory  {sweep}_[3,9,15]" in lab.svigil("diagnose", sweep).stdout


def test_jobs_that_leave_no_error_line_are_explained(lab):
    jobs = {
        lab.submit("--wrap", "kill -SEGV $$"): ("segfault", "SIGSEGV"),
        lab.submit("--wrap", "exit 3"): ("exception", "exit code 3"),
        lab.submit("--wrap", "no-such-program"): ("missing_module", "no-such-program"),
    }
    for job, (cause, evidence) in jobs.items():
        lab.wait_for(job, "FAILED")
        answer = lab.json("diagnose", job)
        assert answer["cause"] == cause
        assert evidence in answer["evidence"]


def test_a_job_that_cannot_open_its_log_is_explained(lab):
    lab.needs("launch_errors")
    folder = f"{lab.dir}/absent"  # not the user's own, where a newer Slurm would make it
    job = lab.submit("-o", f"{folder}/%j.out", "--wrap", "true")
    lab.wait_for(job, "FAILED")
    answer = lab.json("diagnose", job)
    assert answer["cause"] == "missing_file"
    assert folder in answer["evidence"]


def test_a_cancelled_job_gets_the_verdict_that_its_log_gets(lab):
    job = lab.submit("-o", "job.out", "--wrap", "echo step 5/10 loss 0.5; sleep 600")
    until(lambda: lab.run("cat", "job.out", check=False))
    lab.run("scancel", job)
    lab.wait_for(job, "CANCELLED")
    of_job, of_file = lab.json("diagnose", job), lab.json("diagnose", "job.out")
    assert of_file["cause"] == "cancelled"
    del of_file["forecast"], of_file["outcome"]  # which need Slurm's record
    assert of_file == {key: of_job[key] for key in of_file}


def test_a_job_that_does_not_exist_is_an_error(lab):
    result = lab.svigil("diagnose", "999999")
    assert (result.returncode, result.stdout) == (1, "")
    assert "no job 999999" in result.stderr
