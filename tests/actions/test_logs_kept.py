"""A rerun loses no log, and touches none that a live job writes."""

import pytest

from svigil.backend.actions.execution.execute import carry_out
from svigil.backend.actions.execution.preflight import ChangedError
from svigil.backend.actions.intents import Requeue
from tests.actions.scenes import await_runs, ended, flag, latest_job, planned, said, script, time_out, unflag
from tests.waiting import until

# It says which job it is, and then does as the usual script does.
PROGRAM = """#!/bin/bash
echo "job $SLURM_JOB_ID"
echo ran >> runs
while [ -e slow-$1 ]; do sleep 0.2; done
[ ! -e bad ]
"""


def submit(lab, line, *options, arguments=()):
    lab.write("program", PROGRAM)
    lab.write("job.sh", f"#!/bin/bash\n#SBATCH -t 10\n{line}\n")
    return lab.submit(*options, "job.sh", *arguments)


def rerun(lab, *words):
    result = lab.svigil("requeue", *words, "--yes")
    assert result.returncode == 0, said(result)
    return said(result)


@pytest.mark.parametrize(
    "line",
    [
        "./program > train.log",
        "set -o pipefail; ./program 2>&1 | tee train.log",
        "exec &> $SLURM_SUBMIT_DIR/train.log\n./program",
        "srun -o train.log ./program",
    ],
)
def test_a_new_job_keeps_a_log_that_the_script_redirects(lab, line):
    lab.needs("submit_line")
    flag(lab, "bad")
    ended(lab, job := submit(lab, line))
    unflag(lab, "bad")

    rerun(lab, job, "--new")

    ended(lab, new := latest_job(lab))
    assert (lab.work / "train.log").read_text() == f"job {new}\n"
    assert (lab.work / f"train.log.{job}.attempt1").read_text() == f"job {job}\n"


def test_an_edited_script_keeps_the_other_log_that_it_now_writes_to_and_copies_none_with_a_job_id(lab):
    lab.needs("submit_line")
    flag(lab, "bad")
    ended(lab, job := submit(lab, "./program > train-$SLURM_JOB_ID.log"))
    lab.write("best.log", "an earlier result\n")
    lab.write("job.sh", "#!/bin/bash\n./program > train-$SLURM_JOB_ID.log\n./program > best.log\n")

    rerun(lab, job, "--edited")

    await_runs(lab, 3)
    assert [(path.name, path.read_text()) for path in lab.work.glob("*.attempt*")] == [
        (f"best.log.{job}.attempt1", "an earlier result\n")
    ]


@pytest.mark.parametrize("options", [["-o", "fixed.out"], ["-o", "logs/%j.out", "-e", "%x.err"]], ids=["out", "err"])
def test_a_rerun_gets_a_log_of_its_own_while_another_job_writes_to_the_old_one(lab, options):
    lab.needs("submit_line")
    shared = lab.work / ("fixed.out" if "fixed.out" in options else "job.sh.err")
    line = "./program $1" if "fixed.out" in options else "./program $1 >&2"
    flag(lab, "bad", "slow-b")
    ended(lab, failed := submit(lab, line, *options, arguments=["a"]))
    running = lab.submit(*options, "job.sh", "b")
    await_runs(lab, 2)

    plan = rerun(lab, failed)

    ended(lab, new := latest_job(lab))
    assert f"since {running} writes to the same log" in plan and not list(lab.work.glob("*.attempt*"))
    assert shared.read_text() == f"job {running}\n"
    assert shared.with_stem(f"{shared.stem}-{new}").read_text() == f"job {new}\n"


def test_a_task_leaves_alone_the_log_that_it_shares_with_a_running_sibling(lab):
    lab.needs("submit_line")
    flag(lab, "bad", "slow-1")
    job = submit(lab, "./program $SLURM_ARRAY_TASK_ID", "--array=0-1", "-o", "all-%A.out")
    await_runs(lab, 2)
    ended(lab, f"{job}_0")
    before = (lab.work / f"all-{job}.out").read_text()

    rerun(lab, job)

    await_runs(lab, 3)
    assert (lab.work / f"all-{job}.out").read_text() == before and latest_job(lab) != job


