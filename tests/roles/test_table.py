import shlex

import pytest

from svigil.backend.model.roles import Role
from svigil.backend.roles.announcements import announced_by
from svigil.backend.roles.commands import starts_of
from svigil.backend.roles.table import programs

EXAMPLES = [(program, example) for program in programs() for example in program.examples]


def started_by(command):
    [start] = starts_of([(shlex.split(command), False)])
    return None if start.row is None else programs()[start.row]


@pytest.mark.parametrize(("program", "example"), EXAMPLES, ids=[example for _, example in EXAMPLES])
def test_an_example_is_known_as_its_program(program, example):
    if example.startswith("$ "):
        assert started_by(example[2:]) is program
    else:
        assert any(word in example for word in program.words)
        assert next(each for each in programs() if each.wrote(example)) is program
        assert bool(announced_by(program, [example])) == (program.role is Role.SERVICE)


@pytest.mark.parametrize(
    "command",
    [
        "/env/bin/python -m snakemake --snakefile Snakefile --target-jobs align:sample=a --cores all --mode remote",
        "python3 -m snakemake out.txt --snakefile Snakefile --mode 2",
        "snakemake --unlock",
        "snakemake -n",
        "conda run -n snakemake python count.py",
        "nextflow pull nf-core/rnaseq",
        "jupyter nbconvert --to notebook --execute train.ipynb",
        "jupyter nbconvert --execute train.ipynb --to notebook",
        "jupyter execute train.ipynb",
        "jupyter lab build",
        "jupyter notebook list",
        "uv pip install jupyterlab",
        "papermill in.ipynb notebook",
        "srun -J jupyterlab -n1 python train.py",
        "python train.py --report_to tensorboard --logdir runs",
        "python -m trainer --logger tensorboard --logdir runs",
        "llamafactory-cli train --report_to tensorboard --logdir runs",
        "tensorboard --inspect --logdir runs",
        "vllm bench serve --model llama",
        "vllm run-batch -i prompts.jsonl",
        "code-server --install-extension ms-python.python",
        "ray job submit -- python train.py",
    ],
)
def test_a_command_that_only_looks_like_one_is_the_scripts_own_work(command):
    assert started_by(command) is None


@pytest.mark.parametrize(
    ("script", "log", "program"),
    [
        ("python prepare.py\nsnakemake --executor slurm -j 50", "", "Snakemake"),
        ("bash pipeline.sh", " N E X T F L O W   ~  version 24.10.2\n", "Nextflow"),
        ("python -m snakemake --target-jobs align:sample=a --mode remote", "Building DAG of jobs...\n", ""),
    ],
)
async def test_the_head_of_a_workflow_is_a_manager_and_its_child_is_not(seen, script, log, program):
    reading, _, _ = await seen(script, log)
    assert (reading.role, reading.program) == (Role.MANAGER if program else Role.RUN, program)
