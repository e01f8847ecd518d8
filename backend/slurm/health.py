"""The lightest questions that show whether Slurm's two services answer. Each raises SlurmError if not."""

from svigil.backend.slurm.client import Slurm
from svigil.backend.slurm.queue.squeue import MINE

TIMEOUT = 30


async def ask_controller(slurm: Slurm) -> None:
    await slurm.ask([*MINE, "--states=CONFIGURING", "--format=%i"], TIMEOUT)


async def ask_accounting(slurm: Slurm) -> None:
    await slurm.ask(["sacct", "--noheader", "--allocations", "--starttime=now-60", "--format=JobID"], TIMEOUT)
