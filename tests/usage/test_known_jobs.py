"""Jobs whose behaviour is known, on the real cluster."""

import asyncio
import json

import pytest
from msgspec import structs

from svigil.backend.model.ids import JobRef
from svigil.backend.model.samples import Metric, NodeSamples, Recording
from svigil.backend.slurm.resources.usage_query import runs_of_period
from svigil.backend.usage.live import LiveUsage
from svigil.backend.usage.saved_samples import keep
from tests.usage.test_hardware_flags import SPINS, jobstats, samples
from tests.waiting import eventually, until

M = 1 << 20
BURN = """#!/usr/bin/python3
import time
while time.process_time() < 3:
    pass
"""
HOLD = """#!/usr/bin/python3
import os, sys, time
held = b"x" * (int(sys.argv[1]) << 20)
open(f"holding-{os.getpid()}", "w").close()
while not os.path.exists("stop"):
    time.sleep(0.2)
"""
LAGGARD = """#!/bin/bash
touch "started-$SLURM_NODEID"
while [[ ! -e stop ]]; do [[ $SLURM_NODEID = 0 ]] || sleep 1; done
"""
CROWD = """#!/usr/bin/python3
import hashlib, os, threading
def work(data=bytes(1 << 24)):
    while not os.path.exists("stop"):
        hashlib.sha256(data)
os.nice(19)
for _ in range(4):
    threading.Thread(target=work).start()
open("started", "w").close()
"""
FAULTS = """#!/usr/bin/python3
import mmap, os, time
while not os.path.exists("go"):
    time.sleep(0.1)
for _ in range(10):
    mmap.mmap(-1, 5000 * mmap.PAGESIZE)[:: mmap.PAGESIZE] = bytes(5000)
time.sleep(300)
"""
SHELL = "#!/bin/sh\n"


def ended(lab, job):
    """Until accounting has it all. It can hear of a short job's end some seconds before it hears of its start."""

    def whole():
        records = lab.run("sacct", "-nP", "-j", job, "-o", "JobID,Eligible,End")
        return f"{job}.batch" in records and "Unknown" not in records

    until(whole, timeout=120)


def holding(lab, megabytes, tasks, *options):
    """A job whose tasks hold that much each, once Slurm has seen them do so."""
    program = lab.write("hold", HOLD)
    job = lab.submit(f"--ntasks={tasks}", *options, "--wrap", f"srun {program} {megabytes}")
    until(lambda: len(list(lab.work.glob("holding-*"))) == tasks and f"{job}.0" in lab.accounted(job))
    until(lambda: lab.run("sstat", "-nP", "-j", f"{job}.0", "-o", "MaxRSS", check=False).endswith(("K", "M")))
    return job


def sampler_states(lab, job):
    lines = lab.run("sacct", "-nP", "-j", job, "-o", "JobName,State,ExitCode").splitlines()
    return [line.partition("|")[2] for line in lines if line.startswith("svigil-sampler")]


async def live_usage(cluster, job):
    [(_, [task])] = await cluster.find([JobRef.parse(job)])
    return LiveUsage(cluster, task)


def test_a_busy_loop_is_efficient_and_a_sleeper_is_flagged(lab):
    lab.configure('[usage]\njudge_after = "2s"\nlow_cpu = 0.02')
    busy = lab.submit("-c", "2", "-t", "10", lab.write("burn", BURN))
    sleeper = lab.submit("-c", "2", "--mem=8G", "--wrap", "sleep 5")
    for job in (busy, sleeper):
        ended(lab, job)
    worked, slept = lab.json("report", busy, sleeper)["jobs"]
    assert worked["cpu_efficiency"] * 2 * worked["elapsed"] == pytest.approx(3, abs=0.3)
    assert worked["time_efficiency"] == pytest.approx(worked["elapsed"] / 600, abs=1e-5)
    assert "low_cpu" not in worked["flags"]
    assert slept["cpu_efficiency"] < 0.02 and slept["flags"] == ["low_cpu", "memory_overasked"]


