"""A whole sweep on the real cluster: it is pruned, its winner times out and is resumed, and its evaluation runs."""

import time

import pytest

from tests.actions.scenes import ended, flag, latest_job, time_out
from tests.jobs import python, submit, tasks_of
from tests.tui.driver import monitor
from tests.waiting import until

# The smaller the rate, the better and the slower the run. Each waits at its place until the file `go` appears.
CURVE = """
import argparse, json, math, os, time
parser = argparse.ArgumentParser()
parser.add_argument("--lr", type=float)
parser.add_argument("--out")
parser.add_argument("--resume")
args = parser.parse_args()

def loss_at(epoch):
    if args.lr > 5 and epoch > 6:
        return 21704.0
    return args.lr + 2 * math.exp(-epoch / 2) + max(0, epoch - 15) / 100

def wait_at(epoch):
    while epoch == (16 if args.lr < 0.11 else 24) and not args.resume and (args.lr < 0.11 or not os.path.exists("go")):
        time.sleep(0.2)
"""
PLAIN_LOOP = f"""{CURVE}
os.makedirs(args.out, exist_ok=True)
done, best = json.load(open(args.resume)) if args.resume else (0, math.inf)
for epoch in range(done + 1, 41):
    loss = loss_at(epoch)
    print(f"epoch {{epoch}}/40 loss {{loss:.5f}} val_loss {{loss:.5f}}", flush=True)
    for name in ["best", "last"] if loss < best else ["last"]:
        best = min(best, loss)
        with open(f"{{args.out}}/{{name}}.pt", "w") as file:
            json.dump([epoch, best], file)
    wait_at(epoch)
"""
TABLE = "".join(f"--lr {lr} --out runs/lr{lr}\n" for lr in (0.12, 0.1, 2, 3, 9))


def standings(lab, job):
    return {run["parameters"].get("lr"): run["standing"] for run in lab.json("compare", job)["runs"]}


def the_story(lab, source, interpreter, best_name, *options, timeout=90):
    python(lab, "train.py", source)
    lab.write("params.txt", TABLE)
    body = f'ARGS=$(sed -n "${{SLURM_ARRAY_TASK_ID}}p" params.txt)\n{interpreter} train.py $ARGS'
    job = submit(lab, body, "--array=1-5", "--gpus=1", "--time=20", "-J", "vit_sweep", *options)
    evaluation = lab.submit(f"--dependency=afterok:{job}", "--wrap", "echo evaluated")
    expected = [(0.1, "leading"), (0.12, "contending"), (2, "behind"), (3, "behind"), (9, "diverged")]
    until(lambda: sum(bool(path.stat().st_size) for path in lab.work.glob(f"slurm-{job}_*.out")) == 5, timeout=timeout)
    until(lambda: list(standings(lab, "vit_sweep").items()) == expected, timeout=timeout, every=1)
    at_its_place = pytest.approx(0.11067, abs=1e-5)
    until(lambda: lab.json("compare", job)["runs"][0]["last"] == at_its_place, timeout=timeout)
    assert tasks_of(lab, job)[f"{job}_5"]["kind"] == "exploded"

    pruned = lab.svigil("cancel", job, "--behind", "--yes")
    assert pruned.returncode == 0 and "Judged by val_loss" in pruned.stdout and "frees 3 GPUs" in pruned.stdout
    flag(lab, "go")
    time_out(lab, f"{job}_2")
    ended(lab, job)
    tasks = tasks_of(lab, job)
    assert [task["outcome"] for task in tasks.values()] == ["succeeded", "failed", *["cancelled"] * 3]
    assert tasks[f"{job}_2"]["remedy"]["change"] == "resume"
    before = lab.json("compare", job)["runs"][0]
    assert (before["id"], before["standing"]) == (f"{job}_2", "leading")

    resumed = lab.svigil("requeue", job, "--resume", "--yes")
    assert resumed.returncode == 0, resumed.stdout + resumed.stderr
    rerun = latest_job(lab)
    lab.wait_for(evaluation, "COMPLETED", timeout=timeout)
    ended(lab, rerun)

    for name in (job, rerun):
        winner = lab.json("compare", name)["runs"][0]
        assert (winner["id"], winner["earlier_ids"], winner["standing"]) == (f"{rerun}_2", [f"{job}_2"], "leading")
        assert (winner["best"], winner["best_step"]) == (before["best"], before["best_step"])
        assert winner["step"] > 2 * before["step"] and winner["command"].endswith(
            "last" + best_name[best_name.rindex(".") :]
        )
        assert winner["checkpoint"] == f"{lab.work}/runs/lr0.1/{best_name}"
    assert lab.json("compare", job)["runs"][0]["parameters"] == {"lr": 0.1}
    assert f"best     {lab.work}/runs/lr0.1/{best_name}" in lab.svigil("compare", job).stdout


