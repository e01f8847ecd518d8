"""A rerun is the same job: its environment, its arguments, its components, and what waited for it."""

import json

import pytest

from svigil.backend.actions.intents import Extend, Requeue
from svigil.backend.config import Config
from svigil.backend.errors import InputError
from svigil.backend.slurm.control import Change
from tests.actions.scenes import (
    await_runs,
    done,
    ended,
    flag,
    latest_job,
    new_job,
    planned,
    runs,
    said,
    script,
    stored_text,
    svigil,
    time_out,
    unflag,
)
from tests.waiting import until

TOKEN = "hf_aB3dE5fG7hJ9kL1mN3pQ5rS7tU9vW1xY3z"
SEEN = "[$MODE] [$HF_TOKEN] [$STRAY] [$(greet 2>/dev/null)] [${LINES_OF/$NEWLINE/|}]"
SHELL = [
    "MODE=训练 a=b",
    f"HF_TOKEN={TOKEN}",
    "BASH_FUNC_greet%%=() {  x=1;\necho hi\n}",
    "LINES_OF=a\n b",
    "NEWLINE=\n",
]


def assert_same_but_for_the_secret(lab, job, source, *shell):
    result = svigil(lab, ["HF_TOKEN=todays-token", "STRAY=1", *shell], "requeue", job, "--new", "--yes")

    assert result.returncode == 0 and source in said(result), said(result)
    assert f"This shell has another HF_TOKEN than {job} had" in said(result)
    assert await_runs(lab, 2) == [f"- [训练 a=b] [{token}] [] [hi] [a| b]" for token in (TOKEN, "todays-token")]
    assert TOKEN not in stored_text(lab) and "todays-token" not in stored_text(lab)


def test_a_job_that_svigil_submitted_runs_again_in_its_own_environment(lab):
    job = svigil(lab, SHELL, "submit", script(lab, trace=SEEN)).stdout.strip()
    ended(lab, job)

    lacking = lab.svigil("requeue", job, "--new", "--yes")
    assert lacking.returncode == 1 and "It will lack HF_TOKEN" in said(lacking)
    assert "another HF_TOKEN" not in said(svigil(lab, [f"HF_TOKEN={TOKEN}"], "requeue", job, "--new", "--dry-run"))
    assert_same_but_for_the_secret(lab, job, "as svigil recorded it")


def test_an_ended_job_gets_the_environment_that_accounting_has(lab):
    lab.needs("stored_environments")
    with lab.setting("AccountingStoreFlags", "job_script,job_env"):
        job = lab.run("env", *SHELL, "sbatch", "--parsable", script(lab, trace=SEEN))
        ended(lab, job)

        if "??" in lab.run("sacct", "--env-vars", "-j", job):  # which depends on the database's encoding
            assert "put ? for characters in MODE" in said(lab.svigil("requeue", job, "--new", "--dry-run"))
        assert_same_but_for_the_secret(lab, job, "as accounting recorded it", SHELL[0])


def test_a_running_job_gets_the_environment_of_its_processes(lab):
    lab.needs("full_overlap")
    flag(lab, "slow")
    job = lab.run("env", *SHELL, "sbatch", "--parsable", "-N2", script(lab, trace=SEEN))
    await_runs(lab, 1)

    assert_same_but_for_the_secret(lab, job, "read just now from its processes")


async def test_processes_are_read_only_for_a_new_job_and_never_against_the_config(lab, cluster):
    flag(lab, "slow")
    job = lab.submit(script(lab))
    await_runs(lab, 1)
    forbidden = lab.cluster(Config(look_inside="never"))
    try:
        _, follow_on = await planned(forbidden, Extend(by=60, how="follow-on"), job)
    finally:
        await forbidden.close()
    _, in_place = await planned(cluster, Requeue(), job)

    assert follow_on.warnings[0].startswith(f"The environment of {job} is not known")
    assert any("keeps the environment" in note for note in in_place.notes)
    unflag(lab, "slow")
    ended(lab, job)
    assert f"{job}.0" not in lab.accounted(job)


