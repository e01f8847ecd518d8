"""Scripts are rewritten to resume, and then run by a real shell, to see what their program gets."""

import json
import os
import subprocess

import pytest

from svigil.backend.model.checkpoints import Checkpoint
from svigil.backend.programs import checkpoint_lines
from svigil.backend.programs.declared import Declared, Option
from svigil.backend.programs.routes import Routes

ODD = 'runs/it\'s $(touch x) "a"/epoch=1.ckpt'


@pytest.fixture
def route(tmp_path):
    def route(body, given=()):
        sources = {f"{tmp_path}/train.py": Declared(resumes_by=Option("--resume"))}
        latest = Checkpoint(f"{tmp_path}/out/last.pt", 1, 1)
        return Routes(f"#!/bin/bash\n{body}\n", sources, given).of({"PWD": (str(tmp_path),), "@": ()}, latest)

    return route


@pytest.fixture
def run(tmp_path):
    (tmp_path / "train.py").write_text("import json, sys\njson.dump(sys.argv[1:], open('got', 'w'))")
    (tmp_path / "other.py").write_text("import sys\nassert not sys.argv[1:]")

    def run(script, index=""):
        variables = os.environ | {"SLURM_ARRAY_TASK_ID": str(index)}
        subprocess.run(["bash", "-eu", "-c", script], cwd=tmp_path, env=variables, check=True, timeout=60)
        return json.loads((tmp_path / "got").read_text())

    return run


@pytest.mark.parametrize(
    "body",
    [
        "python3 train.py --lr 1",
        "python3 -u train.py --lr 1 > log 2>&1  # é, and --resume later",
        "echo é; time python3 train.py \\\n  --lr 1 | tee log",
        "a=1\ncd . && timeout 60 python3 -m train --lr $a",
        "python3 other.py\npython3 train.py --lr 1 &\nwait\npython3 other.py",
        'CMD="python3 train.py --lr 1"\n$CMD',
        'CMD="python3 train.py --lr 1"\nbash -c "$CMD"',
        "bash -c 'python3 train.py --lr 1'",
        'go() { python3 train.py "$@"; }\ngo --lr 1',
        "python3 train.py --lr 1 --resume none",
        "OLD=old/first.pt\npython3 train.py --lr 1 --resume $OLD",
    ],
)
def test_the_program_gets_its_checkpoint_whatever_the_path(route, run, tmp_path, body):
    script = checkpoint_lines.with_checkpoints(route(body).script, {None: checkpoint_lines.fixed(ODD)})

    assert run(script) == ["--lr", "1", "--resume", ODD]
    assert not (tmp_path / "x").exists()


@pytest.mark.parametrize(
    "body",
    [
        "python3 train.py --resume out/last.pt",
        "python3 train.py --resume=auto",
        "python3 train.py --resume $(ls -t out/*.pt | head -1)",
        '[ -f out/last.pt ] && R="--resume out/last.pt"\npython3 train.py $R',
        "if [ -f out/last.pt ]; then python3 train.py --resume out/last.pt; else python3 train.py; fi",
        "srun gmx_mpi mdrun -deffnm md -cpi",
        "fairseq-train data",
    ],
)
def test_a_script_that_resumes_as_it_is(route, body):
    assert route(body).is_unasked


@pytest.mark.parametrize(
    "body",
    [
        "for seed in 1 2; do python3 train.py --seed $seed; done",
        "bash -c 'python3 train.py; echo done'",
        "docker run image bash -c 'python3 train.py'",
        "./solver input.dat",
    ],
)
def test_no_script_is_written_where_the_words_may_not_arrive(route, body):
    assert not route(body).script and not route(body).is_unasked


def test_an_evaluation_that_loads_a_checkpoint_does_not_make_the_training_resume(route):
    found = route("python3 train.py\npython3 evaluate.py --resume out/best.pt")

    assert not found.is_unasked and 'train.py --resume "${SVIGIL_CHECKPOINT}"\n' in found.script


def test_gromacs_and_words_of_the_users_own(route):
    assert (
        'srun -n 4 gmx mdrun -deffnm md -cpi "${SVIGIL_CHECKPOINT}"' in route("srun -n 4 gmx mdrun -deffnm md").script
    )
    assert "./solver input.dat --again\n" in route("./solver input.dat", ["--again"]).script


def test_a_second_resume_changes_only_the_checkpoints(route, run):
    first = checkpoint_lines.with_checkpoints(route("python3 train.py").script, {1: "a.pt", 2: "b.pt"})

    second = checkpoint_lines.with_checkpoints(route(first.partition("\n")[2]).script, {2: "c.pt"})

    assert (run(first, 1), run(first, 2)) == (["--resume", "a.pt"], ["--resume", "b.pt"])
    assert run(second, 2) == ["--resume", "c.pt"]
    assert checkpoint_lines.earlier_value(first, 2) == "b.pt"


@pytest.mark.parametrize(
    ("seen", "newest", "others"),
    [
        ("checkpoint-500", "checkpoint-1000", ["tmp-checkpoint-1500", "checkpoint-1500.tmp"]),
        ("epoch=0-step=8.ckpt", "epoch=11-step=96.ckpt", ["best.ckpt"]),
        ("812_1_step9.pt", "812_1_step10.pt", ["812_2_step11.pt"]),
        ("last.pt", "last.pt", ["best.pt"]),
    ],
)
def test_a_task_that_still_runs_is_resumed_from_the_newest_of_the_series(route, run, tmp_path, seen, newest, others):
    (folder := tmp_path / "a b").mkdir()
    for age, name in enumerate([seen, newest, *others]):
        (folder / name).touch()
        os.utime(folder / name, (age, age))
    values = {None: checkpoint_lines.newest_like(f"{folder}/{seen}")}

    assert run(checkpoint_lines.with_checkpoints(route("python3 train.py").script, values))[1] == f"{folder}/{newest}"
