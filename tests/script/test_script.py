import os
import re
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from svigil.backend.model.setup import ANY, LOCAL_RANK, NODE, RANK, UNKNOWN
from svigil.backend.script.setup import setup_of
from svigil.backend.slurm.features import Features
from svigil.backend.slurm.queue.log_paths import Naming
from tests.monitor.queues import task

NAMING = Naming("me", Features((24, 11)), {})
SHOWN = {ord(UNKNOWN): "?", ord(ANY): "*", ord(RANK): "R", ord(LOCAL_RANK): "L", ord(NODE): "N"}


def setup(body, folder="/w", line="sbatch job.sh conf/big.yaml 7"):
    running = task("12_3", raw_id="15", work_dir=str(folder), submit_line=line)
    return setup_of(running, f"#!/bin/bash\n{body}\n", {"HOME": "/home/me", "SCRATCH": "/scratch"}, NAMING)


def logs(body, **options):
    patterns = setup(body, **options).patterns
    return [each.path.translate(SHOWN) for each in patterns if not each.is_data and each.label != "Hydra"]


@pytest.mark.parametrize(
    "body",
    [
        "work &> run-$SLURM_JOB_ID.log",
        'work > "out ${SLURM_ARRAY_JOB_ID}_$SLURM_ARRAY_TASK_ID.log" 2> e.err',
        "work 2>&1 | tee -a a.log b.log",
        "work |& grep . | tee a.log > b.log",
        "exec > >(tee all.log) 2>&1; work; exec >&- 2>&-; wait $!",
        "exec &>> all.log\nwork",
        "cd sub && work 2>&1 | tee a.log\nwork > b.log",
        "cd sub || exit 1; (cd ..; work > a.log); work > b.log",
        'NAME=$(basename "$1" .yaml); work > sub/$NAME-$2.log',
        'C=${1##*/}; work > "${C%.*}_${3:-none}_${UNSET:-x}.log"',
        "work > ${1//\\//-}.log",
        'SEEDS=(5 6 7 8); S=${SEEDS[$SLURM_ARRAY_TASK_ID]}; work > "seed$S.log"',
        "A=(a b); work > ${A[$((SLURM_ARRAY_TASK_ID % ${#A[@]}))]}$((SLURM_ARRAY_TASK_ID / 2 + 1)).log",
        "for lr in 0.1 0.2; do for i in {1..2}; do work > $lr-$i.log & done; done; wait",
        'for i in $(seq 2); do work > $(printf "%03d" $i).log; done',
        'train() { local to=$1; work > "$to.log"; }; train first; train second',
        "case $SLURM_ARRAY_TASK_ID in 1|2) N=low;; 3) N=three;; *) N=high;; esac; work > $N.log",
        "{ work; work; } >& both.log",
        "if true; then work > a.log; fi",
        "work <<END > a.log\ntext > not.log\nEND",
        "# work > not.log\nwork 'x > not.log' > \"a $2.log\"",
        "time env A=1 bash -c 'work > inner-$SLURM_JOB_ID.log'",
        'export D=sub; work > "$PWD/$D/it\'s.log"',
    ],
)
def test_the_files_are_those_that_bash_makes(body, tmp_path):
    for folder in ("sub", "bin"):
        (tmp_path / folder).mkdir()
    (tmp_path / "bin/work").write_text("#!/bin/sh\necho out; echo err >&2\n")
    (tmp_path / "bin/work").chmod(0o755)
    variables = {"SLURM_JOB_ID": "15", "SLURM_ARRAY_JOB_ID": "12", "SLURM_ARRAY_TASK_ID": "3"}
    environment = {**variables, "PATH": f"{tmp_path}/bin:{os.defpath}"}
    subprocess.run(["bash", "-c", body, "job.sh", "conf/big.yaml", "7"], cwd=tmp_path, env=environment, check=True)

    made = {str(path) for path in tmp_path.rglob("*") if path.is_file() and path.name != "work"}
    assert set(logs(body, folder=tmp_path)) == made != set()


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("work > $SCRATCH/a.log 2> ~/b.log", ["/scratch/a.log", "/home/me/b.log"]),
        ("work > run-$(date +%s).log", ["/w/run-?.log"]),
        ("work > $SLURM_JOB_ID-$(date +%s).log", ["/w/15-*.log"]),
        ("if other; then N=a; else N=b; fi; work > run-$N.log", ["/w/run-?.log"]),
        ("srun -n2 -o l/%j_%2t.out work", ["/w/l/15_R.out"]),
        ("cd x; srun --output=%x.%s.%N.out -e e-%A_%a work", ["/w/x/sweep.*.N.out", "/w/x/e-12_3"]),
        ("srun bash -c 'work > r$SLURM_PROCID.log'", ["/w/rR.log"]),
        (
            "torchrun --log-dir t --rdzv_id=$SLURM_JOB_ID a.py",
            ["/w/t/15_*/attempt_*/L/stdout.log", "/w/t/15_*/attempt_*/L/stderr.log"],
        ),
    ],
)
def test_what_is_settled_only_later_becomes_a_placeholder(body, expected):
    assert logs(body) == expected


