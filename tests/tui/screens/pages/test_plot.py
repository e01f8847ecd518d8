"""The plot screen and the estimate dialog, on the real cluster."""

from tests.cluster.harness import dependencies_python
from tests.tui.driver import monitor

# Task 1 diverges at step 30, and task 2 runs at half the speed. Each goes on when the file `more` appears.
TRAIN = r"""#!/bin/bash
report() {
  for step in $(seq $1 $2); do
    loss=$((200 - step)).5 seconds=$((step * (SLURM_ARRAY_TASK_ID == 2 ? 2 : 1)))
    ((SLURM_ARRAY_TASK_ID == 1 && step >= 30)) && loss=nan
    printf '%d/400 [%02d:%02d<05:00,  1.00it/s, loss=%s, acc=0.5]\n' $step $((seconds / 60)) $((seconds % 60)) $loss
  done
}
report 1 40
until [[ -e more ]]; do sleep 0.2; done
report 41 150
sleep 600
"""
# It prints nothing, so only the Slurm ids in the run's file can tie the run to its task.
TRACKED = """
import os, wandb
settings = wandb.Settings(mode="offline", silent=True, x_disable_stats=True)
run = wandb.init(name="[/b]sun-" + os.environ["SLURM_ARRAY_TASK_ID"], config={"max_steps": 100}, settings=settings)
for step in range(100 if os.environ["SLURM_ARRAY_TASK_ID"] == "0" else 40):
    run.log({"loss": 1 / (step + 1)})
run.finish()
"""


def sweep(lab, *options):
    job = lab.submit("-J", "plotted", "--array=0-2", "-t", "60", *options, lab.write("train.sh", TRAIN))
    lab.wait_for(job, "RUNNING")
    return job


async def test_plots_show_throughput_and_metrics_and_keep_up_with_the_log(lab):
    job = sweep(lab, "--comment", "svigil rate=1.4")
    async with monitor(lab.cluster, f"{job}_1", size=(80, 24)) as user:
        await user.sees("40 of 400")
        await user.press("p")
        await user.sees("Plots of", f" {job}_1", "throughput, step/s", "┄┄ 1.4 (the job's comment)", "no run found")
        await user.press("right", "L")
        await user.sees("loss by step, log scale", "× NaN or inf")
        await user.press("o")
        await user.sees(f"━━ {job}_0", f"━━ {job}_2")
        await user.press("o", "down")
        await user.until(lambda: f"━━ {job}_2" in user.screen and "NaN" not in user.screen)
        assert " 100 " not in user.screen
        lab.run("touch", "more")
        await user.sees(" 100 ")
        await user.press("escape")
        await user.sees("Jobs")


async def test_marked_tasks_are_overlaid(lab):
    job = sweep(lab)
    async with monitor(lab.cluster, job) as user:
        await user.sees("40 of 400")
        await user.press("space", "p")
        await user.sees("Plots of 3 tasks", "throughput, step/s", "loss by step", *(f"━━ {job}_{i}" for i in range(3)))


async def test_an_estimate_set_in_the_monitor_is_shared_and_can_be_cleared(lab):
    job = sweep(lab)

    def estimate():
        return lab.json("jobs", job)["jobs"][0]["tasks"][0]["forecast"]["estimate"]

    async with monitor(lab.cluster, f"{job}_0") as user:
        await user.sees("100% of siblings' median")
        await user.press("E", "x", "enter")
        await user.sees("Not saved: 'x' is not a rate")
        await user.press("backspace", *"120/min")
        await user.sees("At 2/s, 400 take 3m")
        await user.press("enter")
        await user.until(lambda: "Estimate for" not in user.screen and "50% of" in user.screen)
        assert estimate() == {"rate": 2, "source": "your estimate"}
        await user.press("E", "backspace", "enter")
        await user.sees("100% of siblings' median")


async def test_a_silent_offline_run_is_found_and_contradicts_slurm(lab):
    private = f"HOME={lab.work} WANDB_MODE=offline WANDB_ERROR_REPORTING=false WANDB_BASE_URL=http://127.0.0.1:9"
    command = f"{private} {dependencies_python()} {lab.write('tracked.py', TRACKED)}"
    job = lab.submit("-J", "tracked", "--array=0-1", "--mem=1G", "--wrap", command)
    lab.wait_for(job, "COMPLETED", timeout=180)
    report = lab.json("jobs", job)
    tasks = report["jobs"][0]["tasks"]
    assert [(task["wandb"]["step"], task["progress"]["total"]) for task in tasks] == [(99, 100), (39, 100)]
    assert [(need["kind"], need["tasks"]) for need in report["needs_you"]] == [("disagreement", [f"{job}_1"])]
    async with monitor(lab.cluster, f"{job}_1") as user:
        await user.sees("39 of 100")
        await user.press("p")
        await user.sees("loss by step", "[/b]sun-1 · finished · step 39", "stopped at step 39 of 100", "loss 0.025")
