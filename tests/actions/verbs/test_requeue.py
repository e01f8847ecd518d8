import pytest

from svigil.backend.actions.execution.execute import carry_out
from svigil.backend.actions.execution.preflight import ChangedError
from svigil.backend.actions.intents import Cancel, Requeue
from svigil.backend.errors import InputError
from svigil.backend.history.attempts import history
from svigil.backend.history.lineage import read_origins
from svigil.backend.model.ids import JobRef
from svigil.backend.model.lineage import Lineage
from svigil.backend.slurm.control import Change
from svigil.tui.view.lineage import relatives
from tests.actions.scenes import await_runs, done, ended, field, flag, new_job, planned, runs, script, unflag
from tests.waiting import until


async def test_an_arrays_id_reruns_only_the_failed_task_though_its_raw_id_is_the_arrays(lab, cluster):
    flag(lab, "bad-3", "slow-1")
    job = lab.submit("--array=0-3", script(lab))
    after = lab.submit(f"--dependency=afterok:{job}_3", "--wrap=true")
    await_runs(lab, 4)
    lab.run("scancel", f"{job}_1")
    ended(lab, job)
    until(lambda: field(lab, after, "Reason") == "DependencyNeverSatisfied")
    assert lab.run("squeue", "-h", "-t", "F", "-j", job, "-o", "%A") == job
    unflag(lab, "bad-3")

    result = lab.svigil(*lab.remote, "requeue", job, "--yes")

    assert result.returncode == 0, result.stdout + result.stderr
    lab.wait_for(after, "COMPLETED")
    assert runs(lab) == ["0 ran", "1 ran", "2 ran", "3 ran", "3 ran"]
    [(found, [task])] = await cluster.find([JobRef.parse(f"{job}_3")])
    attempts = await history(cluster, found, task)
    assert [(a.state, (lab.work / then.stdout).read_text()) for a, then, _ in attempts] == [
        ("FAILED", "attempt 1 of 3\n"),
        ("COMPLETED", "attempt 2 of 3\n"),
    ]


async def test_a_running_job_restarts_with_the_changes_and_keeps_its_exclusions(lab, cluster):
    flag(lab, "slow")
    trace = "$SLURM_MEM_PER_NODE $SLURMD_NODENAME $SLURM_JOB_PARTITION [$1]"
    job = lab.submit("--exclude=node3", "--mem=100", script(lab, trace=trace), "a b")
    await_runs(lab, 1)
    change = Change(memory=2 << 30, time_limit=1800, partition="short", excluded=("node1",))

    await done(cluster, Requeue(change=change), job)

    assert await_runs(lab, 2)[1] == "- 2048 node4 short [a b]"
    assert field(lab, job, "TimeLimit") == "30:00"
    [kept] = lab.work.glob("logs/*.attempt1")
    assert "attempt 1" in kept.read_text() and "DUE TO JOB REQUEUE" in kept.read_text()


@pytest.mark.parametrize("asked", ["--mem-per-gpu=100", "--mem-per-cpu=100"])
async def test_srun_still_works_after_a_change_of_memory(lab, cluster, asked):
    lab.needs("submit_line")
    job = lab.submit("--gpus=1", asked, script(lab, trace="$(srun echo step)"))
    ended(lab, job)

    await done(cluster, Requeue(change=Change(memory=1 << 30)), job)

    assert await_runs(lab, 2) == ["- step"] * 2


async def test_a_change_that_slurm_would_refuse_stops_nothing(lab, cluster):
    flag(lab, "slow")
    job = lab.submit(script(lab))
    await_runs(lab, 1)

    for change, words in [
        (Change(time_limit=25 * 3600), "more than partition workq allows: 24h"),
        (Change(partition="nowhere"), "no partition nowhere"),
        (Change(memory=1 << 40), "no node in workq has 1T"),
        (Change(excluded=("nodeX",)), "Invalid node name"),
        (Change(excluded=("node3", "node4"), partition="short"), "configuration is not available"),
    ]:
        with pytest.raises(InputError, match=words):
            await done(cluster, Requeue(change=change), job)

    assert (field(lab, job, "State"), field(lab, job, "RestartCnt")) == ("RUNNING", "0")


async def test_a_job_that_finishes_while_the_plan_is_shown_is_not_rerun(lab, cluster):
    flag(lab, "slow")
    job = lab.submit(script(lab))
    await_runs(lab, 1)
    context, plan = await planned(cluster, Requeue(), job)
    unflag(lab, "slow")
    lab.wait_for(job, "COMPLETED")

    with pytest.raises(ChangedError):
        await carry_out(cluster, context, plan, "command")

    assert field(lab, job, "RestartCnt") == "0"


async def test_a_job_that_waits_for_the_whole_array_starts_once_every_failure_is_made_good(lab, cluster):
    flag(lab, "bad-0", "bad-1")
    job = lab.submit("--array=0-2", script(lab))
    after = lab.submit(f"--dependency=afterok:{job}", "--wrap=true")
    ended(lab, job)
    unflag(lab, "bad-0", "bad-1")

    await done(cluster, Requeue(), f"{job}_0")
    lab.wait_for(f"{job}_0", "COMPLETED")
    assert field(lab, after, "State") == "PENDING"
    await done(cluster, Requeue(), job)

    lab.wait_for(after, "COMPLETED")


