"""What each task is expected to do, by the best source that there is."""

import asyncio
import logging
import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from statistics import median

from svigil.backend import clock
from svigil.backend.cluster import Cluster
from svigil.backend.errors import HostError, InputError
from svigil.backend.forecast.expectations import Expectation, read_comment
from svigil.backend.forecast.history import History, PastRun, rate_key, typical
from svigil.backend.forecast.measurements import estimate_for_job
from svigil.backend.link import side_by_side
from svigil.backend.model.jobs import Job, Phase, Task
from svigil.backend.model.progress import Estimate, Prior
from svigil.backend.model.reading import Reading
from svigil.backend.model.text import counted
from svigil.backend.slurm.batch.submissions import SUBMISSIONS
from svigil.backend.store import JobShelf

log = logging.getLogger(__name__)

EXPECTATIONS = JobShelf("estimates", dict[str, Expectation])  # by task id; a job's own id covers all its tasks
REREAD = 60  # seconds within which an estimate that another instance set shows here
FEWEST_SIBLINGS = 3
LOOKUPS = 20  # in the measurement cache at a time; each can cost Slurm a query for the job's script
LOOKUP_PATIENCE = 5


class Estimates:
    def __init__(self, cluster: Cluster) -> None:
        self.notices: tuple[str, ...] = ()  # comments that cannot be read
        self._cluster = cluster
        self._history = History(cluster.store)
        self._jobs: Sequence[Job] = ()
        self._tasks: dict[str, tuple[Job, Task]] = {}
        self._units: dict[str, str] = {}
        self._expected: dict[str, dict[str, Expectation]] = {}
        self._measured: dict[str, Estimate | None] = {}
        self._siblings: dict[tuple[str, bool, str], Estimate] = {}
        self._finished: dict[tuple[str, str], Prior] = {}  # by array and unit
        self._rate_keys: dict[tuple[str, str], str | None] = {}
        self._read_at = -math.inf

    async def refresh(self, jobs: Sequence[Job], readings: Mapping[str, Reading]) -> None:
        """A store that is full or hung costs only the estimates that lie in it."""
        if jobs is not self._jobs:
            self._adopt(jobs)
        self._units = {key: r.trace.latest.unit for key, r in readings.items() if r.trace and key in self._tasks}
        finished = self._compare({key: readings[key] for key in self._units})
        if due := clock.monotonic() - self._read_at >= REREAD:
            self._read_at = clock.monotonic()
        try:
            await side_by_side(
                self._read_expectations([j for j in jobs if (due and j.active) or j.id not in self._expected]),
                self._history.load({key for key in self._rate_keys.values() if key}, again=due),
                self._read_measurements(),
            )
            await self._history.add(finished)
        except HostError as error:
            log.warning("estimates are not shared: %s", error)

    def for_task(self, job: Job, task: Task) -> Estimate | None:
        """The rate and the total each come from the first source that has one."""
        sources = [estimate for estimate in self._sources(job, task) if estimate and (estimate.rate or estimate.total)]
        priors = (self._finished.get((job.id, self._units.get(task.id, ""))), *(each.prior for each in sources))
        prior = next(filter(None, priors), None) if task.active and task.step is None else None
        if not sources:
            return Estimate(source=prior.source, prior=prior) if prior else None
        paced = next((estimate for estimate in sources if estimate.rate), sources[0])
        sized = next((estimate for estimate in sources if estimate.total), sources[0])
        return Estimate(rate=paced.rate, total=sized.total, source=paced.source, firm=sized.firm, prior=prior)

    def expected(self, job: Job, scope: str) -> Expectation | None:
        """What the user set for the job or the task with that id."""
        return self._expected.get(job.id, {}).get(scope)

    async def expect(self, job: Job, scope: str, expectation: Expectation | None) -> None:
        """Set or clear an estimate, here and in the user's other instances. One for a whole job replaces its tasks'."""
        stored = {} if scope == job.id else (await EXPECTATIONS.read(self._cluster.store, [job])).get(job.id, {})
        updated = {key: value for key, value in (stored | {scope: expectation}).items() if value}
        await EXPECTATIONS.write(self._cluster.store, [(job, updated)])
        self._expected[job.id] = updated

    def _sources(self, job: Job, task: Task) -> Iterator[Estimate | None]:
        for scope in (task.id, task.parent_id, job.id):
            if told := self.expected(job, scope):
                yield Estimate(rate=told.rate, total=told.total, source="your estimate", firm=True)
        if isinstance(said := _commented(task.comment or job.tasks[0].comment), Expectation):
            yield Estimate(rate=said.rate, total=said.total, source="the job's comment", firm=True)
        yield self._measured.get(job.id)
        if (unit := self._units.get(task.id)) is not None:
            if key := self._rate_keys.get((task.id, unit)):
                yield self._history.estimate(key, job)
            yield self._siblings.get((job.id, task.step is None, unit))

    def _adopt(self, jobs: Sequence[Job]) -> None:
        self._jobs = jobs
        self._tasks = {task.id: (job, task) for job in jobs for task in job.tasks + job.steps}
        self._expected = {job.id: self._expected[job.id] for job in jobs if job.id in self._expected}
        self._measured = {job.id: self._measured[job.id] for job in jobs if job.id in self._measured}
        self._rate_keys = {key: value for key, value in self._rate_keys.items() if key[0] in self._tasks}
        self.notices = tuple(
            f"The comment of job {job.id} gives no estimate: {error}"
            for job in jobs
            if job.active and isinstance(error := _commented(job.tasks[0].comment), InputError)
        )

    def _compare(self, readings: Mapping[str, Reading]) -> dict[str, list[PastRun]]:
        """Work out the siblings' medians. Gives the rates of the jobs that have ended, by their keys."""
        siblings: dict[tuple[str, bool, str], list[float]] = defaultdict(list)
        done: dict[tuple[str, str], list[Prior]] = defaultdict(list)
        ended: dict[tuple[str, str, float], list[Prior]] = defaultdict(list)
        for task_id, reading in readings.items():
            (job, task) = self._tasks[task_id]
            unit = self._units[task_id]
            if (task_id, unit) not in self._rate_keys:
                self._rate_keys[task_id, unit] = rate_key(job, task, unit)
            if not (reading.forecast and reading.forecast.settled and (rate := reading.forecast.rate)):
                continue
            run = Prior(rate, reading.forecast.pauses, "")
            if task.step is None and _ran_its_course(task):
                done[job.id, unit].append(run)
            # Steps that follow one another are different programs.
            if task.phase is Phase.RUNNING or (task.step is None and _ran_its_course(task)):
                siblings[job.id, task.step is None, unit].append(rate)
            if not job.active and _ran_its_course(task) and (key := self._rate_keys[task_id, unit]):
                ended[key, job.id, job.submitted].append(run)
        self._siblings = {
            kin: Estimate(rate=float(f"{median(rates):.3g}"), source="siblings' median")
            for kin, rates in siblings.items()
            if len(rates) >= FEWEST_SIBLINGS
        }
        self._finished = {kin: typical(runs, counted(len(runs), "finished sibling")) for kin, runs in done.items()}
        finished = defaultdict(list)
        for (key, job_id, submitted), runs in ended.items():
            usual = typical(runs)
            finished[key].append(PastRun(job_id, submitted, usual.rate, usual.pauses))
        return finished

    async def _read_measurements(self) -> None:
        """Once for each job that runs and shows progress: what was known at its submission, or else the cache."""
        moving = (self._tasks[task_id][0] for task_id in self._units)
        jobs = {job.id: job for job in moving if job.active and job.id not in self._measured}
        submissions = await SUBMISSIONS.read(self._cluster.store, jobs.values())
        self._measured |= {job_id: known.estimate for job_id, known in submissions.items() if known.estimate}
        with suppress(TimeoutError):
            async with asyncio.timeout(LOOKUP_PATIENCE):
                for job in [job for job in jobs.values() if job.id not in self._measured][:LOOKUPS]:
                    self._measured[job.id] = None  # one that hangs is not tried again
                    self._measured[job.id] = await estimate_for_job(self._cluster, job)

    async def _read_expectations(self, jobs: Sequence[Job]) -> None:
        before = {job.id: self._expected.setdefault(job.id, {}) for job in jobs}
        for job_id, stored in (await EXPECTATIONS.read(self._cluster.store, jobs)).items():
            if self._expected.get(job_id) is before[job_id]:  # else the user has set another meanwhile
                self._expected[job_id] = stored


def _ran_its_course(task: Task) -> bool:
    return task.phase is Phase.COMPLETED or task.timed_out


@lru_cache(maxsize=256)
def _commented(comment: str) -> Expectation | InputError:
    try:
        return read_comment(comment)
    except InputError as error:
        return error
