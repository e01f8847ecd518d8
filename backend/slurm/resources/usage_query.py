"""What accounting says that each run used. The output is read as it comes, so a long history takes little memory."""

import asyncio
import codecs
from collections.abc import AsyncIterator, Container, Iterable, Sequence
from contextlib import aclosing, suppress
from math import inf

from msgspec import structs

from svigil.backend.errors import SlurmError
from svigil.backend.link import Output
from svigil.backend.model.ids import JobRef
from svigil.backend.model.jobs import Phase
from svigil.backend.model.usage import AttemptUsage, share
from svigil.backend.probe.host import commands
from svigil.backend.slurm import values
from svigil.backend.slurm.client import NEUTRAL, Slurm, failure_of
from svigil.backend.slurm.queue import sacct
from svigil.backend.slurm.queue.periods import shorter_period
from svigil.backend.slurm.resources import sstat
from svigil.backend.slurm.resources.jobstats import filled_in, jobstats_in
from svigil.backend.slurm.resources.steps import USE_FIELDS, Step, measured, step_in
from svigil.backend.slurm.values import Fields

FIELDS = (*sacct.FIELDS, "Eligible", "ElapsedRaw", "TotalCPU", "AdminComment", *USE_FIELDS)
TIMEOUT = 600
IDS_AT_ONCE = 500
MOST_WINDOWS = 50  # the queries that one report may make for its period
OVERLAP = 5  # seconds, since sacct reads the clock a little later than svigil
MOST_ASKED_LIVE = 32  # running tasks for which one report troubles the nodes


class UsageRows:
    """Collects rows, in which each job's record is followed by its steps'."""

    def __init__(self, also_steps: Container[int | None] = ()) -> None:
        self._also_steps = also_steps  # the numbers of the steps that are wanted as runs of their own
        self._done: list[AttemptUsage] = []
        self._open: list[tuple[AttemptUsage, list[Step]]] = []  # still running
        self._current: tuple[AttemptUsage, list[Step]] | None = None

    def add(self, rows: Iterable[Fields]) -> None:
        for row in rows:
            parent, _, step_name = row["JobID"].partition(".")
            if not step_name:
                self._close()
                self._current = (run, []) if (run := _run(row)) else None
            elif self._current and self._current[0].task.id == parent and row["JobName"] not in sacct.OWN_STEP_NAMES:
                job, steps = self._current
                steps.append(step_in(row))
                if row["State"] == "OUT_OF_MEMORY":  # the job itself may be merely FAILED, or even COMPLETED
                    self._current = structs.replace(job, out_of_memory=True), steps
                if step_name.isdecimal() and int(step_name) in self._also_steps and (run := _run(row)):
                    task = structs.replace(run.task, time_limit=job.task.time_limit)
                    self._keep(structs.replace(run, task=task, queue_wait=None), steps[-1:])

    async def with_live_use(self, slurm: Slurm, max_age: float) -> list[AttemptUsage]:
        self._close()
        if 0 < len(self._open) <= MOST_ASKED_LIVE:
            with suppress(SlurmError):  # their use stays unknown
                at, uses = await sstat.running_steps(slurm, (run.task for run, _ in self._open), max_age)
                self._open = [
                    (
                        structs.replace(run, elapsed=round(run.task.elapsed(at))),  # the two answers can differ in age
                        [structs.replace(step, use=step.use or uses.get(step.id)) for step in steps],
                    )
                    for run, steps in self._open
                ]
        return self.all()

    def all(self) -> list[AttemptUsage]:
        self._close()
        return self._done + [measured(run, steps) for run, steps in self._open]

    def _close(self) -> None:
        if self._current:
            self._keep(*self._current)
            self._current = None

    def _keep(self, run: AttemptUsage, steps: list[Step]) -> None:
        if run.task.phase is Phase.RUNNING:
            self._open.append((run, steps))
        else:  # a step that was lost with its node never ends
            self._done.append(filled_in(measured(run, [step for step in steps if step.use])))


async def runs_of_period(slurm: Slurm, seconds: float) -> list[AttemptUsage]:
    """Every attempt that ran in that time, whole. The use of those that still run is known if they are few."""
    found: dict[tuple[str, float | None], AttemptUsage] = {}
    early = set()
    async for start, window in _windows(slurm, seconds):
        runs = window.all()
        found |= {(run.task.id, run.task.started): run for run in runs if run.task.started}
        # sacct leaves out the steps that ended before a window, so what straddles its start is asked for again.
        early |= {run.task.id for run in runs if (run.task.started or inf) < start and run.task.ended}
    running = [run.task for run in found.values() if run.task.phase is Phase.RUNNING]
    whole = window
    if early or any((task.started or 0) < start for task in running):
        ids = sorted(early | {task.id for task in running} if len(running) <= MOST_ASKED_LIVE else early)
        whole = UsageRows()
        for first in range(0, len(ids), IDS_AT_ONCE):
            await _read(slurm, sacct.of_jobs(ids[first : first + IDS_AT_ONCE]), whole)
    by_attempt = {(run.task.id, run.task.started): run for run in await whole.with_live_use(slurm, 0)}
    return [by_attempt.get(attempt, run) for attempt, run in found.items()]


