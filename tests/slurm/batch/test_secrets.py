import pytest

from svigil.backend.slurm.batch.sbatch import Request
from svigil.backend.slurm.batch.secrets import WITHHELD, holds_secret, script_without_secrets
from svigil.backend.slurm.batch.submissions import Submission

KEY = "9f2Ab41c07d35e68a1b0c9d8e7f6a5b4"


@pytest.mark.parametrize(
    "line",
    [
        "export WANDB_API_KEY={}",
        'AWS_SECRET_ACCESS_KEY="{}" aws s3 ls',
        "#SBATCH --export=ALL,HF_TOKEN={},LR=0.1",
        "wandb login --relogin {}",
        "huggingface-cli login --token {}; python train.py",
        "git clone https://me:{}@host/repo",
        "curl -H 'Authorization: Bearer {}' host",
    ],
)
def test_a_key_in_a_script_is_withheld_and_the_rest_stays(line):
    assert script_without_secrets(line.format(KEY)) == line.format(WITHHELD)


@pytest.mark.parametrize(
    "line",
    [
        "export HF_TOKEN=$(cat ~/.token)",
        'export WANDB_API_KEY="$MY_KEY"',
        "git clone https://me:$TOKEN@host/repo",
        "train --credentials keys/gcp.json --tokenizer=sentencepiece --max_tokens 4096000 --eos_token=endoftext",
        "train --use_auth_token --output_dir hf_llama_finetune_run_2024 --secret=false",
        "# the token counts are logged",
    ],
)
def test_a_script_that_only_names_a_secret_holds_none(line):
    assert not holds_secret(line)


def test_a_withheld_script_is_run_again_only_from_a_true_copy():
    script = f"#!/bin/sh\nexport HF_TOKEN={KEY}\n"
    record = Submission.of(Request(script=script, directory="/work"))
    assert KEY not in record.script
    assert record.request(copies=[f"{script}edited\n", script]).script == script
    assert record.request(copies=[f"{script}edited\n"]).script == ""