def test_with_a_plain_loop(lab):
    the_story(lab, PLAIN_LOOP, "python3", "best.pt")


def test_nothing_is_cancelled_where_no_run_is_behind(lab):
    lines = 'for n in $(seq 30); do echo "step $n/60 val_loss=0.$((90 - n))$SLURM_ARRAY_TASK_ID"; done; sleep 600'
    job = submit(lab, lines, "--array=0-2")
    until(lambda: [run["step"] for run in lab.json("compare", job)["runs"]] == [30] * 3)

    for options, words in [(["--behind"], "is behind in val_loss"), (["--max"], "need --behind")]:
        refused = lab.svigil("cancel", job, *options, "--yes")
        assert refused.returncode != 0 and words in refused.stderr
    assert set(lab.states(job).values()) == {"RUNNING"}


def test_a_run_that_began_after_an_edit_is_marked(lab):
    source = "import os, time\nprint('step 1 val_loss={}', flush=True)\nwhile not os.path.exists('go'): time.sleep(0.2)"
    python(lab, "train.py", source.format(1))
    job = submit(lab, "python3 train.py --seed $SLURM_ARRAY_TASK_ID", "--array=0-1%1")
    until(lambda: lab.json("compare", job)["runs"][0]["best"])
    started = tasks_of(lab, job)[f"{job}_0"]["started"]
    until(lambda: time.time() >= started + 3)
    python(lab, "train.py", source.format(2))
    edited = time.time()
    until(lambda: time.time() >= edited + 3)  # since Slurm's times are whole seconds
    flag(lab, "go")
    ended(lab, job)

    assert [run["ran_other_code"] for run in lab.json("compare", job)["runs"]] == [False, True]
    assert "ran other code" in lab.svigil("compare", job).stdout


EVENTS = """
import os, sys
from tensorboardX import SummaryWriter
with SummaryWriter("runs/{SLURM_ARRAY_JOB_ID}_{SLURM_ARRAY_TASK_ID}".format_map(os.environ)) as writer:
    for step in range(1, 901):
        writer.add_scalar("val/loss", 1 / step, step)
        if step % 300 == 0 and os.environ["SLURM_ARRAY_TASK_ID"] == "1":
            print(f"epoch {step // 300}/3 val/loss={1 / step}")
"""


async def test_the_plot_of_a_completed_run_has_the_curve_that_the_table_reads(lab, launchers, monkeypatch):
    monkeypatch.setattr("svigil.backend.trackers.files.source.MOST_ENDED", 0)  # as if many had ended since
    python(lab, "train.py", EVENTS)
    job = submit(lab, f"{launchers} train.py", "--array=0-1")
    ended(lab, job)
    async with monitor(lab.cluster, f"{job}_1") as user:
        await user.sees(f"{job}_1")
        await user.press("p")
        await user.sees("TensorBoard", "val/loss by step", " 800")
        await user.press("o")
        await user.sees(f"━━ {job}_0", "val/loss by step")
