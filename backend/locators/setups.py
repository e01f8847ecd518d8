"""Reads the jobs' scripts, and gives each task its Setup."""

import asyncio
import re
from collections.abc import Iterable, Mapping, Sequence, Set
from typing import NamedTuple

from msgspec import structs

from svigil.backend.cluster import Cluster
from svigil.backend.errors import HostError
from svigil.backend.locators.parameter_tables import ParameterTables
from svigil.backend.locators.search_schedule import SETTING_UP, StartedTasks
from svigil.backend.locators.workflow_files import setup_for
from svigil.backend.model.jobs import Job, Phase, Task
from svigil.backend.model.setup import Setup, Table
from svigil.backend.model.work import work_of
from svigil.backend.probe.logs import search
from svigil.backend.slurm.batch.scripts import fetch_scripts
from svigil.backend.slurm.features import Features
from svigil.backend.slurm.queue.log_paths import Naming, step_with_logs

SCRIPTS_AT_ONCE = 100
FROM_THE_CONTROLLER = 2  # scripts in one poll
QUIET = 20  # seconds without a line in Slurm's log, after which a script is worth a request to the controller
ACCOUNTING_LAG = 30
LONGEST_SCRIPT = 1 << 18
ROUNDS = 3  # since one table may name another


class WorkedOut(NamedTuple):
    setup: Setup
    basis: object  # what it was made from, besides the tables
    tables: Mapping[str, Table]


async def naming_of(cluster: Cluster) -> Naming:
    return Naming((await cluster.link.host()).user, (await cluster.slurm.site()).features, {})