def test_memory_held_by_four_tasks_is_their_total(lab):
    job = holding(lab, 100, 4, "--nodes=1", "--mem=1000M")
    [running] = lab.json("report", job)["jobs"]
    lab.write("stop", "")
    ended(lab, job)
    [done] = lab.json(*lab.remote, "report", job)["jobs"]
    for found in (running, done):
        assert 400 * M < found["memory"] < 480 * M and 0.4 < found["memory_efficiency"] < 0.48
    assert (done["gpu_use"], done["executable"]) == (None, "hold")


def test_an_idle_node_is_named_and_the_sampler_leaves_no_mark_on_the_job(lab):
    lab.needs("full_overlap")
    job = lab.submit("-N2", "-n2", "--gpus-per-task=1", "--wrap", f"srun {lab.write('laggard', LAGGARD)}")
    until(lambda: len(list(lab.work.glob("started-*"))) == 2)
    idle = lab.run("scontrol", "show", "hostnames", lab.run("squeue", "-h", "-j", job, "-o", "%N")).split()[1]
    [sampled] = lab.json("report", job, "--sample", "8s")["jobs"]
    lab.write("stop", "")
    ended(lab, job)
    assert sampled["evidence"]["imbalance"].startswith(f"{idle} lags")
    assert sampled["sampled"]["absent"]["metadata"] == "no Lustre" and sampled["sampled"]["metadata_rate"] is None
    assert sampler_states(lab, job) == ["COMPLETED|0:0"]
    assert lab.run("sacct", "-nPX", "-j", job, "-o", "State,DerivedExitCode") == "COMPLETED|0:0"
    later = lab.svigil("report", job).stdout
    assert f"{idle} lags" in later and "CPU, cores" in later and "no InfiniBand device" in later


def test_more_busy_threads_than_cores_are_seen(lab):
    lab.needs("full_overlap")
    job = lab.submit("-c", "1", lab.write("crowd", CROWD))
    until((lab.work / "started").exists)
    [found] = lab.json("report", job, "--sample", "5s")["jobs"]
    assert "1 process with" in found["evidence"]["oversubscribed"]


def with_gpus(lab, rows, *words):
    """svigil's output, where nvidia-smi prints what that shell code does."""
    lab.write("bin/nvidia-smi", f"#!/bin/sh\n{rows}")
    return lab.run("env", f"PATH={lab.work}/bin:{lab.run('printenv', 'PATH')}", lab.program, *words)


def test_only_the_jobs_own_gpu_is_judged(lab):
    lab.needs("full_overlap")
    lab.configure('[usage]\njudge_after = "1s"')
    job = lab.submit("--gpus=1", "--wrap", "sleep 300")
    lab.wait_for(job, "RUNNING")
    rows = "echo \"$CUDA_VISIBLE_DEVICES, GPU-a, 7, 512\"; echo '9, GPU-b, 100, 9'"
    [found] = json.loads(with_gpus(lab, rows, "report", job, "--sample", "5s", "--json"))["jobs"]
    assert (found["gpu_use"], found["evidence"]["low_gpu"]) == (0.07, "1 GPU 7% busy on average while sampled")


def test_every_gpu_and_rank_is_seen_where_the_nodes_have_different_numbers(lab):
    lab.needs("full_overlap")
    task = "touch started-$SLURM_PROCID; exec python3 -c 'import time; time.sleep(300)' --token=hunter2hunter2"
    job = lab.submit("-N2", "-n5", "--gpus-per-task=1", "--wrap", f"srun {lab.write('task', SHELL + task)}")
    until(lambda: len(list(lab.work.glob("started-*"))) == 5)
    rows = 'for n in 0 1 2 3; do echo "$n, GPU-$n, $((n == 2 ? 0 : 90)), 512, 97871, 30, 400.00, 700.00"; done'
    [found] = json.loads(with_gpus(lab, rows, "report", job, "--sample", "5s", "--json"))["jobs"]
    sampled = found["sampled"]
    assert len(sampled["gpus"]) == 5 and found["evidence"]["idle_gpu"].startswith("GPU 2 of node")
    assert found["gpu_energy"] == pytest.approx(5 * 400 * sampled["seconds"], rel=0.5)
    assert [each["rank"] for each in sampled["processes"] if each["command"].startswith("python3")] == [0, 1, 2, 3, 4]
    later = lab.svigil("report", job).stdout
    assert "limit 700W" in later and "python3 -c" in later and "hunter2" not in later + json.dumps(found)
    until(lambda: sampler_states(lab, job) == ["COMPLETED|0:0"] * 2)


