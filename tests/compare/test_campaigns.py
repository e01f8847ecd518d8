"""A shell loop around sbatch, as one piece of work."""

import json

from svigil.backend.compare.campaigns import campaigns_of
from svigil.backend.model.jobs import Job, Phase, Task
from svigil.backend.model.lineage import Lineage
from tests.actions.scenes import await_runs, ended
from tests.tui.driver import monitor

SCRIPT = '#!/bin/bash\nbs=$2\necho "$1 $bs" >> runs\necho "step 1 loss=0.$1"\n[ $bs -lt 256 ]\n'


def job(number, line, at=0, name="run.sh", folder="/w"):
    task = Task(id=str(number), job_id=str(number), name=name, submit_line=f"sbatch {line}", work_dir=folder)
    return Job(id=task.id, name=name, state="PENDING", phase=Phase.PENDING, submitted=at, tasks=(task,), tally={})


def found(*jobs):
    return {campaign.name: len(campaign.job_ids) for campaign in campaigns_of(jobs, Lineage())}


def test_what_makes_a_campaign_and_what_does_not():
    loop = [job(n, f"-J lr_0.0{n} run.sh", name=f"lr_0.0{n}") for n in range(1, 5)]
    chain = [job(n, f"-d afterok:{n - 1} s{n}.sh", name=f"stage{n}") for n in range(11, 15)]
    again = [job(n, "run.sh", at=at) for at in (900, 5000) for n in range(at, at + 4)]

    assert found(*loop, *chain, *again) == {"lr": 4, "stage": 4, "run.sh@900": 4, "run.sh@5000": 4}
    assert found(*loop[:3]) == {}
    assert found(*(job(n, "run.sh", at=600 * n) for n in range(9))) == {}
    assert found(*(job(n, "run.sh", folder=f"/{n}") for n in range(9))) == {}


def loop(lab):
    lab.needs("submit_line")
    lab.clear_history()
    lab.write("run.sh", SCRIPT)
    jobs = [lab.submit("run.sh", str(seed), bs) for bs in ("64", "256") for seed in (1, 2, 3)]
    for each in jobs:
        ended(lab, each)
    return jobs


def test_commands_take_its_name_or_a_range_and_set_changes_one_argument_of_its_failures(lab):
    jobs = loop(lab)
    span = f"{jobs[0]}-{jobs[-1]}"

    assert {each["campaign"] for each in lab.json("jobs")["jobs"]} == {"run.sh"}
    assert len(lab.json("diagnose", span)["tasks"]) == 6
    watched = json.loads(lab.svigil("watch", "run.sh", "--json").stdout)
    assert (watched["exit_code"], watched["summary"]["failed"], watched["events"][0]["parameters"]["bs"]) == (4, 3, 256)
    assert lab.svigil("watch", "run.sh").returncode == 0
    assert "It has: $1, bs" in lab.svigil("requeue", span, "--set", "lr=1", "--yes").stderr
    assert "Your campaigns are: run.sh" in lab.svigil("cancel", "rum.sh", "--yes").stderr

    result = lab.svigil("requeue", "run.sh", "--set", "bs=32", "--yes")

    assert result.returncode == 0, result.stdout + result.stderr
    assert [line for line in await_runs(lab, 9) if line.endswith(" 32")] == ["1 32", "2 32", "3 32"]
    ended(lab, str(int(jobs[-1]) + 3))
    for name in ("run.sh", span):
        ranked = lab.json("compare", name)["runs"]
        assert sorted(run["parameters"].get("bs", 0) for run in ranked) == [32] * 3 + [64] * 3, (name, ranked)


async def test_it_is_one_row_whose_requeue_reaches_only_the_failures(lab):
    jobs = loop(lab)
    async with monitor(lab.cluster, size=(100, 30)) as user:
        await user.sees("3 failed 3 done", "6 jobs", "bs=256")

        await user.press("r")
        await user.sees(f"Requeue {', '.join(jobs[3:])} (run.sh)")
        await user.press("escape", "F")
        await user.until(lambda: user.screen.count("run.sh  done after") == 3)
        await user.press("f", *"bs=256", "enter")

        await user.until(lambda: "done after" not in user.screen and user.screen.count("run.sh  failed after") == 3)