class Setups:
    """The controller is asked for a script only where no other source has it, and the job is quiet or has failed."""

    def __init__(self, cluster: Cluster) -> None:
        self.settled: set[str] = set()  # the ended tasks whose script has been looked for
        self._cluster = cluster
        self._started = StartedTasks()
        self._scripts: dict[str, str] = {}
        self._sought: set[str] = set()  # in the sources that cost the controller nothing
        self._asked: set[str] = set()  # of the controller
        self._tried: set[str] = set()  # at least once, which for a young job may have been too early
        self._environment: dict[str, str] = {}
        self._naming = Naming("", Features(), {})
        self._names_asked: set[str] = set()
        self._setups: dict[str, dict[str, Setup]] = {}  # by job and task
        self._worked_out: dict[str, WorkedOut] = {}  # by task
        self._tables = ParameterTables(cluster)
        self._inputs_read: dict[str, object] = {}  # by task, the occasion on which they last were

    async def refresh(self, jobs: Sequence[Job], wanted: Set[str] = frozenset()) -> None:
        tasks = self._started.of(jobs, wanted)
        by_id = {job.id: job for job in jobs}
        present = dict.fromkeys(task.job_id for task in tasks)
        self._scripts = {job_id: script for job_id, script in self._scripts.items() if job_id in present}
        self._sought &= present.keys()
        self._asked &= present.keys()
        self._tried &= present.keys()
        managed = {task.job_id for task in tasks if work_of(task)}
        self._tried |= managed
        try:
            lacking = (job_id for job_id in present if job_id not in self._scripts and job_id not in managed)
            await self._fetch([by_id[job_id] for job_id in lacking], tasks)
        except HostError:
            await self._update(tasks)  # the logs that Slurm names can be read without the script
            raise
        await self._update(tasks)
        await self._read_inputs(tasks)

    def of(self, job: Job) -> dict[str, Setup]:
        return self._setups.get(job.id, {})

    def with_setups(self, job: Job, setups: dict[str, Setup]) -> Job:
        """A step has its job's, which may tell that its log lies in another folder."""

        def given(task: Task) -> Task:
            setup = setups.get(task.id if task.step is None else task.parent_id)
            return structs.replace(task, setup=setup) if setup and task.phase is not Phase.PENDING else task

        tasks = tuple(map(given, job.tasks))
        moved = {task.id: task for task in tasks if task.setup.step_commands}
        steps = (
            step_with_logs(step, moved[step.parent_id], self._naming) if step.parent_id in moved else step
            for step in job.steps
        )
        return structs.replace(job, tasks=tasks, steps=tuple(map(given, steps)))

    async def _fetch(self, lacking: list[Job], tasks: list[Task]) -> None:
        slurm = self._cluster.slurm
        now = self._cluster.link.now()
        unsought = [job for job in lacking if job.id not in self._sought]
        unsought = sorted(unsought, key=lambda job: job.id in self._tried)[:SCRIPTS_AT_ONCE]
        self._tried.update(job.id for job in unsought)
        found = await fetch_scripts(slurm, unsought, ask_controller=False) if unsought else {}
        self._sought.update(job.id for job in unsought if now - job.submitted > ACCOUNTING_LAG)
        candidates = {job.id: job for job in lacking if job.id not in found and job.id not in self._asked}
        leads = {task.job_id: task for task in tasks if task.queued and task.job_id in candidates}
        if troubled := [candidates[task.job_id] for task in await self._quiet_or_failed([*leads.values()], now)]:
            found |= await fetch_scripts(slurm, troubled[:FROM_THE_CONTROLLER])
            self._asked.update(job.id for job in troubled[:FROM_THE_CONTROLLER])
        await self.learn_variables(found.values())
        self._scripts |= {job_id: script[:LONGEST_SCRIPT] for job_id, script in found.items()}

    async def learn_variables(self, scripts: Iterable[str]) -> None:
        """Ask the login host for the folders that the scripts name by a variable, such as SCRATCH."""
        names = {name for script in scripts for name in re.findall(r"\$\{?([A-Z_]\w*)", script)}
        if names := names - self._names_asked:
            self._environment |= await self._cluster.link.remote(search.variables)(sorted(names))
            self._names_asked |= names

    async def _quiet_or_failed(self, tasks: list[Task], now: float) -> list[Task]:
        failed = [task for task in tasks if task.phase is Phase.FAILED]
        others = [task for task in tasks if task.phase is not Phase.FAILED][:SCRIPTS_AT_ONCE]
        paths = [path for task in others for path in task.log_paths]
        times = await self._cluster.link.remote(search.changed_at)(paths) if paths else []
        changed_at = dict(zip(paths, times, strict=True))
        patience = min(QUIET, (self._cluster.config.stall_after or QUIET) / 2)

        def is_quiet(task: Task) -> bool:
            signs = [task.started or 0, *(changed_at[path] or 0 for path in task.log_paths)]
            return (task.ended or now) - max(signs) >= patience

        return failed + [task for task in others if is_quiet(task)]

    async def _update(self, tasks: list[Task]) -> None:
        setups: dict[str, dict[str, Setup]] = {}
        found = await self.work_out_all(tasks, self._scripts)
        for task in tasks:
            setups.setdefault(task.job_id, {})[task.id] = found[task.id]
        self._setups = setups
        self.settled = {task.id for task in tasks if not task.active and task.job_id in self._tried}

    async def _read_inputs(self, tasks: list[Task]) -> None:
        """Read a task's inputs at first sight, and once more when its script has had the time to write them."""
        now = self._cluster.link.now()
        unfinished = (task for task in tasks if task.phase is not Phase.COMPLETED)
        readers = [task for task in unfinished if self._setups[task.job_id][task.id].lammps_calls]
        occasions: dict[str, object] = {
            task.id: (self._worked_out[task.id][1:], now - (task.started or 0) > SETTING_UP) for task in readers
        }
        due = [task for task in readers if occasions[task.id] != self._inputs_read.get(task.id)]
        self._inputs_read = occasions  # a file that hangs is not tried again
        if due:
            from svigil.backend.locators.lammps_inputs import with_inputs  # it needs the script's parser

            bare = []
            for task in due:
                script = self._scripts.get(task.job_id, "")
                bare.append((task, await self.work_out(task, script, self._worked_out[task.id].tables)))
            for task, setup in zip(due, await with_inputs(self._cluster, bare), strict=True):
                self._setups[task.job_id][task.id] = setup
                self._worked_out[task.id] = self._worked_out[task.id]._replace(setup=setup)

    async def work_out_all(self, tasks: Sequence[Task], scripts: Mapping[str, str]) -> dict[str, Setup]:
        """Return each task's setup, with what its tables say. One that nothing has changed for is not made again."""
        self._worked_out = {task.id: self._worked_out[task.id] for task in tasks if task.id in self._worked_out}
        paths: dict[str, Sequence[str]] = {}
        # One task of each job goes ahead and names the tables, which spares the others a round without them.
        scouts = {task.job_id: task for task in tasks if task.spans and task.id not in self._worked_out}
        for batch in (list(scouts.values()), tasks):
            for _ in range(ROUNDS):
                await self._tables.refresh((task, self._paths_of(task, paths)) for task in batch)
                batch = [task for task in batch if await self._names_new_tables(task, scripts, paths)]
        self._tables.forget_all_but({path for each in self._worked_out.values() for path in each.setup.tables})
        return {task.id: self._worked_out[task.id].setup for task in tasks}

    def _paths_of(self, task: Task, by_job: Mapping[str, Sequence[str]]) -> Sequence[str]:
        """Return the task's tables, or else those of a sibling."""
        known = self._worked_out.get(task.id)
        return known.setup.tables if known else by_job.get(task.job_id, ())

    async def _names_new_tables(self, task: Task, scripts: Mapping[str, str], by_job: dict[str, Sequence[str]]) -> bool:
        """Bring the task's setup up to date, and tell whether it needs a table that it was not given."""
        script = scripts.get(task.job_id, "")
        basis = task.started, task.restarts, task.submit_line, bool(script)
        tables = self._tables.for_task(task, self._paths_of(task, by_job))
        known = self._worked_out.get(task.id)
        if known and known.basis == basis and known.tables == tables:
            return False
        setup = await self.work_out(task, script, tables)
        used = {path: tables[path] for path in setup.tables if path in tables}
        self._worked_out[task.id] = WorkedOut(setup, basis, used)
        by_job[task.job_id] = setup.tables
        return len(used) < len(setup.tables)

    async def work_out(self, task: Task, script: str, tables: Mapping[str, Table] = {}) -> Setup:
        from svigil.backend.script.setup import setup_of  # its parser is not needed for the first frame

        if work := work_of(task):
            return setup_for(work)
        await asyncio.sleep(0)
        host = await self._cluster.link.host()
        environment = {"HOME": host.home, "USER": host.user, **self._environment}
        self._naming = await naming_of(self._cluster)
        return setup_of(task, script, environment, self._naming, tables)
