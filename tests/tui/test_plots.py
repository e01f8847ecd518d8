"""The plot screen and the estimate dialog, on the real cluster."""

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


def sweep(lab, *options):
    job = lab.submit("-J", "sweep", "--array=0-2", "-t", "60", *options, lab.write("train.sh", TRAIN))
    lab.wait_for(job, "RUNNING")
    return job


async def test_plots_show_throughput_and_metrics_and_keep_up_with_the_log(lab):
    job = sweep(lab, "--comment", "svigil rate=1.4")
    async with monitor(lab.cluster, f"{job}_1", size=(80, 24)) as user:
        await user.sees("40 of 400")
        await user.press("p")
        await user.sees(f"Plots of {job}_1", "throughput, step/s", "┄┄ 1.4 (the job's comment)", "no run found")
        await user.press("right", "s")
        await user.sees("loss by step, log scale", "× NaN or inf")
        await user.press("o")
        await user.sees("2 others")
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
