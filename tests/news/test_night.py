"""A night on the real cluster with two projects, and the morning after it."""

import os

import pytest

from tests.actions.scenes import ended, flag, latest_job, listed
from tests.jobs import python, submit
from tests.tui.driver import monitor
from tests.waiting import until

TRAIN = """
import sys
lr = float(sys.argv[2])
for step in range(1, 41):
    if lr > 5 and step == 9:
        raise ValueError("no such shard")
    print(f"step {step}/40 val_loss={lr + 1 / step:.4f}")
"""
ETL = "import sys\nif int(sys.argv[2]) > 100:\n    raise ValueError('no such shard')\n"


def in_folder(lab, folder, body, *options, name):
    script = lab.write(f"{folder}/{name}", f"#!/bin/bash\n{body}\n")
    job = lab.submit("-D", lab.work / folder, *options, script)
    ended(lab, job)
    return job


@pytest.fixture
def night(lab):
    """The ids of the sweep, of the job that worked and of the one that crashed."""
    lab.clear_history()
    python(lab, "vit/train.py", TRAIN)
    python(lab, "distill/etl.py", ETL)
    lab.run("mkdir", "vit/.git", "vit/jobs")
    worked = in_folder(lab, "distill", "python3 etl.py --workers 8", name="etl.sh")
    assert [(item["kind"], item["title"]) for item in lab.json("news")["items"]] == [
        ("succeeded", f"etl.sh {worked} succeeded")
    ]
    rates = "RATES=(0.3 0.1 0.2 9)\npython3 ../train.py --lr ${RATES[$SLURM_ARRAY_TASK_ID]}"
    sweep = in_folder(lab, "vit/jobs", rates, "--array=0-3", "--gpus=1", name="sweep.sh")
    crashed = in_folder(lab, "distill", "python3 etl.py --workers 512", name="etl.sh")
    listed(lab, crashed)
    return sweep, worked, crashed


def test_the_news_is_told_by_project_and_once_on_whichever_machine(lab, night):
    sweep, worked, crashed = night
    assert {job["project"] for job in lab.json("jobs")["jobs"]} == {"vit", "distill"}
    assert sorted(line["project"] for line in lab.json("jobs")["needs_you"]) == ["distill", "vit"]
    assert [job["id"] for job in lab.json("jobs", "--project", "vit")["jobs"]] == [sweep]
    assert "Your projects are: distill, vit" in lab.svigil("jobs", "--project", "vat").stderr
    assert {item["project"] for item in lab.json("news", "--project", "vit")["items"]} == {"vit"}

    items = lab.json(*lab.remote, "news")["items"]
    assert [(item["project"], item["kind"], item["ids"]) for item in items] == [
        ("distill", "failed", [crashed]),
        ("vit", "failed", [f"{sweep}_3"]),
        ("vit", "won", [f"{sweep}_1"]),
        ("vit", "ended", [sweep]),
    ]
    assert items[0]["changed"].startswith(f"Changed since {worked} worked: workers 8 → 512")
    assert (items[1]["verb"], items[2]["title"]) == ("requeue", f"lr=0.1 won sweep.sh {sweep}")
    assert lab.json("news")["items"] == [] and "Nothing has happened" in lab.svigil("news").stdout
    assert f"svigil requeue {crashed}" in lab.svigil("news", "--since", "1h").stdout

    until(lambda: lab.run("date", "+%s") > str(lab.json("jobs", crashed)["jobs"][0]["tasks"][0]["ended"]))
    mended = in_folder(lab, "distill", "python3 etl.py --workers 64", name="etl.sh")
    listed(lab, mended)
    assert [line["project"] for line in lab.json("jobs", "--fresh")["needs_you"]] == ["vit"]
    assert "1 needs you" in lab.svigil("jobs").stdout
    assert [item["ids"] for item in lab.json("news")["items"]] == [[mended]]


async def test_the_monitor_opens_with_a_line_of_it_and_its_page_has_the_keys(lab, night):
    _, worked, crashed = night
    async with monitor(lab.cluster, size=(80, 24)) as user:
        await user.sees("Since ", "2 failed", "S news", "2 need you", f"distill: etl.sh {crashed}")
        await user.press("S")
        await user.sees("lr=0.1 won", "no such shard", f"Changed since {worked} worked", "r requeue", "v compare")
        await user.press("r")
        await user.sees(f"Requeue {crashed}")
        await user.press("escape", "v")
        await user.sees("Compare", "val_loss ↓")
        await user.press("escape")
        await user.until(lambda: "Needs you" in user.screen and "S news" not in user.screen)
        await user.type("fdistill")
        await user.press("enter")
        await user.until(lambda: {job.id for job in user.board.selection.jobs} == {worked, crashed})
    assert lab.json("news")["items"] == []


async def test_a_monitor_that_nobody_touches_uses_up_no_news(lab, night):
    async with monitor(lab.cluster) as user:
        await user.sees("S news")
    assert len(lab.json("news")["items"]) == 4


def test_a_start_and_a_trouble_of_a_running_job_are_told_once(lab):
    lab.clear_history()
    lab.json("news")
    job = submit(lab, "for n in $(seq 9); do echo step $n/99 loss nan; done; until [ -e go ]; do sleep 0.2; done")
    until(lambda: lab.json("jobs")["needs_you"])
    assert [item["kind"] for item in lab.json("news")["items"]] == ["warning", "started"]
    assert lab.json("news")["items"] == []
    flag(lab, "go")
    ended(lab, latest_job(lab))
    assert [item["ids"] for item in lab.json("news")["items"]] == [[job]]


def test_the_news_adds_at_most_one_query_to_accounting(lab, night):
    calls = lab.work / "calls"
    lab.write("bin/sacct", f'#!/bin/sh\necho >> {calls}\nexec {lab.which("sacct")} "$@"\n')
    lab.configure(f'default_cluster = "here"\n[clusters.here]\nsetup = "PATH={lab.work}/bin:$PATH"\n')

    def queries(*command):
        lab.run("rm", "-rf", lab.state, calls)
        lab.json(*command)
        return os.path.getsize(calls)

    assert queries("news") <= queries("jobs") + 1