async def test_an_ordinary_users_counts_match_a_known_workload(lab, cluster):
    lab.needs("full_overlap")
    job = lab.submit(lab.write("faults", FAULTS))
    lab.wait_for(job, "RUNNING")
    live = await live_usage(cluster, job)
    sampler = asyncio.create_task(live.sample(1))
    [node] = (await eventually(lambda: live.view.sampled.nodes)).values()
    why = node.absent.get(Metric.PAGE_FAULTS, "")

    def faults():
        [node] = live.view.sampled.nodes.values()
        return sum(each.values.get(Metric.PAGE_FAULTS, 0) * each.seconds for each in node.samples)

    try:
        if "forbidden" in why:
            pytest.skip(why)
        lab.write("go", "")
        await eventually(lambda: faults() >= 49_000)
    finally:
        sampler.cancel()
        await asyncio.gather(sampler, return_exceptions=True)
    assert faults() == pytest.approx(50_000, rel=0.25)


async def test_spinning_gpus_are_flagged_and_explain_a_silence(lab, cluster):
    """The samples are made up, since it would take half a minute to gather enough."""
    lab.configure('stall_after = "2s"')
    job = lab.submit("--gpus=1", "--wrap", "seq -f 'step %g/5000' 120; nice -19 sh -c 'while :; do :; done'")
    until(lambda: f"{job}.batch" in lab.accounted(job) and list(lab.work.glob("*.out")))
    task = (await live_usage(cluster, job)).task
    spin = tuple(structs.replace(each, at=each.at + task.started) for each in samples(SPINS))
    await keep(cluster.store, task, Recording({"node1": NodeSamples(1, spin, gpus={"0": spin})}))
    evidence = until(lambda: lab.json("report", job)["jobs"][0]["evidence"].get("gpu_spinning"))
    assert evidence.startswith("1 GPU fully busy at 20% of full power")
    assert "1 GPU fully busy" in lab.svigil("diagnose", job).stdout


def test_jobstats_summary_is_read_from_accounting(lab):
    job = lab.submit("--hold", "--gpus=2", "--nodes=1", "--wrap", "true")
    lab.admin("scontrol", "update", f"JobId={job}", f"AdminComment={jobstats({'0': 80, '1': 40}, seconds=1)}")
    lab.run("scontrol", "release", job)
    ended(lab, job)
    [found] = lab.json("report", job)["jobs"]
    assert (found["gpu_use"], [gpu["use"] for gpu in found["jobstats"]["gpus"]]) == (0.6, [0.8, 0.4])


async def test_a_component_of_a_heterogeneous_job_is_sampled_on_its_own_nodes(lab, cluster):
    lab.needs("full_overlap")
    job = lab.submit("-w", "node1", ":", "-w", "node2", "--wrap", "sleep 300")
    lab.wait_for(job, "RUNNING")
    live = await live_usage(cluster, f"{job}+1")
    await live.sample(1, 0)
    assert list(live.view.sampled.nodes) == ["node2"]


async def test_the_sampler_leaves_when_the_job_nears_its_memory_limit(lab, cluster):
    lab.needs("full_overlap")
    job = lab.submit("--mem=250M", "--wrap", f"until [ -e go ]; do sleep 0.2; done; {lab.write('hold', HOLD)} 200")
    lab.wait_for(job, "RUNNING")
    live = await live_usage(cluster, job)
    sampler = asyncio.create_task(live.sample(1))
    await eventually(lambda: live.view.sampled.nodes)
    lab.write("go", "")
    await asyncio.wait_for(sampler, 60)
    assert "too close to its memory limit" in live.view.remark and lab.states(job) == {job: "RUNNING"}