async def test_forgotten_tasks_are_submitted_again_as_they_were(lab, cluster):
    lab.needs("submit_line")
    flag(lab, "bad-2", "bad-4")
    trace = "$SLURM_ARRAY_TASK_COUNT $SLURM_ARRAY_TASK_MIN $SLURM_ARRAY_TASK_MAX $SLURM_CPUS_PER_TASK $X [$1] [$2]"
    name = script(lab, "--mem-per-cpu=50", trace=trace)
    job = lab.submit("--array=1-5%4", "-c2", "-J", "my sweep", "--export=ALL,X=7", name, "alpha", "42")
    unsure = lab.submit(script(lab, trace='$# $(printf "[%s]" "$@")', name="unsure.sh"), "a b", "", "x;y")
    after = lab.submit(f"--dependency=afterok:{job}", "--wrap=true")
    ended(lab, job)
    ended(lab, unsure)
    lab.forget(f"{job},{unsure}")
    (lab.work / name).unlink()
    unflag(lab, "bad-2", "bad-4", "runs")

    entry = await done(cluster, Requeue(change=Change(memory=400 << 20)), job)

    new = new_job(entry)
    lab.wait_for(after, "COMPLETED")
    assert runs(lab) == ["2 5 1 5 2 7 [alpha] [42]", "4 5 1 5 2 7 [alpha] [42]"]
    assert "--array=2,4%4" in entry.commands[0] and "--mem-per-cpu=200M" in entry.commands[0]
    assert (lab.work / f"logs/my sweep-{new}_2.out").exists()
    jobs = [found for found, _ in await cluster.find([JobRef(job), JobRef(new)])]
    lineage = Lineage.of(await read_origins(cluster.store), jobs)
    assert [relatives(lineage, each) for each in (job, new)] == [f"rerun as {new}", f"rerun of {job}_[2,4]"]
    with pytest.raises(InputError, match=f"has been rerun as {new}"):
        await planned(cluster, Requeue(), job)

    guess = lab.svigil("requeue", unsure, "--yes")
    assert guess.returncode == 1 and "does not guess" in guess.stderr and "--args" in guess.stdout
    assert lab.svigil("requeue", unsure, "--yes", "--args", "'a b' '' 'x;y'").returncode == 0
    assert await_runs(lab, 3)[0] == "- 3 [a b][][x;y]"


async def test_an_edited_script_replaces_the_failed_task_and_the_siblings_that_wait(lab, cluster):
    lab.needs("submit_line")
    flag(lab, "bad-0", "slow-1")
    job = lab.submit("--array=0-3%1", script(lab, trace="old"))
    after = lab.submit(f"--dependency=afterok:{job}", "--wrap=true")
    await_runs(lab, 2)
    unflag(lab, "bad-0")
    script(lab, trace="new")

    _, plan = await planned(cluster, Requeue(), job)
    [difference] = plan.documents.values()
    assert '-echo "$i old" >> runs\n+echo "$i new" >> runs' in difference
    await done(cluster, Requeue(edited=True, siblings=True), job)

    await_runs(lab, 5)
    assert field(lab, after, "State") == "PENDING"
    unflag(lab, "slow-1")
    lab.wait_for(after, "COMPLETED")
    assert runs(lab) == ["0 new", "0 old", "1 old", "2 new", "3 new"]


async def test_a_python_script_that_slurm_may_not_requeue_keeps_its_fixed_log_and_its_arrays_shape(lab, cluster):
    lab.needs("submit_line")
    code = "import os, sys\nprint(os.environ['SLURM_ARRAY_TASK_COUNT'], sys.argv[1:], os.path.exists('bad'))\n"
    lab.write("job.py", f"#!/usr/bin/env python3\n#SBATCH --no-requeue -o logs/%a.out\n{code}")
    flag(lab, "bad")
    job = lab.submit("--array=0-2", "job.py", "--lr", "0.1")
    ended(lab, job)
    unflag(lab, "bad")

    lab.wait_for(new_job(await done(cluster, Requeue(), f"{job}_1")), "COMPLETED")

    assert (lab.work / "logs/1.out").read_text() == "3 ['--lr', '0.1'] False\n"
    assert (lab.work / f"logs/1.out.{job}.attempt1").read_text() == "3 ['--lr', '0.1'] True\n"


async def test_a_failed_step_becomes_a_job_of_its_own_after_review(lab, cluster):
    lab.needs("submit_line")
    lab.write("work.sh", '#!/bin/bash\necho "$SLURM_JOB_ID $MODE $1" >> runs\n[ ! -e bad ]\n')
    lab.write("packed.sh", "#!/bin/bash\nexport MODE=fast\nsrun -n1 -J c -o logs/c.out ./work.sh c\nsleep 600\n")
    flag(lab, "bad")
    job = lab.submit("packed.sh")
    until(lambda: lab.accounted(job).get(f"{job}.0") == "FAILED")
    unflag(lab, "bad")

    unreviewed = lab.svigil("requeue", f"{job}.0", "--yes")
    assert unreviewed.returncode == 1 and "review its script" in unreviewed.stdout
    _, plan = await planned(cluster, Requeue(), f"{job}.0")
    new = new_job(await done(cluster, Requeue(scripts=plan.drafts), f"{job}.0"))

    assert set(await_runs(lab, 2)) == {f"{job} fast c", f"{new} fast c"}
    assert (field(lab, job, "State"), field(lab, job, "RestartCnt")) == ("RUNNING", "0")


async def test_a_het_job_is_requeued_as_a_whole_and_cancelled_by_component(lab, cluster):
    flag(lab, "slow")
    job = lab.submit("-t5", ":", "-t5", script(lab))
    await_runs(lab, 1)

    await done(cluster, Requeue(change=Change(time_limit=1200)), f"{job}+1")

    # Only backfill starts a het job, and it sleeps for as long as nothing changes on the cluster.
    until(lambda: lab.run("scontrol", "update", f"JobId={job}", "Comment=x") or len(runs(lab)) == 2, every=1)
    assert field(lab, job, "TimeLimit").split() == ["20:00", "20:00"]
    await done(cluster, Cancel(), f"{job}+1")
    assert lab.states(job)[f"{job}+0"] == "RUNNING"
