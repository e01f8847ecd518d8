"""What reading 1,000 runs of 10,000 points takes, beside TensorBoard's own reader."""

import asyncio
import math
import random
import resource
import shutil
import tempfile
import time
from pathlib import Path

from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboardX import SummaryWriter

from svigil.backend.link import Link, LocalTransport
from svigil.backend.trackers.files.curves import RunFiles, follow

RUNS = 1000
POINTS = 10_000
SAMPLE = 20  # of the runs, for TensorBoard's reader


def write_runs(folder):
    noise = random.Random(1)
    with SummaryWriter(str(folder / "first")) as writer:
        for step in range(POINTS):
            writer.add_scalar("val/loss", 100 / (step + 50) + noise.gauss(0, 0.01), step)
    return [next(shutil.copytree(folder / "first", folder / str(number)).iterdir()) for number in range(RUNS)]


async def measure(paths):
    link = Link(LocalTransport())
    runs = [RunFiles() for _ in paths]
    for run, path in zip(runs, paths, strict=True):
        run.set_files([(str(path), "tensorboard")])
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    for name in ("first read", "refresh"):
        began = time.perf_counter()
        await follow(link, [run.files[0] for run in runs], None, math.inf)
        bests = [min(value for *_, value in run.points("val/loss")) for run in runs]
        print(f"svigil, {name}: {time.perf_counter() - began:.1f} s")
    print(f"svigil grew by {(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / 1024:.0f} MB")
    await link.close()
    began = time.perf_counter()
    for path, best in zip(paths[:SAMPLE], bests, strict=False):
        assert best == min(
            each.value for each in EventAccumulator(str(path), {"scalars": 0}).Reload().Scalars("val/loss")
        )
    print(f"EventAccumulator, scaled from {SAMPLE} runs: {(time.perf_counter() - began) * RUNS / SAMPLE:.0f} s")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        asyncio.run(measure(write_runs(Path(temporary))))