async def test_the_sampler_holds_up_no_step_and_outlives_signals_but_not_the_job(lab, cluster):
    lab.needs("full_overlap")
    script = "trap : USR1; until [ -e go ]; do sleep 0.2; done; srun --exclusive --mem=500M --gpus=4 true"
    job = lab.submit("--gpus=4", "--mem=500M", "--wrap", script)
    lab.wait_for(job, "RUNNING")
    live = await live_usage(cluster, job)
    sampler = asyncio.create_task(live.sample(1))
    await eventually(lambda: live.view.sampled.nodes)
    lab.run("scancel", "--signal=USR1", job)
    signalled = live.view.sampled
    await eventually(lambda: live.view.sampled != signalled)
    lab.write("go", "")
    await asyncio.wait_for(sampler, 60)
    ended(lab, job)
    assert lab.run("sacct", "-nPX", "-j", job, "-o", "State,DerivedExitCode") == "COMPLETED|0:0"
    assert lab.accounted(job)[f"{job}.1"] == "COMPLETED"


async def test_sstat_follows_one_task_of_an_array_without_the_sampler(lab, cluster):
    lab.needs("full_overlap")
    program = lab.write("hold", HOLD)
    sweep = lab.submit("--array=1,2", "--wrap", f"exec {program} ${{SLURM_ARRAY_TASK_ID}}00")
    until(lambda: len(list(lab.work.glob("holding-*"))) == 2)
    live = await live_usage(cluster, f"{sweep}_2")
    assert live.task.raw_id == sweep
    sampler = asyncio.create_task(live.sample(1))
    await eventually(lambda: live.view.sampled.nodes)
    await live.poll(live.task, 0.01)
    await cluster.close()
    await asyncio.gather(sampler, return_exceptions=True)
    [polled], [sampled] = live.view.polled.nodes.values(), live.view.sampled.nodes.values()
    assert 200 * M < sampled.samples[0].values[Metric.MEMORY] < 220 * M
    assert polled.samples[0].values[Metric.MEMORY] == pytest.approx(sampled.samples[0].values[Metric.MEMORY], abs=4 * M)
    until(lambda: sampler_states(lab, sweep) == ["COMPLETED|0:0"])


def test_no_sampler_is_started_when_read_only_or_near_the_memory_limit(lab):
    job = holding(lab, 200, 1, "--mem=250M")
    for flags, why in ((["--read-only"], "read-only"), ([], "too close to its memory limit")):
        result = lab.svigil(*flags, "report", job, "--sample", "10s")
        assert result.returncode == 1 and why in result.stderr
    assert sampler_states(lab, job) == []


def test_lost_hours_get_their_cause_from_the_log(lab):
    oom = "echo 'torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB'; sleep 2; exit 1"
    job = lab.submit("--gpus=4", "--nodes=1", "--wrap", oom)
    ended(lab, job)
    result = lab.svigil("report", "--since", "2m", "--json")
    lost = {row["name"]: row for row in json.loads(result.stdout)["period"]["lost"]}
    assert lost["gpu_oom"]["gpu_hours"] >= 4 * 2 / 3600 - 1e-5


async def test_a_job_that_began_before_the_period_counts_with_all_its_steps(lab, cluster):
    job = lab.submit("--wrap", f"srun {lab.write('burn', BURN)}; touch burnt; until [ -e stop ]; do sleep 0.2; done")
    until((lab.work / "burnt").exists, timeout=120)
    burnt = (lab.work / "burnt").stat().st_mtime
    await eventually(lambda: cluster.link.now() > burnt + 5)
    lab.write("stop", "")
    ended(lab, job)
    await cluster.slurm.site()
    runs = await runs_of_period(cluster.slurm, cluster.link.now() - burnt - 2)
    assert [run.cpu_time > 3 for run in runs if run.task.id == job] == [True]


async def test_a_job_in_a_hidden_partition_has_live_usage(strict_lab, strict_cluster):
    job = holding(strict_lab, 100, 1, "--partition=interactive")
    live = await live_usage(strict_cluster, job)

    async def memory():
        await live.poll(live.task, 0.01)
        polled = live.view.polled.nodes.get("job")
        return polled and not live.view.problem and polled.samples[-1].values.get(Metric.MEMORY)

    assert 100 * M < await eventually(memory, every=2) < 150 * M
