"""What a poll costs as an array grows: `PYTHONPATH=.dev:. python -m tests.benchmarks.ledger_size`."""

import asyncio
import statistics
import time
import tracemalloc

from svigil.backend.events.announcer import Announcer
from svigil.backend.model.scope import Scope
from svigil.backend.model.snapshot import Snapshot
from svigil.backend.slurm.client import Slurm
from svigil.backend.slurm.queue.ledger import Ledger
from tests.slurm.queue.simulated import SimulatedSlurm


class Timed(SimulatedSlurm):
    """Keeps count of the time that goes into making up Slurm's answers."""

    spent = 0.0

    async def run(self, argv, **options):
        began = time.process_time()
        output = await super().run(argv, **options)
        self.spent += time.process_time() - began
        return output

    async def cost(self, work):
        began = time.process_time() - self.spent
        await work
        return time.process_time() - self.spent - began


async def measure(size):
    slurm, ended = Timed(), size * 9 // 10
    slurm.submit("7", size)
    for index in range(ended):
        slurm.start(f"7_{index}", pause=0)
        slurm.end(f"7_{index}", "COMPLETED", pause=0)
    slurm.wait(1000)
    for index in range(ended, ended + 64):
        slurm.start(f"7_{index}", pause=0)
    slurm.wait(1)
    ledger, announcer, polls, looks = Ledger(Slurm(slurm), Scope.recent(86400)), Announcer(0), [], []

    async def announce():
        announcer.consider(Snapshot(cluster="", taken_at=slurm.time, queue=ledger.queue))

    first = await slurm.cost(ledger.poll(15))
    for index in range(ended, ended + 9):
        slurm.end(f"7_{index}", "FAILED")
        slurm.start(f"7_{index + 64}", pause=15)
        polls.append(await slurm.cost(ledger.poll(15)))
        looks.append(await slurm.cost(announce()))
    tracemalloc.start()
    await (ledger := Ledger(Slurm(slurm), Scope.recent(86400))).poll(15)
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    poll, look = (statistics.median(times) * 1000 for times in (polls, looks))
    print(f"{size:7,} tasks: first {first:.2f} s, later {poll:.0f} ms, events {look:.0f} ms, holds {held / 1e6:.0f} MB")


if __name__ == "__main__":
    for tasks in (1_000, 10_000, 100_000):
        asyncio.run(measure(tasks))
