"""The faults that end a job at once, and the healthy scripts that look most like them. With a real shell and files."""

import os
import shutil

import pytest

from svigil.backend.cluster import Cluster
from svigil.backend.config import Config, Profile
from svigil.backend.link import Link, LocalTransport
from svigil.backend.slurm.batch.options import read_options
from svigil.backend.submit.check.check_context import gather
from svigil.backend.submit.check.checklist import run_checklist
from svigil.backend.submit.script import Script

FILES = {
    "train.py": "print(1)\n",
    "flushing.py": "print(1, flush=True)\n",
    "lit.py": "import lightning as L\nL.Trainer(devices=4).fit(model)\n",
    "lit_own.py": "import lightning as L\nL.Trainer(devices=4, plugins=[LightningEnvironment()])\n",
    "venv/bin/activate": "",
    "sub/inner.py": "",
    "plain.sh": "",
}


@pytest.fixture
async def check(tmp_path, monkeypatch):
    """No Slurm is on the PATH."""
    home = tmp_path / "home"
    for name, text in FILES.items():
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_text(text)
    for name, real in (
        ("bash", "bash"),
        ("sh", "sh"),
        ("python", "true"),
        ("torchrun", "true"),
        ("accelerate", "true"),
    ):
        (tmp_path / name).symlink_to(shutil.which(real))
    for name in [name for name in os.environ if name.startswith(("BASH_", "CONDA", "PYTHONUNBUFFERED"))]:
        monkeypatch.delenv(name)
    (tmp_path / "site-modules.sh").touch()
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.chdir(home)
    cluster = Cluster(Link(LocalTransport()), Config(), Profile())

    async def checked(body, given="", inputs=None, first="#!/bin/bash"):
        script = Script("job.sh", f"{first}\n#SBATCH -t 5\n{body}\n".encode(), read_options(given.split())[0])
        return run_checklist(await gather(cluster, script, inputs=inputs)).findings

    yield checked
    await cluster.close()


FAULTY = [
    ("python -u trian.py", "", "error missing_file", "Did you mean train.py?"),
    ("module load x\nD=sub\ncd $D && srun -n1 python -u train.py", "", "error missing_file", "Correct the path."),
    ("torchrun --standalone sbu/inner.py", "", "error missing_file", "Correct the path."),
    ("source ~/vnev/bin/activate", "", "error missing_file", "Correct the path."),
    ("source venv2/bin/activate", "", "error missing_file", "Did you mean venv/bin/activate?"),
    ("source env.sh", "", "error missing_file", None),
    ("cd gone || exit 1\npython -u train.py", "", "error missing_file", "Correct the path."),
    ("python -u train.py > logs/$SLURM_JOB_ID.txt", "", "error missing_file", "mkdir -p logs"),
    ("./plain.sh", "", "error missing_file", "chmod +x plain.sh"),
    ("python -u train.py\npython -u report.py", "", "warning missing_file", "Correct the path."),
    ("git status\ncp -r sub $SLURM_TMPDIR\npython -u trian.py", "", "warning missing_file", "Did you mean train.py?"),
    ("python -u report.py", "-d afterok:1", "warning missing_file", "Correct the path."),
    ("source /apps/site/env.sh", "", "warning missing_file", "Correct the path."),
    ("Rscript -e 1", "", "warning missing_file", "Load the module or environment that has Rscript."),
    ("if true; then\necho", "", "error syntax", None),
    ("echo 'it\necho", "", "error syntax", None),
    ("cat <<EOF\n  EOF", "", "warning syntax", None),
    ("conda activate torch", "", "error conda_init", 'eval "$(conda shell.bash hook)"'),
    ("conda init bash\nconda activate torch", "", "error conda_init", None),
    ("torchrun --nproc-per-node 8 train.py", "--gres=gpu:a100:2", "error ranks", "-- --gres=gpu:a100:8"),
    ("N=8\npython -m torch.distributed.run --nproc_per_node=$N train.py", "-G2", "error ranks", "-- --gpus=8"),
    ("srun bash -c 'torchrun --nproc-per-node 8 train.py'", "-N2 --gpus-per-node=4", "error ranks", None),
    ("accelerate launch --num_processes 4 flushing.py", "-G2", "error ranks", None),
    ("torchrun --nproc-per-node 8 train.py --backend gloo", "-G2", "warning ranks", None),
    ("torchrun --nnodes $SLURM_NNODES train.py", "-N2", "error ranks", "srun --ntasks-per-node=1 torchrun ..."),
    ("srun torchrun --nnodes 4 train.py", "-N2", "warning ranks", "-- --nodes=4"),
    ("srun torchrun --nproc-per-node 4 train.py", "-G4 --ntasks-per-node=4", "warning ranks", None),
    ("srun python -u lit.py", "-G4 --ntasks-per-node=1", "error ranks", "-- --ntasks-per-node=4"),
    ("srun python -u train.py trainer.devices=4", "-G4 --ntasks-per-node=1", "warning ranks", None),
    ("SEED=$SLURM_ARRAY_TASK_ID\npython -u train.py --seed $SEED", "", "error array_index", "#SBATCH --array=0-9"),
    ("python -u train.py --out run$SLURM_ARRAY_TASK_ID", "", "warning array_index", None),
    ("set -e\npython -u train.py 2>&1 | tee log", "", "warning pipefail", "set -o pipefail"),
    ("srun python train.py", "", "warning buffered_python", "export PYTHONUNBUFFERED=1"),
]
HEALTHY = [
    ("source venv/bin/activate\ncd sub\npython -u inner.py > ../log", ""),
    ("mkdir -p logs/a\npython -u train.py > logs/out", ""),
    ("mkdir -p runs/$SLURM_JOB_ID\necho > runs/latest", ""),
    ("git clone url\ncd project\npython -u new.py", ""),
    ("python -m venv env || exit\nsource env/bin/activate", ""),
    ("cat > new.py <<EOF\nprint(1)\nEOF\npython -u new.py", ""),
    ("cp /project/code/* .\npython -u new.py", ""),
    ("source site-modules.sh\nsrun uv run python3 -u train.py", ""),
    ("gcc main.c\n./a.out", ""),
    ("[ -f local.sh ] && source local.sh\nsource other.sh || true\nif [ -d x ]; then cd x; fi", ""),
    ("[ -d sub ] && cd sub\npython -u inner.py", ""),
    ("apptainer exec image.sif python -u /app/run.py", ""),
    ("srun --container-image=x python -u run.py", ""),
    ("srun --chdir=sub python -u inner.py", ""),
    ("python -u inner.py", "-D sub"),
    ("cd /localscratch/me\ncd ${WORK:-/nowhere}\npython -u $1", ""),
    ("python -u -m tool new.py\npython -c 'print(1)' other.py", ""),
    ("module load R\nsource activate torch\nRscript -e 1", ""),
    ("shopt -s extglob\nls !(a|b)", ""),
    ("exit 0\nNotes (don't run): python gone.py", ""),
    ('eval "$(conda shell.bash hook)"\nconda activate torch', ""),
    ("module load anaconda\nconda activate torch", ""),
    ("torchrun --nproc-per-node 8 train.py", ""),
    ("torchrun --nproc-per-node ${SLURM_GPUS_ON_NODE:-8} train.py --nnodes 2", "-G2"),
    ("srun torchrun --nnodes 2 --nproc-per-node 4 train.py", "-N2 --gpus-per-node=4"),
    ("srun bash -c 'torchrun --nnodes 2 train.py'", "-N2"),
    ("ssh other torchrun --nnodes 2 train.py &\ntorchrun --nnodes 2 train.py", "-N2"),
    ("torchrun --nnodes 1:2 train.py", "-N2"),
    ("srun python -u lit.py", "-G4 --ntasks-per-node=4"),
    ("python -u lit.py", "-G4 --ntasks-per-node=1 -J interactive"),
    ("python -u lit_own.py", "-G4 --ntasks-per-node=1"),
    ("torchrun --nproc-per-node 4 lit.py", "-G4 --ntasks-per-node=1"),
    ("python -u train.py --devices 4", "-G4 --ntasks-per-node=1"),
    ("python -u train.py --seed $SLURM_ARRAY_TASK_ID", "-a 1-2"),
    ("echo $SLURM_ARRAY_TASK_ID\npython -u train.py --seed ${SLURM_ARRAY_TASK_ID:-0}", ""),
    ("set -eo pipefail\npython -u train.py | tee log", ""),
    ("nvidia-smi | tee gpus", ""),
    ("python flushing.py\nsrun --unbuffered python train.py", ""),
]


