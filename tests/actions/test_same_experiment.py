"""A rerun is the same experiment, or `--yes` refuses it."""

import json

import pytest

from tests.actions.scenes import await_runs, ended, flag, latest_job, runs, said, script, stored_text, svigil, unflag
from tests.tui.driver import monitor

WORDS = '$(printf "[%s]" "$@")'


def test_lost_quotes_and_a_lost_variable_are_both_named_and_both_can_be_given(lab):
    lab.needs("submit_line")
    name = script(lab, trace=f"${{LR:-0.001}} {WORDS}")
    job = lab.run("env", "LR=0.3", "sbatch", "--parsable", name, "--opts", "--a --b", "--override", "lr=1 bs=2")
    ended(lab, job)
    arguments = ["--args", "--opts '--a --b' --override 'lr=1 bs=2'"]

    refused = svigil(lab, ["LR=0.5"], "requeue", job, "--new", "--yes", "--json")
    document = json.loads(refused.stdout)
    assert refused.returncode == 1 and "--env, --args" in document["error"]["hint"]
    assert len(document["plan"]["doubts"]) == 2 and "reads LR" in document["plan"]["doubts"][0]
    assert "with --env," in lab.svigil("requeue", job, "--new", "--yes", *arguments).stderr
    assert lab.svigil("requeue", job, "--new", "--yes", *arguments, "--env", "LR=0.3").returncode == 0

    assert await_runs(lab, 2) == ["- 0.3 [--opts][--a --b][--override][lr=1 bs=2]"] * 2


@pytest.mark.parametrize(
    ("shell", "config", "is_rerun"),
    [([], "BS=8", True), (["DATA=/data"], "BS=8", True), (["DATA=/other"], "BS=8", False), ([], "BS=${BS:-8}", False)],
)
def test_what_a_login_shell_a_sourced_file_or_export_sets_is_not_lost(lab, shell, config, is_rerun):
    lab.needs("submit_line")
    lab.write("home/.profile", "export DATA=/data\n")
    lab.write("config.sh", f"{config}\n")
    lab.write(
        "job.sh", '#!/bin/bash\nsource config.sh\nexport PYTHONPATH=src:$PYTHONPATH\necho "$DATA $BS $N" >> runs\n'
    )
    ended(lab, job := lab.run("env", "DATA=/data", "sbatch", "--parsable", "--export=ALL,N=3", "job.sh"))

    result = svigil(lab, [f"HOME={lab.work}/home", *shell], "requeue", job, "--new", "--yes")

    assert (result.returncode == 0) is is_rerun, said(result)
    assert await_runs(lab, 1 + is_rerun) == ["/data 8 3"] * (1 + is_rerun)


def test_settings_that_are_named_like_secrets_are_kept(lab):
    name = script(lab, trace=f"$TOKEN_BUDGET $METRIC_KEY $LR [$TAG] {WORDS}")
    shell = ["TOKEN_BUDGET=50000", "METRIC_KEY=val_acc"]
    submitted = svigil(lab, shell, "submit", name, "--eos_token", "</s>", "a b", "--", "--export=ALL,LR=0.1,TAG=a b")
    ended(lab, job := submitted.stdout.strip())

    result = svigil(lab, ["TOKEN_BUDGET=9", "METRIC_KEY=loss"], "requeue", job, "--new", "--yes")

    assert result.returncode == 0, said(result)
    assert await_runs(lab, 2) == ["- 50000 val_acc 0.1 [a b] [--eos_token][</s>][a b]"] * 2


def test_secrets_on_the_command_line_come_back_from_slurm_and_show_nowhere(lab):
    lab.needs("submit_line")
    name = script(lab, trace=f"$HF_TOKEN {WORDS}")
    submitted = lab.svigil("submit", name, "a b", "--password", "hunter22", "--", "--export=ALL,HF_TOKEN=s3cret99")
    ended(lab, job := submitted.stdout.strip())

    result = lab.svigil("requeue", job, "--new", "--yes", "--json")

    assert result.returncode == 0 and "--password" in result.stdout, said(result)
    assert await_runs(lab, 2) == ["- s3cret99 [a b][--password][hunter22]"] * 2
    assert not [secret for secret in ("hunter22", "s3cret99") if secret in said(result) + stored_text(lab)]


def test_quotes_can_be_put_right_without_typing_the_secret_that_the_plan_withholds(lab):
    lab.needs("submit_line")
    ended(lab, job := lab.submit(script(lab, trace=WORDS), "--note", "a b", "--password", "hunter22"))

    result = lab.svigil("requeue", job, "--new", "--yes", "--args", "--note 'a b' --password '<withheld>'")

    assert result.returncode == 0, said(result)
    assert await_runs(lab, 2) == ["- [--note][a b][--password][hunter22]"] * 2


def test_a_secret_that_a_release_stored_as_a_variable_is_passed_on_and_not_stored_again(lab):
    ended(lab, job := svigil(lab, ["LR=1"], "submit", script(lab, trace="$SSHPASS")).stdout.strip())
    [path] = lab.state.glob(f"svigil/*/environments/{job}.json")
    record = json.loads(path.read_text())
    record["data"]["value"]["variables"]["SSHPASS"] = "hunter22"
    del record["data"]["value"]["digests"]
    path.write_text(json.dumps(record))

    assert lab.svigil("requeue", job, "--new", "--yes").returncode == 0

    assert await_runs(lab, 2)[1] == "- hunter22"
    path.unlink()
    assert "hunter22" not in stored_text(lab)


async def test_a_monitor_saves_what_a_rerun_needs_and_takes_no_step_for_it(lab):
    """The lab's nodes are its login host, so their processes can be read from outside."""
    lab.needs("submit_line")
    flag(lab, "slow")
    name = script(lab, trace=f"$LR $N {WORDS}")
    job = lab.run("env", "LR=0.3", "sbatch", "--parsable", "--export=ALL,N=1", name, "--opts", "--a --b")
    await_runs(lab, 1)
    async with monitor(lab.cluster, job) as user:
        await user.until(lambda: list(lab.state.glob(f"svigil/*/arguments/{job}.json")))
    unflag(lab, "slow")
    ended(lab, job)

    result = lab.svigil("requeue", job, "--set", "N=2", "--yes")

    assert result.returncode == 0, said(result)
    assert await_runs(lab, 2) == ["- 0.3 1 [--opts][--a --b]", "- 0.3 2 [--opts][--a --b]"]
    assert f"{job}.0" not in lab.accounted(job)


async def test_a_waiting_jobs_script_is_saved_before_its_file_is_edited(lab):
    with lab.setting("AccountingStoreFlags", "job_comment"):
        job = lab.submit("--hold", script(lab, trace="as submitted"))
        async with monitor(lab.cluster, job) as user:
            await user.until(lambda: list(lab.state.glob(f"svigil/*/scripts/{job}.json")))

    assert "as submitted" in stored_text(lab)


async def test_the_dialog_takes_the_value_of_a_lost_variable(lab):
    lab.needs("submit_line")
    flag(lab, "bad")
    ended(lab, job := lab.run("env", "LR=0.3", "sbatch", "--parsable", "--no-requeue", script(lab, trace="$LR")))
    async with monitor(lab.cluster, job, size=(80, 24)) as user:
        await user.sees("attempt 1")
        await user.press("r")
        await user.sees("reads LR")
        await user.press("v", *"LR=0.3", "enter")
        await user.sees("It gets the variables LR")
        await user.until(lambda: not user.app.screen._planning)
        await user.press("y")
        await user.sees("submitted")
    ended(lab, latest_job(lab))
    assert runs(lab) == ["- 0.3"] * 2
