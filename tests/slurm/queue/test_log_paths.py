"""Each job writes its own id, so the file at the path that svigil gives must hold that id."""

from pathlib import Path

from tests.waiting import until

SAY = 'echo "out $SLURM_JOB_ID"; echo "err $SLURM_JOB_ID" >&2'
PATTERNS = ["logs/%j.out", "logs/%A_%4a.out", "./logs/%x-%u-%8j-%%-%q", "logs/%N.%n.%t.%s.%J", r"logs/plain\%j", None]


def tasks_of(lab, *jobs):
    return [task for job in lab.json("jobs", "--fresh", *jobs)["jobs"] for task in job["tasks"]]


def raw_ids(lab, jobs):
    lines = lab.run("squeue", "-hr", "--states=all", "-j", ",".join(jobs), "-o", "%i|%A").splitlines()
    return dict(line.split("|") for line in lines)


def finished(lab, *jobs):
    for job in jobs:
        lab.wait_for(job, "COMPLETED")
        ids = lab.states(job).keys()
        until(lambda job=job, ids=ids: ids <= (now := lab.accounted(job)).keys() and {*now.values()} == {"COMPLETED"})


def test_every_pattern_leads_to_the_file_that_slurm_wrote_even_once_the_job_is_forgotten(lab):
    jobs = [
        lab.submit("-J", "my run", *array, *(["-o", pattern] if pattern else []), "--wrap", SAY)
        for pattern in PATTERNS
        for array in ([], ["--array=3,12"])
        if not (array and pattern and "\\" in pattern)
    ]
    lab.write("both.sh", f"#!/bin/bash\n#SBATCH --output=logs/o-%j\n#SBATCH -e logs/e-%j\n{SAY}\n")
    jobs.append(lab.submit("both.sh"))
    finished(lab, *jobs)
    raw = raw_ids(lab, jobs)

    def check():
        tasks = tasks_of(lab, *jobs)
        assert len(tasks) == len(raw)
        for task in tasks:
            assert f"out {raw[task['id']]}\n" in Path(task["log"]).read_text(), task
            assert f"err {raw[task['id']]}\n" in Path(task["stderr"]).read_text(), task

    check()
    lab.forget(jobs[-1])
    if lab.has("submit_line"):  # without it, only what svigil stored can tell
        lab.run("rm", "-r", lab.state)
    check()


def test_a_step_has_its_own_log_or_else_its_jobs(lab):
    lab.needs("submit_line")
    script = lab.write(
        "steps.sh", "#!/bin/bash\nsrun -J own -o logs/%x-%J-%2s.out echo own\nsrun -J shared echo shared\n"
    )
    job = lab.submit("-J", "parent", script)
    finished(lab, job)

    whole, own, shared = tasks_of(lab, job)

    assert (own["name"], Path(own["log"]).read_text()) == ("own", "own\n")
    assert shared["log"] == whole["log"] and Path(shared["log"]).read_text() == "shared\n"


def test_a_job_with_no_log_file_is_given_none(lab):
    discarded = lab.submit("-o", "/dev/null", "--wrap", "true")
    lab.run("srun", "-J", "interactive", "true")
    interactive = str(int(discarded) + 1)
    finished(lab, discarded)

    assert {task["log"] for task in tasks_of(lab, discarded, interactive)} == {None}
