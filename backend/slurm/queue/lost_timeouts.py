"""Gives a requeued attempt its timeout back.

Older versions of Slurm rewrite the attempt's state to REQUEUED, and its end to the moment of the requeue. The record
of its batch step stays as it was.
"""

from contextlib import suppress

from msgspec import structs

from svigil.backend.errors import SlurmError
from svigil.backend.model.jobs import Phase, Task
from svigil.backend.slurm import values
from svigil.backend.slurm.client import Slurm
from svigil.backend.slurm.queue import sacct
from svigil.backend.slurm.queue.site_rules import Graces

FIELDS = ("JobID", "State", "Start", "End", "ExitCode")
# Slurm's SIGTERM may reach a program before it reaches the script, which then exits with the program's 143.
# sacct prints that code as 15.
TERMINATED = (15, 143)


async def with_timeouts(slurm: Slurm, graces: Graces, rows: list[Task]) -> list[Task]:
    """Accounting is asked again only about a job with an attempt that seems to have used up its time."""
    late = [row for row in rows if row.was_requeued and row.started and row.ended and _overrun(row) >= 0]
    if not late:
        return rows
    stops: dict[str, list[tuple[float, float]]] = {}
    with suppress(SlurmError):
        stops = await _stopped_scripts(slurm, {row.leader_id for row in late})
    restored = {}
    for run in late:
        for started, ended in stops.get(run.id, ()):
            timed_out = structs.replace(run, state="TIMEOUT", phase=Phase.FAILED, ended=ended)
            is_its_script = (run.started or 0) <= started < (run.ended or 0)
            if is_its_script and _overrun(timed_out) >= await graces.of(run.partition):
                restored[run.id, run.started] = timed_out
    return [restored.get((row.id, row.started), row) for row in rows]


async def _stopped_scripts(slurm: Slurm, job_ids: set[str]) -> dict[str, list[tuple[float, float]]]:
    """By task, the start and end of each run of its script that Slurm stopped."""
    found: dict[str, list[tuple[float, float]]] = {}
    for row in values.rows(await slurm.ask(sacct.command(FIELDS, *sacct.of_jobs(sorted(job_ids)))), FIELDS):
        task_id, _, step = row["JobID"].strip().partition(".")
        started, ended = values.epoch(row["Start"]), values.epoch(row["End"])
        exit_code, _ = values.exit_status(row["ExitCode"])
        was_stopped = row["State"].startswith("CANCELLED") or exit_code in TERMINATED
        if step == "batch" and was_stopped and started and ended:
            found.setdefault(task_id, []).append((started, ended))
    return found


def _overrun(run: Task) -> float:
    """Seconds for which an ended attempt ran past its limit; negative if it did not."""
    return run.elapsed(0) - run.time_limit if run.time_limit else -1
