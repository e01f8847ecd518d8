"""Before a rerun, Slurm is asked whether the same work has been submitted since."""

import time

import pytest

from svigil.backend.actions.execution.execute import carry_out
from svigil.backend.actions.execution.preflight import ChangedError
from svigil.backend.actions.intents import Requeue
from tests.actions.scenes import await_runs, ended, flag, latest_job, planned, runs, said, script, svigil, unflag
from tests.tui.driver import monitor
from tests.waiting import until


def failed_job(lab, *words):
    lab.needs("submit_line")
    flag(lab, "bad")
    script(lab, trace="$1")
    ended(lab, job := lab.submit(*words))
    unflag(lab, "bad")
    return job


def assert_refused(lab, job, later):
    result = lab.svigil("requeue", job, "--yes")
    assert result.returncode == 1 and f"{later} was submitted after" in said(result), said(result)
    assert "--again" in result.stderr


@pytest.mark.parametrize(
    "words", [["job.sh", "a"], ["--hold", "--mem=200", "-J", "retry", "./job.sh", "a"], ["-t5", "{work}/job.sh", "a"]]
)
def test_a_rerun_by_hand_is_named_and_takes_again(lab, words):
    job = failed_job(lab, "job.sh", "a")
    later = lab.submit(*(word.format(work=lab.work) for word in words))

    assert_refused(lab, job, later)

    again = lab.svigil("requeue", job, "--again", "--yes")
    assert again.returncode == 0 and f"{later} was submitted after" in said(again)


def test_so_is_one_with_a_mended_script_after_slurm_has_forgotten_both(lab):
    job = failed_job(lab, "job.sh", "a")
    script(lab, trace="mended $1")
    ended(lab, later := lab.submit("job.sh", "a"))
    lab.forget(f"{job},{later}")

    assert_refused(lab, job, later)


@pytest.mark.parametrize("words", [["--array=0-2", "job.sh", "a"], ["--wrap=echo ran >> runs; test ! -e bad"]], ids=str)
def test_so_is_one_from_another_state_folder(lab, words):
    job = failed_job(lab, *words)
    other = svigil(lab, [f"XDG_STATE_HOME={lab.work}/other"], "requeue", job, "--new", "--yes")
    assert other.returncode == 0, said(other)

    assert_refused(lab, job, latest_job(lab))


def test_again_also_reruns_what_svigil_itself_has_rerun(lab):
    job = failed_job(lab, "job.sh")
    assert lab.svigil("requeue", job, "--new", "--yes").returncode == 0

    refused = lab.svigil("requeue", job, "--yes")
    assert refused.returncode == 1 and latest_job(lab) in refused.stderr and "--again" in refused.stderr
    assert lab.svigil("requeue", job, "--again", "--yes").returncode == 0
    await_runs(lab, 3)


def test_other_work_that_looks_much_the_same_is_no_rerun(lab):
    lab.needs("submit_line")
    flag(lab, "bad")
    words = ["--array=0-1", "--export=ALL,LR=1", script(lab, trace="$1"), "a"]
    earlier = lab.submit("--hold", *words)
    ended(lab, job := lab.submit(*words))
    lab.write("other/job.sh", "#!/bin/bash\necho other\n")
    lab.write("elsewhere/job.sh", (lab.work / "job.sh").read_text())
    lab.submit("--hold", *words[:-1], "b")
    lab.submit("--hold", *words, "b")
    lab.submit("--hold", "--array=2-3", *words[1:])
    lab.submit("--hold", *words[1:])
    lab.submit("--hold", words[0], "--export=ALL,LR=2", *words[2:])
    lab.submit("--hold", *words[:2], "other/job.sh", "a")
    lab.run("env", "-C", "elsewhere", "sbatch", "--hold", *words)
    lab.run("scancel", lab.submit("--hold", *words))
    lab.submit("--hold", "--wrap=true", "-J", "job.sh")

    result = lab.svigil("requeue", job, "--yes")

    assert result.returncode == 0 and f"{earlier} was" not in said(result), said(result)


def test_nor_is_the_same_script_with_other_variables_or_the_rerun_of_a_twin(lab):
    flag(lab, "bad")
    name = script(lab, trace="$LR")
    twins = [svigil(lab, ["LR=1"], "submit", name, "--", "--hold").stdout.strip() for _ in range(3)]
    # Slurm's times are whole seconds, and a job submitted in the second in which another ends may be its rerun.
    submitted = int(time.time())
    until(lambda: int(time.time()) > submitted)
    for twin in twins:
        lab.run("scontrol", "release", twin)
    for twin in twins:
        ended(lab, twin)
    svigil(lab, ["LR=2"], "submit", name, "--", "--hold")

    for twin, how in zip(twins, (["--new"], [], []), strict=True):
        result = lab.svigil("requeue", twin, *how, "--yes")
        assert result.returncode == 0, said(result)


def test_of_an_array_only_the_indices_that_were_submitted_again_are_in_doubt(lab):
    job = failed_job(lab, "--array=0-2", "job.sh")
    later = lab.submit("--hold", "--array=1,7", "job.sh")

    assert f"{job}_1 seems to have been rerun already: {later}" in said(lab.svigil("requeue", job, "--yes"))
    assert lab.svigil("requeue", f"{job}_[0,2]", "--yes").returncode == 0


async def test_a_rerun_by_hand_while_the_plan_is_shown_outdates_it(lab, cluster):
    job = failed_job(lab, "job.sh")
    context, plan = await planned(cluster, Requeue(), job)
    later = lab.submit("--hold", "job.sh")

    with pytest.raises(ChangedError):
        await carry_out(cluster, context, plan, "command")

    async with monitor(lab.cluster, job, size=(80, 24)) as user:
        await user.sees("attempt 1")
        await user.press("r")
        await user.sees(f"rerun already: {later}", "[i]")
    assert len(runs(lab)) == 1
