"""A job's script as it was submitted, from wherever that is still to be had."""

import posixpath
import re
from collections.abc import Sequence
from contextlib import suppress

from svigil.backend.errors import HostError, SlurmError
from svigil.backend.model.jobs import Job, Task
from svigil.backend.probe.host import files
from svigil.backend.slurm.batch.options import read_submit_line
from svigil.backend.slurm.batch.secrets import holds_secret
from svigil.backend.slurm.client import Slurm
from svigil.backend.store import JobShelf

SCRIPTS = JobShelf("scripts", str)
MAX_BYTES = 4 << 20  # Slurm's own default limit


async def fetch_scripts(slurm: Slurm, jobs: Sequence[Job], *, ask_controller: bool = True) -> dict[str, str]:
    """By job id; a script that is lost is left out. Each job that is still queued can cost one request."""
    known: dict[str, str] = {}
    with suppress(HostError):
        known = await SCRIPTS.read(slurm.store, jobs)
    found: dict[str, str] = {}
    sources = (_from_controller, _from_accounting, _from_unchanged_file)
    for source in sources if ask_controller else (_from_unchanged_file, _from_accounting):
        if missing := [job for job in jobs if job.tasks[0].batch and job.id not in known and job.id not in found]:
            with suppress(SlurmError, HostError):
                found |= await source(slurm, missing)
    # A file that was edited in the second of its submission looks unchanged, so the controller's copy must stay first.
    certain = [job for job in jobs if ask_controller or not any(task.queued for task in job.tasks)]
    with suppress(HostError):
        harmless = [(job, found[job.id]) for job in certain if job.id in found and not holds_secret(found[job.id])]
        await SCRIPTS.write(slurm.store, harmless)
    return known | found


async def accounting_keeps_scripts(slurm: Slurm) -> bool:
    return "job_script" in (await slurm.site()).settings.get("AccountingStoreFlags", "")


def script_path(task: Task) -> str | None:
    """The file that was given to sbatch, as far as Slurm's records tell."""
    options, words = read_submit_line(task.submit_line, task.name)
    if "wrap" in options or not task.batch:
        return None
    # Newer versions put the script's arguments into Command.
    path = (
        task.command
        if not words or task.command.endswith(words[0].removeprefix("./"))
        else task.command.partition(" ")[0]
    )
    return posixpath.join(task.work_dir, path or words[0]) if path or words else None


async def _from_controller(slurm: Slurm, jobs: Sequence[Job]) -> dict[str, str]:
    found = {}
    for job in jobs:
        if raw_id := next((task.raw_id for task in job.tasks if task.queued), None):
            # A failure here leaves the exit status at 0.
            output = await slurm.run(["scontrol", "write", "batch_script", raw_id, "-"])
            if output.stdout.startswith("#!"):
                found[job.id] = output.stdout
    return found


async def _from_accounting(slurm: Slurm, jobs: Sequence[Job]) -> dict[str, str]:
    if not await accounting_keeps_scripts(slurm):
        return {}
    asked = ",".join(f"{job.id}_{job.tasks[0].index}" if job.is_array else job.id for job in jobs)
    output = await slurm.ask(["sacct", "--batch-script", f"--jobs={asked}"])
    parts = re.split(r"(?m)^Batch Script for (\d+(?:\+\d+)?).*\n-+\n", output)[1:]
    pairs = zip(parts[::2], parts[1::2], strict=True)
    return {job_id: script.rstrip("\n") + "\n" for job_id, script in pairs if script.startswith("#!")}


async def _from_unchanged_file(slurm: Slurm, jobs: Sequence[Job]) -> dict[str, str]:
    wanted = {job.id: (path, job.submitted + 1) for job in jobs if (path := script_path(job.tasks[0]))}
    texts = await slurm.link.remote(files.read_unchanged)(wanted=wanted, limit=MAX_BYTES)
    return {job_id: script for job_id, script in texts.items() if script.startswith("#!")}