@pytest.mark.parametrize(("line", "options"), [("./program $1 >> all.log", []), ("./program $1", ["-o", "all.log"])])
def test_a_log_that_is_only_appended_to_stands_in_nobodys_way(lab, line, options):
    lab.needs("submit_line")
    options = [*options, "--open-mode=append"]
    flag(lab, "bad", "slow-b")
    ended(lab, failed := submit(lab, line, *options, arguments=["a"]))
    running = lab.submit(*options, "job.sh", "b")
    await_runs(lab, 2)

    assert "under the same id" in rerun(lab, failed)

    await_runs(lab, 3)
    assert (lab.work / "all.log").read_text().split()[1::2] == [failed, running, failed]


def test_a_rerun_that_would_empty_a_running_jobs_file_waits_and_then_keeps_that_as_the_others(lab):
    lab.needs("submit_line")
    flag(lab, "bad", "slow-b")
    ended(lab, failed := submit(lab, "./program $1 > train.log", "-o", "fixed.out", arguments=["a"]))
    started = int(lab.run("date", "+%s"))
    until(lambda: int(lab.run("date", "+%s")) > started)
    running = lab.submit("-o", "fixed.out", "job.sh", "b")
    await_runs(lab, 2)

    for how in ([], ["--new"]):
        refused = lab.svigil("requeue", failed, *how, "--yes")
        assert refused.returncode == 1 and f"{running} is writing to {lab.work}/train.log" in said(refused)
    unflag(lab, "slow-b")
    ended(lab, running)
    rerun(lab, failed)

    await_runs(lab, 3)
    assert [path.read_text() for path in lab.work.glob("train.log.*")] == [f"job {running}\n"]
    assert (lab.work / f"fixed.out.{running}.attempt1").exists()


async def test_a_job_that_takes_up_the_log_while_the_plan_is_shown_outdates_the_plan(lab, cluster):
    flag(lab, "bad")
    ended(lab, failed := lab.submit("-o", "fixed.out", script(lab)))
    context, plan = await planned(cluster, Requeue(), failed)
    lab.submit("-o", "fixed.out", "--wrap=sleep 600")

    with pytest.raises(ChangedError):
        await carry_out(cluster, context, plan, "command")


def test_a_follow_on_keeps_the_log_as_it_is_when_the_first_job_has_ended(lab):
    lab.needs("submit_line")
    flag(lab, "slow-")
    job = submit(lab, "./program > train.log")
    await_runs(lab, 1)
    result = lab.svigil("extend", job, "--by", "5m", "--follow-on", "--yes")
    assert result.returncode == 0, said(result)
    lab.run("sh", "-c", "echo later >> train.log")

    time_out(lab, job)

    await_runs(lab, 2)
    assert (lab.work / f"train.log.{job}.attempt1").read_text().startswith(f"job {job}\nlater\n")


def test_a_requeued_job_is_not_blamed_for_its_first_attempt_in_a_log_that_its_script_appends_to(lab):
    lab.write("work.py", "import os\nassert os.getenv('SLURM_RESTART_COUNT')\n")
    job = lab.submit(
        lab.write(
            "job.sh", "#!/bin/bash\npython3 work.py >> run-$SLURM_JOB_ID.log 2>&1\ndate >> run-$SLURM_JOB_ID.log\n"
        )
    )
    lab.wait_for(job, "COMPLETED")
    assert lab.json("diagnose", job)["outcome"] == "failed"
    assert lab.svigil("requeue", job, "--yes").returncode == 0
    lab.wait_for(job, "COMPLETED")
    assert lab.json("diagnose", job)["outcome"] == "succeeded"
