"""What ranking 1,000 runs of 10,000 points takes, beside TensorBoard's own reader."""

import asyncio
import random
import resource
import shutil
import sys
import tempfile
import time
from pathlib import Path

from msgspec.structs import replace
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboardX import SummaryWriter

from svigil.backend.compare.ranking import Question, current_ranking
from svigil.backend.compare.sweep import Sweep
from svigil.backend.demo.commands import PROGRAMS
from svigil.backend.link import Link, LocalTransport
from svigil.backend.model.ids import JobRef
from svigil.backend.model.jobs import Job, Phase, Task
from svigil.backend.model.setup import Setup
from svigil.backend.model.snapshot import Queue, Snapshot
from tests.monitor.queues import cluster_on

RUNS = 1000
POINTS = 10_000
SAMPLE = 20  # of the runs, for TensorBoard's reader


def write_runs(folder):
    noise = random.Random(1)
    with SummaryWriter(str(folder / "first")) as writer:
        for step in range(POINTS):
            writer.add_scalar("val/loss", 100 / (step + 50) + noise.gauss(0, 0.01), step)
    return [shutil.copytree(folder / "first", folder / f"runs/8120_{index}") for index in range(RUNS)]


def tensorboards_best(folder):
    return min(each.value for each in EventAccumulator(str(folder), {"scalars": 0}).Reload().Scalars("val/loss"))


async def measure(root, folders):
    link = Link(
        LocalTransport(["env", f"XDG_STATE_HOME={root}/state", sys.executable]), {name: ["false"] for name in PROGRAMS}
    )
    cluster = cluster_on(link)
    cluster.slurm.store = cluster.store
    sweep = Sweep(cluster, [JobRef("8120")])
    usual = Task(id="", job_id="8120", state="COMPLETED", phase=Phase.COMPLETED, batch=False, work_dir=str(root))
    usual = replace(usual, started=1, ended=time.time(), submit_line="sbatch train.sh")
    tasks = tuple(
        replace(
            usual.narrowed([index]),
            setup=Setup(parameters=(("lr", index // 5), ("seed", index % 5)), folders=(str(root),)),
        )
        for index in range(RUNS)
    )
    job = Job(id="8120", name="sweep", state="COMPLETED", phase=Phase.COMPLETED, submitted=1, tasks=tasks, tally={})
    snapshot = Snapshot(cluster="bench", taken_at=time.time(), queue=Queue(jobs=(job,)))
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    for name in ("first read", "refresh"):
        began = time.perf_counter()
        await sweep.refresh(snapshot)
        ranking = await current_ranking(sweep, snapshot, Question())
        print(f"svigil, {name}: {time.perf_counter() - began:.1f} s")
    print(f"svigil grew by {(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / 1024:.0f} MB")
    await link.close()
    began = time.perf_counter()
    assert {tensorboards_best(folder) for folder in folders[:SAMPLE]} == {run.best for run in ranking.runs}
    print(f"EventAccumulator, scaled from {SAMPLE} runs: {(time.perf_counter() - began) * RUNS / SAMPLE:.0f} s")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        asyncio.run(measure(Path(temporary), write_runs(Path(temporary))))