async def test_each_fault_is_found_alone_and_is_an_error_only_if_certain(check):
    for body, given, kind, fix in FAULTY:
        findings = await check(body, given)
        assert [f"{each.severity} {each.rule}" for each in findings] == [kind], body
        assert findings[0].fix == (fix or findings[0].fix), body


async def test_the_healthy_scripts_that_look_like_them_pass(check):
    for body, given in HEALTHY:
        assert await check(body, given) == (), body


async def test_a_finding_names_its_line_and_the_script_is_never_run(check):
    [finding] = await check("echo $(touch ran) > ran\nfor x in 1; do\n  echo )\ndone")
    assert finding.line == 5 and "unexpected token" in finding.message and not os.path.exists("ran")


async def test_the_first_line_must_name_an_interpreter_that_there_is(check):
    assert [(each.severity, each.fix) for each in await check("", first="#!/bin/bsh")] == [
        ("error", "#!/usr/bin/env bash")
    ]
    assert not await check("conda activate torch", first="#!/usr/bin/env -S bash -l")
    assert not await check("print(", first="#!/usr/bin/env python")


async def test_a_bashrc_sets_conda_up_unless_it_returns_first(check, tmp_path):
    body = "source ~/.bashrc\nconda activate torch"
    (tmp_path / "home/.bashrc").write_text(". /opt/conda/etc/profile.d/conda.sh\n")
    assert not await check(body)
    (tmp_path / "home/.bashrc").write_text("case $- in\n  *i*) ;;\n  *) return;;\nesac\n. conda.sh\n")
    assert "returns before" in (await check(body))[0].message


async def test_a_staged_job_has_only_what_is_put(check):
    put = frozenset(["train.py"])
    assert not await check("python -u train.py > logs/out", "-o logs/%j.out", put)
    assert [each.fix for each in await check("python -u trian.py > sub/out", inputs=put)] == [
        "mkdir -p sub",
        "Did you mean train.py?",
    ]
    assert [each.rule for each in await check("python -u flushing.py", inputs=put)] == ["missing_input"]