def test_an_unknown_environment_is_announced_then_blamed_and_then_given(lab):
    lab.needs("submit_line")
    lab.run("/usr/bin/python3", "-m", "venv", "--without-pip", "venv")
    [packages] = lab.work.glob("venv/lib/*/site-packages")
    lab.write(packages / "torch.py", "import os\ndef train():\n    assert not os.path.exists('bad')\n")
    lab.write("job.sh", "#!/bin/bash\n#SBATCH -t 5\npython3 -c 'import torch; torch.train()' && echo trained >> runs\n")
    active = [f"PATH={lab.work}/venv/bin:{lab.run('printenv', 'PATH')}"]
    flag(lab, "bad")
    job = lab.run("env", *active, "sbatch", "--parsable", "job.sh")
    ended(lab, job)
    unflag(lab, "bad")

    guessed = lab.svigil("requeue", job, "--new", "--yes")
    assert f"{job} ran the Python in {lab.work}/venv, which is not on this PATH" in said(guessed)
    second = latest_job(lab)
    ended(lab, second)
    assert f"svigil requeue {second} --env current" in said(lab.svigil("diagnose", second))

    again = lab.svigil("requeue", job, "--yes")
    assert again.returncode == 1 and f"has been rerun as {second}" in said(again)
    watched = said(lab.svigil("watch", job))
    assert second in watched and f"svigil requeue {job}" not in watched
    given = svigil(lab, active, "requeue", second, "--env", "current", "--yes")
    assert given.returncode == 0 and "not known" not in said(given)
    assert await_runs(lab, 1) == ["trained"]


def test_a_file_is_the_whole_environment_or_is_laid_over_the_jobs_own(lab):
    job = svigil(lab, ["MODE=first", "STRAY=kept"], "submit", script(lab, trace="[$MODE] [$STRAY] [$HF_TOKEN]"))
    ended(lab, job := job.stdout.strip())
    lab.write("some.env", f"# mine\r\nexport MODE='se cond'\r\nHF_TOKEN={TOKEN}\r\n")
    lab.run("sh", "-c", "MODE=third env -0 > all.env")

    for name in ("some.env", "all.env"):
        assert lab.svigil("requeue", job, "--env", name, "--yes").returncode == 0
        ended(lab, job := latest_job(lab))

    assert runs(lab) == ["- [first] [kept] []", f"- [se cond] [kept] [{TOKEN}]", "- [third] [] []"]
    assert TOKEN not in stored_text(lab)


def test_what_is_submitted_from_inside_an_allocation_does_not_inherit_it(lab):
    name = script(lab, "--mem=100", trace="$(srun echo step | xargs)")
    inside = ["salloc", "-Q", "-n2", "--mem-per-cpu=100", "env", f"SLURM_CLUSTERS=lab{lab.port}", lab.program]
    job = lab.run(*inside, "submit", name)
    ended(lab, job)
    lab.run(*inside, "requeue", job, "--env", "current", "--yes")

    assert await_runs(lab, 2) == ["- step"] * 2


def test_a_shell_that_sends_jobs_to_another_cluster_is_refused(lab):
    result = svigil(lab, ["SLURM_CLUSTERS=other"], "submit", script(lab))

    assert result.returncode == 1 and "SLURM_CLUSTERS sends jobs to other" in said(result)
    assert not lab.admin("squeue", "-h")


async def test_arguments_that_accounting_cannot_store_are_kept_or_doubted(lab, cluster):
    lab.needs("submit_line")
    flag(lab, "slow")
    name = script(lab, trace="[$1] [$2] 训练")
    running = lab.submit(name, "数据集", "é?")
    await_runs(lab, 1)
    await done(cluster, Requeue(new=True), running)
    assert await_runs(lab, 2) == ["- [数据集] [é?] 训练"] * 2

    unflag(lab, "slow", "runs")
    ended(lab, unseen := lab.submit(name, "数据集", "x"))
    lab.forget(unseen)
    _, plan = await planned(cluster, Requeue(), unseen)

    [launch] = plan.launches
    assert "训练" in launch.request.script
    assert launch.request.arguments == ("数据集", "x") or "put ? for characters" in plan.doubts[0].words