@pytest.mark.parametrize(
    "body",
    [
        "echo ERROR > status.txt; cat > config.txt <<END\nerror: 1\nEND",
        "grep Error other.log > errors.log; pip freeze | tee packages.txt",
        "nvidia-smi -l 1 > gpu.log &",
        "srun --overlap nvidia-smi dmon > gpu.log",
        "while true; do ps aux; sleep 5; done > ps.log &",
        "samtools view a.bam > a.sam; work > results.csv",
        "work > /dev/null 2>/dev/stdout",
        "work > $UNSET/a.log; work > $UNSET; cd $UNSET; work > b.log",
        "srun -o a.log work & srun -o b.log work & wait",
        "never() { work > a.log; }",
    ],
)
def test_what_is_not_the_jobs_own_account_is_no_log(body):
    assert logs(body) == []


def test_a_wrapped_command_and_exported_variables_are_followed():
    line = "sbatch --export=ALL,RUN=a --wrap work > $RUN.log"
    assert logs("# This script was created by sbatch --wrap.\n\nwork > $RUN.log", line=line) == ["/w/a.log"]


def test_a_script_that_cannot_be_parsed_says_so_and_keeps_what_came_before():
    found = setup('work > a.log\nif then (( "')
    assert [pattern.path for pattern in found.patterns] == ["/w/a.log"]
    assert "cannot be parsed" in found.problem


@pytest.mark.parametrize(
    "body",
    ["f() { f; f; }; f", "(" * 500 + " a " + ") " * 500, "a=x; " + "a=$a$a; " * 99, "a " + "$(b " * 2000 + ")" * 2000],
)
def test_a_script_without_end_is_given_up(body):
    assert logs(f"work > a.log\n{body}") == ["/w/a.log"]


@given(
    st.lists(
        st.sampled_from(
            re.split(
                " ", "a $a ${a ${#a[@]} } ( ) (( )) $( | || && > 2>&1 \" ' ; \n for in do done = \\ [ ] \udc80 é cd"
            )
        )
    )
)
def test_any_text_gives_absolute_paths_or_none(pieces):
    for glue in ("", " "):
        assert all(path.startswith("/") for path in logs(glue.join(pieces)))


@pytest.mark.parametrize(
    ("body", "buffers"),
    [
        ("python train.py", True),
        ("srun .venv/bin/python3.12 -m train | tee a.log", True),
        ("./train.py", True),
        ("python -u train.py", False),
        ("PYTHONUNBUFFERED=1 python train.py", False),
        ("export PYTHONUNBUFFERED=1\npython train.py", False),
        ("srun --unbuffered python train.py", False),
        ("which python; python --version; ./solver", False),
        ("torchrun train.py", False),
    ],
)
def test_a_buffered_python_is_known(body, buffers):
    assert setup(body).buffers is buffers
