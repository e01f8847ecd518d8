import pytest

from svigil.backend.script.inputs import sourced_files, uses


@pytest.mark.parametrize(
    "body",
    [
        "python train.py --lr $LR",
        'python train.py --lr "${LR:-0.001}"',
        "LR=${LR:-0.001}\npython train.py --lr $LR",
        ': "${LR:=0.001}"',
        'if [ -z "$LR" ]; then LR=0.001; fi',
        "export LR\nrun $LR",
        'LR="--lr \\\n  $LR"',
        "run $((LR * 2))",
        "run $(printenv LR)",
        "[[ -v LR ]] && run",
        "srun bash -c 'python train.py --lr $LR'",
        "cat > config.yaml <<END\nlr: $LR\nEND",
        "train() { run $LR; }\ntrain",
        "module load cuda/12.1\nsource ~/venv/bin/activate\nrun $LR",
        """python -c 'import os; print(os.environ["LR"])'""",
        "run $LR\nLR=1",
    ],
)
def test_a_variable_that_the_script_does_not_set_first_comes_from_its_environment(body):
    assert uses(f"#!/bin/bash\n{body}\n").read == {"LR"}


@pytest.mark.parametrize(
    "script",
    [
        "#!/usr/bin/env python3\nimport os\nos.environ['A'] = '1'\nlr = os.getenv('LR', os.environ['SLURM_JOB_ID'])\n",
        "#!/usr/bin/env Rscript\nlr <- Sys.getenv('LR')\nd$column\n",
        "#!/bin/tcsh\nset n = 3\nsetenv A b\nrun $n $A $LR $HOME\n",
    ],
)
def test_so_does_one_that_a_script_in_another_language_asks_for(script):
    assert uses(script).read == {"LR"}


@pytest.mark.parametrize(
    "body",
    [
        'cd "$SLURM_SUBMIT_DIR"; echo "$USER $HOME $HOSTNAME $CUDA_VISIBLE_DEVICES $RANDOM $$ $? $1 $@ $TMPDIR"',
        "export OMP_NUM_THREADS=${SLURM_CPUS_PER_TASK:-1} PYTHONPATH=$PWD:$PYTHONPATH\nrun $OMP_NUM_THREADS",
        "export LD_LIBRARY_PATH=/x:${LD_LIBRARY_PATH:-} PATH=/x:$PATH",
        "LRS=(0.1 0.2)\nLR=${LRS[$SLURM_ARRAY_TASK_ID]}\nrun $LR ${#LRS[@]} ${PIPESTATUS[0]}",
        "for seed in 1 2; do run $seed; done\nfor ((i = 0; i < 3; i++)); do run $i; done",
        'read -r lr bs < params; mapfile -t lines < f; printf -v name %s x; run $lr $bs "${lines[@]}" $name',
        'while IFS=, read a b; do run "$a" "$b"; done < f',
        'while getopts "a:" opt; do case $opt in a) A=$OPTARG;; esac; done; run $A',
        'finish() { local code=$?; cp -r "$OUT" ~; exit $code; }\ntrap finish EXIT\nOUT=/tmp/x',
        "setup() { DATA=/data; }\nsetup\nrun $DATA",
        "awk '{print $NF}' f; echo '$LR' \\$LR # $LR\ncat <<'END'\n$LR\nEND",
        "module load cuda/12.1 openmpi\nls $CUDA_HOME $MPI_ROOT $EBROOTCUDA",
        "conda activate train\nls $CONDA_PREFIX",
        "export N=3\nsrun bash -c 'r=$SLURM_PROCID; run $N $r'",
        'if [ -z "$1" ] || [ $# -lt 2 ]\nthen\n  exit\nfi\nN=$1\nif [ $N -eq 1 ]\nthen\n  exit\nfi',
        "ARGS=()\nARGS+=(--x)\nunset Y\nrun ${ARGS[@]} $Y",
    ],
)
def test_an_ordinary_script_takes_nothing_from_its_environment(body):
    assert uses(f"#!/bin/bash\n{body}\n").read == set()


def test_sourced_files_are_found_from_the_folder_that_the_script_is_in_then():
    script = "#!/bin/bash\nsource ~/.bashrc\ncd exp\n. ./config.sh\nsource $(conda info --base)/conda.sh\n"

    assert sourced_files(script, "/work", {"HOME": "/home/me"}) == ["/home/me/.bashrc", "/work/exp/config.sh"]