@pytest.mark.parametrize("on_command_line", [True, False])
async def test_a_het_job_is_submitted_again_whole(lab, cluster, on_command_line):
    lab.needs("submit_line")
    trace = "$SLURM_CPUS_PER_TASK_HET_GROUP_0 $SLURM_CPUS_PER_TASK_HET_GROUP_1 $1"
    flag(lab, "bad")
    if on_command_line:
        job = lab.submit("-c2", ":", "-c3", script(lab, trace=trace), "x")
    else:
        job = lab.submit(script(lab, "-c2", "hetjob", "-c3", trace=trace), "x")
    started(lab, 1)
    until(lambda: lab.accounted(job).get(f"{job}+0") == "FAILED")
    lab.forget(job)
    unflag(lab, "bad")

    entry = await done(cluster, Requeue(change=Change(time_limit=1200)), job)

    assert started(lab, 2) == ["- 2 3 x"] * 2
    assert entry.commands[-1].count("--time=20:00") == 2
    with pytest.raises(InputError, match=r"(rerun|runs again) as \d+"):
        await planned(cluster, Requeue(), job)


async def test_a_het_job_is_followed_on(lab, cluster):
    lab.needs("submit_line")
    flag(lab, "slow")
    job = lab.submit("-c2", ":", "-c3", script(lab, trace="$SLURM_HET_SIZE"))
    started(lab, 1)

    await done(cluster, Extend(by=300, how="follow-on"), job)
    with pytest.raises(InputError, match="already has the follow-on"):
        await planned(cluster, Extend(by=300, how="follow-on"), job)
    time_out(lab, job)

    assert started(lab, 2) == ["- 2"] * 2


def started(lab, count):
    """Only backfill starts a het job, and it sleeps for as long as nothing changes on the cluster."""

    def nudged():
        lab.admin("scontrol", "update", "PartitionName=workq", "State=UP")
        return len(runs(lab)) >= count

    until(nudged, timeout=120, every=1)
    return runs(lab)


@pytest.mark.parametrize("is_forgotten", [False, True])
async def test_what_slurm_cancelled_for_a_parents_failure_comes_back_with_it(lab, cluster, is_forgotten):
    if is_forgotten:
        lab.needs("submit_line")
    flag(lab, "bad", "slow")
    lab.write("next.sh", "#!/bin/bash\n#SBATCH --kill-on-invalid-dep=yes -t 5\necho $1 >> runs\n")
    parent = lab.submit(script(lab))
    other = lab.submit("--begin=now+1hour", "next.sh", "never")
    child = lab.submit(f"--dependency=afterok:{parent}", "next.sh", "child")
    grandchild = lab.submit(f"--dependency=afterok:{child}", "next.sh", "grandchild")
    by_hand = lab.submit(f"--dependency=afterok:{parent}", "next.sh", "cancelled by its user")
    needs_more = lab.submit(f"--dependency=afterok:{parent}:{other}", "next.sh", "needs-more")
    lab.run("scancel", by_hand)
    unflag(lab, "slow")
    for job in (child, grandchild, needs_more):
        ended(lab, job)
    lab.run("scancel", other)
    ended(lab, other)
    if is_forgotten:
        lab.forget(f"{parent},{child},{grandchild},{by_hand},{needs_more}")
    unflag(lab, "bad")

    await done(cluster, Requeue(), parent)

    await_runs(lab, 4)
    until(lambda: not lab.admin("squeue", "-h"))
    assert (lab.work / "runs").read_text().splitlines() == ["- ran", "- ran", "child", "grandchild"]


@pytest.mark.parametrize("text", ['{"format": 1, "da', json.dumps({"format": 99, "data": {}})])
async def test_a_record_that_cannot_be_read_is_kept_and_no_job_is_doubled(lab, cluster, text):
    job = svigil(lab, [], "submit", script(lab)).stdout.strip()
    ended(lab, job)
    new = new_job(await done(cluster, Requeue(new=True), job))
    ended(lab, new)
    later = svigil(lab, [], "submit", "job.sh").stdout.strip()
    ended(lab, later)
    [record] = lab.state.glob(f"svigil/*/origins/{new}.json")
    record.write_text(text)

    refused = lab.svigil("requeue", job, "--yes")

    assert refused.returncode == 1 and str(record) in refused.stderr and record.read_text() == text
    assert lab.svigil("requeue", later, "--dry-run").returncode == 0
    assert len(runs(lab)) == 3
