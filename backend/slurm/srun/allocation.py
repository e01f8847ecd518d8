"""Runs one command in an allocation of its own, which never outlives the caller."""

import asyncio
import secrets
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import aclosing, asynccontextmanager, suppress

from svigil.backend.errors import SvigilError
from svigil.backend.link import Lane
from svigil.backend.probe.host import commands
from svigil.backend.slurm.batch.environments import THIS_LOGIN
from svigil.backend.slurm.batch.options import spell_options
from svigil.backend.slurm.client import Slurm

NAME = "svigil-estimate"  # each job has a suffix of its own, by which it is cancelled
STARTED = b"svigil: started as job "


def without_suffix(name: str) -> str:
    """NAME for any job or step that `allocation` made, and any other name as it is."""
    return NAME if name.startswith(f"{NAME}-") else name


@asynccontextmanager
async def allocation(
    slurm: Slurm, options: Mapping[str, str], command: Sequence[str], directory: str
) -> AsyncIterator[AsyncIterator[bytes | int]]:
    """Gives srun's output as it comes, and last its exit status. The command's follows a line with STARTED.

    Leaving cancels the job. If the link dies first, the probe ends srun, and srun releases the allocation.
    """
    name = f"{NAME}-{secrets.token_hex(3)}"
    announce = f'echo "{STARTED.decode()}$SLURM_JOB_ID"; exec "$@"'
    argv = ["srun", "--unbuffered", *spell_options({**options, "job-name": name}), "sh", "-c", announce, "sh", *command]
    stream = slurm.link.stream(commands.stream)(argv=argv, cwd=directory, env={"PYTHONUNBUFFERED": "1"}, job=THIS_LOGIN)
    user = (await slurm.link.host()).user
    async with aclosing(stream):
        try:
            yield stream
        finally:
            with suppress(SvigilError, TimeoutError):
                async with asyncio.timeout(20):
                    await slurm.run(["scancel", f"--user={user}", f"--name={name}"], lane=Lane.COMMIT)
