"""What `svigil submit --wait` shows of its job."""

import asyncio
import time
from collections import Counter

from svigil.backend.cluster import Cluster
from svigil.backend.errors import SvigilError
from svigil.backend.model.ids import JobRef
from svigil.backend.model.jobs import Job, Phase
from svigil.backend.model.text import plain, plain_lines
from svigil.backend.model.units import format_clock
from svigil.backend.slurm import interactive
from svigil.backend.slurm.reasons import why_waiting
from svigil.backend.submit.waiting import exit_status, log_tail, unsuccessful, wait_for
from svigil.tui.cli.terminal import StatusLine

CANCEL_FOR = 30  # seconds in which to get through to the controller


async def follow(cluster: Cluster, job_id: str, status: StatusLine) -> int:
    """The job's exit status."""
    latest: tuple[list[Job], SvigilError | None] = [], None

    def report(jobs: list[Job], outage: SvigilError | None) -> None:
        nonlocal latest
        latest = jobs, outage
        status.show(describe(job_id, *latest, cluster.link.now()))

    waiting = asyncio.create_task(wait_for(cluster, job_id, report))
    try:
        while not (await asyncio.wait([waiting], timeout=1))[0]:
            if any(latest):
                report(*latest)  # the clock runs between polls
    finally:
        waiting.cancel()
    jobs = waiting.result()
    status.keep()
    for task in unsuccessful(jobs)[:1]:
        if task.started and not task.logs:
            status.say(plain(task.log_note))
        for path in task.logs if task.started else ():
            lines = await log_tail(cluster, path)
            said = f"{path} was never written." if lines is None else f"{path} {'ends:' if lines else 'is empty.'}"
            status.say("\n  ".join([plain(said), *map(plain_lines, lines or ())]))
    return exit_status(jobs)


def describe(job_id: str, jobs: list[Job], outage: SvigilError | None, now: float) -> str:
    tasks = [task for job in jobs for task in job.tasks]
    if outage or not tasks:
        return f"Job {job_id}: {f'no news, trying again. {outage}' if outage else 'not listed by Slurm'}"
    started = min((task.started for task in tasks if task.started), default=None)
    ended = now if any(task.active for task in tasks) else max(task.ended or 0 for task in tasks)
    clock = "" if started is None else f" · {format_clock(ended - started)}"
    if jobs[0].is_array:
        tally = Counter(jobs[0].tally)
        return f"Job {job_id}: {', '.join(f'{tally[phase]:,} {phase}' for phase in Phase if tally[phase])}{clock}"
    task = (unsuccessful(jobs) or tasks)[0]
    state = task.state + f" (attempt {task.restarts + 1})" * bool(task.restarts)
    if task.phase is Phase.PENDING:
        return f"Job {job_id}: {', '.join(filter(None, [state, why_waiting(task)]))}"
    if task.phase is Phase.FAILED and task.exit_code:
        state += f" with exit code {task.exit_code}"
    limit = f" of {format_clock(task.time_limit)}" if task.time_limit and task.active and clock else ""
    return f"Job {job_id}: {state}{clock}{limit}"


async def cancel_job(cluster: Cluster, job_id: str, status: StatusLine) -> None:
    deadline = time.monotonic() + CANCEL_FOR
    while True:
        try:
            await interactive.cancel(cluster.slurm, job_id)
            found = await cluster.find([JobRef(job_id)])
            if not any(task.active and task.state != "COMPLETING" for _, tasks in found for task in tasks):
                status.say(f"Job {job_id} is cancelled.")
                return
            problem = "Slurm still runs it"
        except SvigilError as error:
            problem = error.message
        if time.monotonic() > deadline:
            status.say(plain(f"Job {job_id} could NOT be cancelled: {problem}. Run `svigil cancel {job_id}`."))
            return
        await asyncio.sleep(3)
