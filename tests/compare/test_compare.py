"""Real sweeps on the real cluster, with no change to their code."""

import csv
import io
import struct

from tests.actions.scenes import ended
from tests.jobs import python, submit, tasks_of
from tests.waiting import until

APP = """
import hydra
from hydra.core.hydra_config import HydraConfig
from tensorboardX import SummaryWriter

@hydra.main(version_base=None)
def main(config):
    with SummaryWriter(HydraConfig.get().runtime.output_dir + "/tb") as writer:
        for step in range(300 if config.optim.lr < 0.1 else 100):
            loss = abs(step - 200 - config.seed) / 100 + config.optim.lr + config.seed / 10
            writer.add_scalar("train/loss", loss / 2, step)
            writer.add_scalar("val/loss", float("nan") if config.optim.lr == 1 else loss, step)

main()
"""


def single(number):
    return struct.unpack("f", struct.pack("f", number))[0]


def test_a_hydra_sweep_is_ranked_by_its_event_files(lab, launchers):
    python(lab, "app.py", APP)
    lab.run(launchers, "app.py", "-m", "hydra/launcher=submitit_slurm", "+optim.lr=1,0.1,1e-2", "+seed=0,1", "+bs=8")
    job = next(lab.work.glob("multirun/*/*/.submitit/*_0")).name.removesuffix("_0")
    ended(lab, job)

    found = lab.json(*lab.remote, "compare", job)

    assert (found["metric"], found["goal"]) == ("val/loss", "min")
    assert [(run["parameters"], run["best"], run["best_step"], run["source"]) for run in found["runs"][:2]] == [
        ({"lr": 0.01, "seed": 0}, single(0.01), 200, "TensorBoard"),
        ({"lr": 0.01, "seed": 1}, single(0.01 + 0.1), 201, "TensorBoard"),
    ]
    assert [(group["parameters"], len(group["ids"])) for group in found["groups"]] == [
        ({"lr": lr}, 2) for lr in (0.01, 0.1, 1)
    ]
    assert found["groups"][-1]["mean"] is None
    common = lab.json("compare", job, "--at-step", "common", "--where", "lr<1")
    assert [(run["step"], run["best_step"]) for run in common["runs"]] == [(99, 99)] * 4
    assert tasks_of(lab, job)[f"{job}_4"]["progress"]["done"] == 299


def test_a_loop_around_sbatch_is_ranked_by_its_logs_and_its_failures_are_explained(lab):
    lab.needs("submit_line")
    lab.write(
        "run.sh",
        '#!/bin/bash\nLR=$1\n[ $LR != 1e-2 ] || exit 1\necho "step 1 val_acc=0.$2$2"\necho "step 2 val_acc=0.$2"\n',
    )
    jobs = [
        lab.submit("--export=ALL,NOTE==cmd()" + str(seed % 2), "run.sh", lr, str(seed))
        for lr in ("1e-2", "0.1")
        for seed in range(1, 6)
    ]
    for job in jobs:
        ended(lab, job)

    found = lab.json("compare", *jobs)

    assert found["findings"] == ["All 5 failures have lr=0.01, and no other run has."]
    assert (found["goal"], found["runs"][0]["id"], found["runs"][0]["best"], found["runs"][0]["last"]) == (
        "max",
        jobs[-1],
        0.55,
        0.5,
    )
    assert {row["NOTE"] for row in csv.DictReader(io.StringIO(lab.svigil("compare", *jobs, "--csv").stdout))} == {
        "'=cmd()0",
        "'=cmd()1",
    }
    assert "There are: val_acc" in lab.svigil("compare", *jobs, "--metric", "loss").stderr
    assert [job["id"] for job in lab.json("jobs", *jobs, "--where", "lr=0.01")["jobs"]] == jobs[:5]


def test_where_chooses_what_is_cancelled_even_among_tasks_that_wait(lab):
    lab.write("train.py", "import time\nprint('step 1 loss=1', flush=True)\ntime.sleep(900)\n")
    body = "i=$SLURM_ARRAY_TASK_ID; rates=(0.1 0.01)\npython3 train.py --lr ${rates[$((i % 2))]} --seed $((i / 2))"
    job = submit(lab, body, "--array=0-5%2")
    until(lambda: list(lab.states(job).values()).count("RUNNING") == 2)

    for where, words in [("rate=1", "There are: lr, seed"), ("lr=5", "No run matches")]:
        refused = lab.svigil("cancel", job, "--where", where, "--yes")
        assert refused.returncode == 1 and words in refused.stderr, refused.stderr
    result = lab.svigil("cancel", job, "--where", "lr=1e-2", "--yes")

    assert result.returncode == 0, result.stdout + result.stderr
    assert {task for task, state in lab.states(job).items() if state in ("RUNNING", "PENDING")} == {
        f"{job}_{n}" for n in (0, 2, 4)
    }


def test_the_table_counts_the_runs_that_are_far_from_starting(lab):
    script = lab.write("run.sh", "#!/bin/bash\npython train.py --width $SLURM_ARRAY_TASK_ID\n")
    job = lab.submit("--hold", "--array=0-249", script)

    table = lab.svigil("compare", job).stdout

    assert "250 runs" in table and "and 150 more that have yet to start" in table
    assert f"{job}_99 " in table and f"{job}_100 " not in table
    assert [run["parameters"] for run in lab.json("compare", job)["runs"]] == [{"width": n} for n in range(250)]
