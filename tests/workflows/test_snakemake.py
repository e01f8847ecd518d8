"""Real Snakemake with its Slurm plugin, on the real cluster."""

import json
import re
import subprocess
from contextlib import aclosing

import pytest

from svigil.backend.model.scope import Scope
from svigil.backend.monitor.monitor import Monitor
from tests.actions.scenes import flag, unflag
from tests.cluster.harness import python_with
from tests.jobs import python, snapshot_when, submit
from tests.tui.driver import monitor
from tests.waiting import until

SNAKEFILE = """
rule all:
    input: "summary.txt"

rule align:
    output: "aligned/{sample}.txt"
    log: "logs/align/{sample}.log"
    resources: mem_mb=900, runtime=30
    shell: "python3 -u align.py {wildcards.sample} > {log} 2>&1 && touch {output}"

rule summarise:
    input: expand("aligned/{sample}.txt", sample=config["samples"].split(","))
    output: "summary.txt"
    resources: mem_mb=500, runtime=5
    shell: "cat {input} > {output}"
"""
ALIGN = """
import os, sys, time
sample = sys.argv[1]
for step in range(1, 21):
    print(f"step {step}/20")
    while step == 12 and os.path.exists(f"hold-{sample}"):
        time.sleep(0.2)
if os.path.exists(f"once-{sample}"):
    os.remove(f"once-{sample}")
    raise ConnectionError("the reference is not there yet")
if os.path.exists(f"bad-{sample}"):
    raise ValueError(f"{sample} has no reads")
"""


@pytest.fixture(scope="session")
def snakemake():
    program = python_with(["snakemake==9.27.2", "snakemake-executor-plugin-slurm==2.8.0"]).with_name("snakemake")
    patience = "--slurm-init-seconds-before-status-checks 1 --seconds-between-status-checks 1 --latency-wait 1"
    resources = "--default-resources slurm_partition=workq slurm_account=project"
    return f"{program} --executor slurm --jobs 4 {patience} {resources}"


def command(lab, snakemake, samples, options=""):
    lab.write("Snakefile", SNAKEFILE)
    python(lab, "align.py", ALIGN)
    # The plugin removes every variable that begins with SLURM_, and the lab's programs need their SLURM_CONF.
    for name in ("sbatch", "srun", "sacct", "sacctmgr", "squeue", "sinfo", "scontrol", "scancel", "sshare"):
        lab.write(f"bin/{name}", f'#!/bin/sh\nSLURM_CONF={lab.dir}/etc/slurm.conf exec {lab.which(name)} "$@"\n')
    return f"PATH=$PWD/bin:$PATH XDG_CACHE_HOME=$PWD/cache {snakemake} {options} --config samples={samples}"


def workflow_of(lab, job):
    return next((each["workflow"] for each in lab.json("jobs", "--fresh", job)["jobs"] if each["workflow"]), None)


def counts(workflow):
    names = ("done", "running", "pending", "failed")
    return workflow and {rule["name"]: tuple(rule[name] for name in names) for rule in workflow["rules"]}


def children(lab):
    """The tasks of this test's workflows, in the order of their submission."""
    tasks = (task for job in lab.json("jobs", "--fresh")["jobs"] for task in job["tasks"] if task["rule"])
    return sorted(tasks, key=lambda task: int(task["id"]))


async def test_a_head_waits_for_its_rules_and_a_retry_mends_a_failure(lab, snakemake):
    lab.clear_history()
    flag(lab, "hold-A", "once-B")
    head = submit(lab, command(lab, snakemake, "A,B", "--retries 1"), "-J", "variants")
    expected = {"align": (1, 1, 0, 0), "summarise": (0, 0, 1, 0), "all": (0, 0, 1, 0)}
    until(lambda: counts(workflow_of(lab, head)) == expected, timeout=180, every=1)
    [held] = [task for task in children(lab) if task["sample"] == "A"]
    assert [task["outcome"] for task in children(lab) if task["sample"] == "B"] == ["continued", "succeeded"]
    assert f"{lab.work}/logs/align/A.log" in [log["path"] for log in held["logs"]]
    assert (held["progress"]["done"], held["progress"]["total"]) == (12, 20)

    def is_past_the_patience(now):
        return now.taken_at > now.readings[head].moved_at + 6

    snapshot = await snapshot_when(lab, head, is_past_the_patience, stall_after=3)
    assert snapshot.readings[head].awaited == (held["id"],) and not snapshot.concerns
    assert f"Waiting for job {held['id']}" in lab.svigil("diagnose", head).stdout
    assert lab.svigil("requeue", head, "--yes").returncode == 1

    async with monitor(lab.cluster) as user:
        await user.sees("variants", "1 of 4", "Snakemake", "summarise", "head")
        assert "Needs you" not in user.screen
    async with monitor(lab.cluster, size=(80, 24)) as user:
        await user.sees("✓ ● · ✗", " A]", "✓ B")

    unflag(lab, "hold-A")
    assert lab.svigil("watch", head, timeout=180).returncode == 0
    workflow = workflow_of(lab, head)
    assert (workflow["outcome"], workflow["head"]) == ("succeeded", head)
    assert counts(workflow) == {"align": (2, 0, 0, 0), "summarise": (1, 0, 0, 0), "all": (1, 0, 0, 0)}

    lab.configure('[usage]\njudge_after = "1s"\n')
    align, summarise = lab.json("report", head)["rules"]
    assert (align["name"], align["jobs"], align["memory_limit"], align["time_limit"]) == ("align", 3, 900 << 20, 1800)
    assert re.fullmatch(r"mem_mb=[1-5]00, runtime=[1-4]", align["setting"]) and summarise["jobs"] == 1
    report = lab.svigil("report", head).stdout
    assert align["setting"] in report and "Idle CPUs" not in report
    assert {"align", "summarise"} <= {row["name"] for row in lab.json("report")["period"]["names"]}