async def _windows(slurm: Slurm, seconds: float) -> AsyncIterator[tuple[float, UsageRows]]:
    """The start and the runs of each part of a period, oldest first. A site that sets no limit gets one part."""
    start = slurm.link.now() - seconds
    left = length = seconds
    while True:
        later = max(0, left - length)
        try:
            runs = await _read(slurm, sacct.of_last(left, but_for=later), UsageRows())
        except SlurmError as error:
            length = await shorter_period(slurm, length, error)
            if seconds > MOST_WINDOWS * length:
                raise
            continue
        yield start, runs
        if not later:
            return
        start += length - OVERLAP
        left = slurm.link.now() - start


async def runs_of_jobs(
    slurm: Slurm, refs: Sequence[JobRef], max_age: float = 0, *, is_live: bool = True
) -> list[AttemptUsage]:
    """Every attempt of those jobs, and of older ones with their ids. A timed query has a `max_age`.

    If `is_live`, the nodes are asked what the running ones have used.
    """
    # Accounting can pick one task out of an array, which saves reading thousands.
    ids = {str(ref).partition(".")[0] if ref.spans and "[" not in str(ref) else ref.leader for ref in refs}
    filters = [*sacct.of_jobs(sorted(ids)), f"--user={(await slurm.link.host()).user}"]
    runs = UsageRows({ref.step for ref in refs})
    if max_age:
        argv, fields = await _query(slurm, filters)
        runs.add(values.rows((await slurm.shared(argv, max_age)).checked(), fields))
    else:
        await _read(slurm, filters, runs)
    return await runs.with_live_use(slurm, max_age) if is_live else runs.all()


async def _query(slurm: Slurm, filters: Sequence[str]) -> tuple[list[str], list[str]]:
    if not (await slurm.site()).has_accounting:
        raise SlurmError(
            "Accounting is off on this cluster, so Slurm keeps no record of what jobs used",
            "A running job can still be measured: press u in the monitor.",
        )
    fields = [*FIELDS, *await sacct.available(slurm, sacct.NEWER_FIELDS)]
    return sacct.command(fields, *filters), fields


async def _read(slurm: Slurm, filters: Sequence[str], runs: UsageRows) -> UsageRows:
    argv, fields = await _query(slurm, filters)
    decoder = codecs.getincrementaldecoder("utf-8")("surrogateescape")
    rest = ""
    status = None
    try:
        async with (
            asyncio.timeout(TIMEOUT),
            aclosing(slurm.link.stream(commands.stream)(argv=argv, **NEUTRAL)) as out,
        ):
            async for piece in out:
                if isinstance(piece, int):
                    status = piece
                    continue
                text = rest + decoder.decode(piece)
                unfinished = text.count(values.SEPARATOR) % len(fields)
                rest = values.SEPARATOR.join(text.rsplit(values.SEPARATOR, unfinished + 1)[-unfinished - 1 :])
                runs.add(values.rows(text[: len(text) - len(rest)], fields))
    except TimeoutError:
        raise SlurmError(f"sacct gave no answer within {TIMEOUT} s", "Ask for a shorter time with --since.") from None
    if error := failure_of(argv, Output(status, "", rest)):
        raise error
    return runs


def _run(row: Fields) -> AttemptUsage | None:
    if not (task := sacct.task_in(row)):
        return None
    billing = values.tres(row["AllocTRES"]).get("billing")
    eligible = max(values.epoch(row["Eligible"]) or 0, task.submitted or 0)
    return AttemptUsage(
        task=task,
        elapsed=values.integer(row["ElapsedRaw"]) if task.started else 0,
        queue_wait=max(0, task.started - eligible) if task.started and eligible else None,
        out_of_memory=task.out_of_memory,
        node_limit=share(task.memory, task.node_count),
        billing=values.integer(billing) if billing else None,
        # The steps' sum replaces this, which counts svigil's sampler. It stands where a site stores no steps.
        cpu_time=values.duration(row["TotalCPU"]) or None if task.ended else None,
        jobstats=jobstats_in(row["AdminComment"], task.ended - task.started) if task.started and task.ended else None,
    )
