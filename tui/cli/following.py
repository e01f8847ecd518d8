"""What `svigil submit --wait` shows of its job."""

import asyncio

from svigil.backend import clock
from svigil.backend.actions.execution.execute import carry_out
from svigil.backend.actions.intents import Cancel
from svigil.backend.actions.registry import VERBS, look, make_plan
from svigil.backend.cluster import Cluster
from svigil.backend.errors import InputError, SvigilError
from svigil.backend.model.ids import JobRef
from svigil.backend.model.jobs import Job, Phase, Task
from svigil.backend.model.scope import Scope
from svigil.backend.model.text import listed, plain, plain_lines
from svigil.backend.model.units import format_clock
from svigil.backend.model.verdict import Outcome, leading
from svigil.backend.monitor.one_snapshot import one_snapshot
from svigil.backend.slurm.queue.ledger import JUST_NOW
from svigil.backend.slurm.reasons import why_waiting
from svigil.backend.submit.waiting import exit_status, log_tail, successors, unsuccessful, wait_for
from svigil.tui.cli.terminal import StatusLine
from svigil.tui.cli.verdicts import cases_in, text_of

CANCEL_FOR = 30  # seconds in which to get through to the controller


class Follower:
    """Follows a job, and then the reruns and follow-ons that svigil has made of it."""

    def __init__(self, cluster: Cluster, job_id: str, status: StatusLine) -> None:
        self.job_ids = [job_id]  # yet to end
        self.outcome: Outcome | None = None  # of the job that ended last, once that is known
        self._cluster = cluster
        self._status = status

    async def follow(self) -> int:
        """The exit status."""
        while self.job_ids:
            jobs = await self._until_ended(self.job_ids[0])
            verdicts = await self._verdicts(self.job_ids[0])
            if code := exit_status(jobs):
                if not (heirs := await successors(self._cluster, jobs)):
                    await self._show_logs(unsuccessful(jobs)[0])
                    self._status.say(verdicts)
                    return code
                self._status.say(f"It goes on as job {listed(heirs)}.")
                self.job_ids += heirs
            else:
                self._status.say(verdicts)
            self.job_ids.pop(0)
        return 0

    async def cancel(self) -> None:
        deadline = clock.monotonic() + CANCEL_FOR
        refs = [JobRef(job_id) for job_id in self.job_ids]
        while True:
            try:
                context = await look(self._cluster, VERBS["cancel"], refs)
                entry = await carry_out(self._cluster, context, make_plan(context, Cancel()), "command")
                self._status.say(plain(f"Job {entry.summary}."))
                return
            except InputError as over:
                self._status.say(plain(over.message))
                return
            except SvigilError as error:
                if clock.monotonic() > deadline:
                    names = " ".join(self.job_ids)
                    self._status.say(
                        plain(f"Job {names} is NOT cancelled: {error.message}. Run `svigil cancel {names}`.")
                    )
                    return
            await asyncio.sleep(2)

    async def _until_ended(self, job_id: str) -> list[Job]:
        latest: tuple[list[Job], SvigilError | None] = [], None

        def report(jobs: list[Job], outage: SvigilError | None) -> None:
            nonlocal latest
            latest = jobs, outage
            self._status.show(describe(job_id, jobs, outage, self._cluster.link.now()))

        waiting = asyncio.create_task(wait_for(self._cluster, job_id, report))
        try:
            while not (await asyncio.wait([waiting], timeout=1))[0]:
                if any(latest):
                    report(*latest)  # the clock runs between polls
        finally:
            waiting.cancel()
        self._status.keep()
        return waiting.result()

    async def _verdicts(self, job_id: str) -> str:
        """Return the job's verdicts as text. Its exit code stands even if they cannot be had."""
        refs = [JobRef(job_id)]
        self.outcome = None
        try:
            snapshot = await one_snapshot(self._cluster, Scope.only(refs), JUST_NOW)
            cases = cases_in(snapshot, refs)
        except SvigilError as error:
            return plain(f"Its logs could not be checked: {error}")
        self.outcome = leading(snapshot.total).published
        return text_of(cases)

    async def _show_logs(self, task: Task) -> None:
        self._status.say(plain(task.log_note))
        for path in task.log_paths if task.started else ():
            lines = await log_tail(self._cluster, path)
            said = f"{path} was never written." if lines is None else f"{path} {'ends:' if lines else 'is empty.'}"
            self._status.say("\n  ".join([plain(said), *map(plain_lines, lines or ())]))


def describe(job_id: str, jobs: list[Job], outage: SvigilError | None, now: float) -> str:
    tasks = [task for job in jobs for task in job.tasks]
    if outage or not tasks:
        return f"Job {job_id}: {f'no news, trying again. {outage}' if outage else 'not listed by Slurm'}"
    started = min((task.started for task in tasks if task.started), default=None)
    ended = now if any(task.active for task in tasks) else max(task.ended or 0 for task in tasks)
    clock = "" if started is None else f" · {format_clock(ended - started)}"
    if jobs[0].is_array:
        tally = jobs[0].tally
        return f"Job {job_id}: {', '.join(f'{tally[phase]:,} {phase}' for phase in Phase if tally.get(phase))}{clock}"
    task = (unsuccessful(jobs) or tasks)[0]
    state = f"{task.state} (attempt {task.restarts + 1})" if task.restarts and not task.cron else task.state
    if task.phase is Phase.PENDING:
        return f"Job {job_id}: {', '.join(filter(None, [state, why_waiting(task)]))}"
    if task.exited_with_error and task.exit_code:
        state += f" with exit code {task.exit_code}"
    limit = f" of {format_clock(task.time_limit)}" if task.time_limit and task.active and clock else ""
    return f"Job {job_id}: {state}{clock}{limit}"
