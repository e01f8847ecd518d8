"""Accounting stores `?` for each character that its database's encoding lacks. These are put back from elsewhere."""

import posixpath
import re
from collections.abc import Sequence
from contextlib import suppress

from svigil.backend.errors import HostError, SlurmError
from svigil.backend.model.jobs import Job
from svigil.backend.slurm.client import Slurm
from svigil.backend.store import JobShelf

COMMANDS = JobShelf("commands", str)
# A lone one after a letter or a slash is more likely a glob's or a URL's own.
_LOST = re.compile(r"\?\?|(?<![\w/*$])\?", re.ASCII)
_FOREIGN = re.compile(r"(?:[^\x00-\x7f]|\?)+")


def has_lost(text: str) -> bool:
    return bool(_LOST.search(text))


def is_copy(stored: str, exact: str) -> bool:
    """Whether accounting could have made the one of the other."""
    return _FOREIGN.sub("?", stored) == _FOREIGN.sub("?", exact)


def restored(line: str, exact: str) -> str:
    """With the words of `exact`, which ends as the line does, in place of those that accounting has damaged."""
    spare = exact.split()
    parts = re.split(r"(\s+)", line)
    for place in reversed(range(len(parts))):
        for number in reversed(range(len(spare)) if "?" in parts[place] else ()):
            word = spare[number]
            tail = "/".join(word.split("/")[-1 - parts[place].removeprefix("./").count("/") :])
            if same := next(
                (each for each in (word, tail, posixpath.join(".", tail)) if is_copy(parts[place], each)), ""
            ):
                parts[place] = same
                del spare[number:]
                break
    return "".join(parts)


async def exact_commands(slurm: Slurm, jobs: Sequence[Job]) -> dict[str, str]:
    """By job id: the command line as the controller has or had it, for those of which accounting has a `?`."""
    damaged = [job for job in jobs if any("?" in task.submit_line for task in job.tasks + job.attempts)]
    known: dict[str, str] = {}
    with suppress(HostError):
        known = await COMMANDS.read(slurm.store, damaged)
    found = []
    for job in damaged:
        if job.id not in known and (task := next((task for task in job.tasks if task.queued), None)):
            found.append((job, await _submit_line(slurm, task.raw_id) or task.command))
    with suppress(HostError):
        await COMMANDS.write(slurm.store, found)
    return known | {job.id: command for job, command in found}


async def _submit_line(slurm: Slurm, raw_id: str) -> str:
    if (await slurm.site()).features.shows_submit_line:
        with suppress(SlurmError):
            if line := re.search(r"(?m)^ +SubmitLine=(.*)", await slurm.ask(["scontrol", "show", "job", raw_id])):
                return line[1]
    return ""