@pytest.mark.parametrize("stored", ["job_script"], ids=["where accounting keeps no comments"])
async def test_each_failure_that_remains_is_told_and_the_remedy_is_to_rerun_the_head(lab, snakemake, stored):
    lab.clear_history()
    flag(lab, "bad-A", "bad-B", "bad-C")
    with lab.setting("AccountingStoreFlags", stored):
        head = submit(lab, command(lab, snakemake, "A,B,C,D", "--keep-going"), "-J", "variants")
        lab.wait_for(head, "FAILED", timeout=180)
        lab.forget(head)
    assert not lab.run("sacct", "-nXP", "-o", "Comment")

    workflow = workflow_of(lab, head)
    assert (workflow["outcome"], counts(workflow)["align"]) == ("failed", (1, 0, 0, 3))
    failed = [task for task in children(lab) if task["outcome"] == "failed"]
    assert sorted(task["sample"] for task in failed) == ["A", "B", "C"]
    assert {task["remedy"]["command"] for task in failed} == {f"svigil requeue {head} --edited"}
    told = lab.svigil("diagnose", head).stdout
    assert "3 jobs of its workflow failed" in told and "has no reads" in told
    assert (
        f"Rerun its head instead: svigil requeue {head}" in lab.svigil("requeue", failed[0]["id"], "--dry-run").stdout
    )
    lab.configure('default_cluster = "here"\n[clusters.here.recover]\nexit_codes = [1]\n')
    assert json.loads(lab.svigil("watch", failed[0]["id"], "--recover", "--json").stdout)["recovered"] == []

    unflag(lab, "bad-A", "bad-B", "bad-C")
    async with monitor(lab.cluster) as user:
        await user.sees("Needs you", "has no reads", "3 failed")
        await user.press("r")
        await user.sees(f"Requeue {head}", "y requeue")
        await user.press("y")
        await user.until(lambda: (lab.work / "summary.txt").exists(), timeout=120)
        await user.until(lambda: "Needs you" not in user.screen)
    until(lambda: {task["outcome"] for task in children(lab)} == {"continued", "succeeded"}, every=1)


async def test_a_workflow_that_is_run_on_the_login_host_is_one_thing_and_costs_no_request(lab, snakemake):
    lab.clear_history()
    flag(lab, "hold-A", "hold-B")
    argv = lab.as_user("sh", "-c", command(lab, snakemake, "A,B"))
    with subprocess.Popen(argv, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as manager:
        try:
            until(lambda: [task["state"] for task in children(lab)] == ["RUNNING"] * 2, timeout=120, every=1)
            [job, _] = lab.json("jobs")["jobs"]
            assert (job["workflow"]["head"], job["workflow"]["outcome"]) == (None, "running")
            assert counts(job["workflow"])["align"] == (0, 2, 0, 0) and job["workflow"]["finish"] is None
            assert len(lab.json("jobs", job["campaign"])["jobs"]) == 2

            cluster = lab.cluster()
            async with aclosing(Monitor(cluster, Scope.recent(3600))) as follower:
                await follower.poll(600)
                before = lab.requests()
                for _ in range(3):
                    assert (await follower.poll(600)).workflow_of(job["id"])
                assert lab.requests() == before
            await cluster.close()
        finally:
            unflag(lab, "hold-A", "hold-B")
        assert manager.wait(180) == 0
    assert workflow_of(lab, job["id"])["outcome"] == "succeeded"
