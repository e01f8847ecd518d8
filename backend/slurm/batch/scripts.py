"""A job's script as it was submitted, from wherever that is still to be had."""

import posixpath
import re
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress

from svigil.backend.errors import HostError, SlurmError
from svigil.backend.model.jobs import Job, Task
from svigil.backend.probe.host import files
from svigil.backend.probe.secrets import mask
from svigil.backend.slurm.batch.options import read_submit_line
from svigil.backend.slurm.client import Slurm
from svigil.backend.store import JobShelf

SCRIPTS = JobShelf("scripts", str)
MAX_BYTES = 4 << 20  # Slurm's own default limit
CLOCK_SLACK = 2  # seconds between a file server's clock and the controller's
Source = Callable[[Slurm, Sequence[Job]], Awaitable[dict[str, str]]]


async def fetch_scripts(slurm: Slurm, jobs: Sequence[Job], *, ask_controller: bool = True) -> dict[str, str]:
    """By job id; a script that is lost is left out. Each job that is still queued can cost one request."""
    if ask_controller:
        return await _fetch(slurm, jobs, (_from_controller, _from_accounting, _from_unchanged_file))
    return await _fetch(slurm, jobs, (_from_older_file, _from_unchanged_file, _from_accounting))


async def save_unchanged_files(slurm: Slurm, jobs: Sequence[Job]) -> None:
    """Keep the scripts whose files are still as they were submitted. That asks Slurm nothing."""
    await _fetch(slurm, jobs, (_from_older_file,))


async def _fetch(slurm: Slurm, jobs: Sequence[Job], sources: Sequence[Source]) -> dict[str, str]:
    scripts: dict[str, str] = {}
    with suppress(HostError):
        scripts = await SCRIPTS.read(slurm.store, jobs)
    to_keep = []
    for source in sources:
        if missing := [job for job in jobs if job.tasks[0].batch and job.id not in scripts]:
            with suppress(SlurmError, HostError):
                scripts |= await source(slurm, missing)
        # The other sources can be wrong, so they must not stand in for a copy that the controller still has.
        is_exact = source in (_from_controller, _from_older_file)
        to_keep += [job for job in missing if job.id in scripts and (is_exact or not any(t.queued for t in job.tasks))]
    with suppress(HostError):
        await SCRIPTS.write(
            slurm.store, [(job, scripts[job.id]) for job in to_keep if mask(scripts[job.id]) == scripts[job.id]]
        )
    return scripts


async def accounting_keeps_scripts(slurm: Slurm) -> bool:
    return "job_script" in (await slurm.site()).settings.get("AccountingStoreFlags", "")


def script_path(task: Task) -> str | None:
    """The file that was given to sbatch, as far as Slurm's records tell."""
    options, words = read_submit_line(task.submit_line, task.name)
    if "wrap" in options or not task.batch:
        return None
    # Command may have the script's arguments behind its path, and the path may have spaces of its own.
    if not words:
        path = re.sub(r"(\.[a-zA-Z]\w*) .*", r"\1", task.command, flags=re.DOTALL)
    elif task.command.endswith(words[0].removeprefix("./")):
        path = task.command
    else:
        path = task.command.partition(" ")[0]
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


async def _from_older_file(slurm: Slurm, jobs: Sequence[Job]) -> dict[str, str]:
    return await _from_file(slurm, jobs, -CLOCK_SLACK)


async def _from_unchanged_file(slurm: Slurm, jobs: Sequence[Job]) -> dict[str, str]:
    """A file that was edited in the very second of its submission looks unchanged too."""
    return await _from_file(slurm, jobs, 1)


async def _from_file(slurm: Slurm, jobs: Sequence[Job], slack: float) -> dict[str, str]:
    wanted = {job.id: (path, job.submitted + slack) for job in jobs if (path := script_path(job.tasks[0]))}
    texts = await slurm.link.remote(files.read_unchanged)(wanted=wanted, limit=MAX_BYTES)
    return {job_id: script for job_id, script in texts.items() if script.startswith("#!")}
