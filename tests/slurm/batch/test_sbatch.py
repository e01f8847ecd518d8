import asyncio
import os
import signal

import pytest
from msgspec import structs

from svigil.backend.errors import SlurmError
from svigil.backend.probe.secrets import WITHHELD
from svigil.backend.slurm.batch import sbatch
from svigil.backend.slurm.batch.sbatch import Request
from svigil.backend.slurm.batch.submissions import ArrayShape, Submission
from tests.waiting import eventually


def request(lab, body="true", **fields):
    return Request(script=f"#!/bin/bash\n{body}\n", directory=str(lab.work), **fields)


def queued(lab):
    return lab.run("squeue", "--me", "-h", "-o", "%i").split()


async def test_a_job_gets_its_arguments_and_variables_and_none_of_svigils_own(lab, cluster):
    body = 'printf "[%s]" "$@" "$LR" "$SLURM_TIME_FORMAT" "$SLURM_JOB_NAME" > seen'
    asked = request(lab, body, name="train.sh", arguments=("a b", "", "x;y"), environment={"LR": "0.1"})
    lab.wait_for(await sbatch.submit(cluster.slurm, asked), "COMPLETED")
    assert (lab.work / "seen").read_text() == "[a b][][x;y][0.1][][train.sh]"


async def test_one_ticket_makes_one_job(lab, cluster):
    held = request(lab, options={"hold": ""})
    ids = await asyncio.gather(*(sbatch.submit(cluster.slurm, held, "ticket") for _ in range(3)))
    assert queued(lab) == list(set(ids))


@pytest.mark.parametrize("option", ["quiet", "clusters"])
async def test_the_id_is_found_whatever_sbatch_prints(lab, cluster, option):
    options = {"hold": "", option: f"lab{lab.port}" if option == "clusters" else ""}
    assert [await sbatch.submit(cluster.slurm, request(lab, options=options))] == queued(lab)


async def test_a_controller_that_answers_too_late_yields_one_job_and_its_id(lab, cluster):
    await cluster.slurm.site()
    controller = lab.pid("slurmctld")
    os.kill(controller, signal.SIGSTOP)
    try:
        submitting = asyncio.create_task(sbatch.submit(cluster.slurm, request(lab, options={"hold": ""})))
        [outcome] = await eventually(lambda: list(lab.state.glob("svigil/*/receipts/*/outcome.json")))
    finally:
        os.kill(controller, signal.SIGCONT)
    assert "Socket timed out" in outcome.read_text()
    assert [await submitting] == queued(lab)


async def test_a_refusal_is_given_in_slurms_words(lab, cluster):
    wrong = request(lab, options={"partition": "nowhere"})
    assert "nowhere" in (await sbatch.try_out(cluster.slurm, wrong)).refusal
    with pytest.raises(SlurmError, match="invalid partition specified: nowhere"):
        await sbatch.submit(cluster.slurm, wrong)


async def test_a_trial_tells_the_start_and_makes_no_job(lab, cluster):
    trial = await sbatch.try_out(cluster.slurm, request(lab))
    assert trial.partition == "workq" and abs(trial.start - cluster.link.now()) < 3600 and not queued(lab)


SECRETIVE = Request(
    script="#!/bin/sh\n#SBATCH -a 2-10:4%2\n",
    directory="/work",
    options={"export": "ALL,LR=0.1,KEY=s3cret"},
    arguments=(
        "--hf-token",
        "s3cret",
        "api_key=s3cret",
        "https://me:s3cret@host/x",
        "--tokenizer=gpt2",
        "max_tokens=5",
    ),
)


def test_no_secret_is_remembered_and_every_setting_is():
    record = Submission.of(SECRETIVE)
    assert "s3cret" not in repr(record) and record.options == {"export": f"ALL,LR=0.1,KEY={WITHHELD}"}
    assert record.arguments[-2:] == ("--tokenizer=gpt2", "max_tokens=5")
    assert record.array == ArrayShape(3, 2, 10, 4)


def test_what_was_withheld_comes_back_from_slurms_record():
    line = f"sbatch --parsable --export=ALL,LR=0.1,KEY=s3cret /receipt/job.sh {' '.join(SECRETIVE.arguments)}"
    assert Submission.of(SECRETIVE).request(line) == SECRETIVE


def test_a_record_that_has_lost_its_quoting_does_not_replace_the_arguments():
    spaced = structs.replace(SECRETIVE, arguments=("a b",))
    assert Submission.of(spaced).request("sbatch /receipt/job.sh a b").arguments == ("a b",)
