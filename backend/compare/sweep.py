"""Reads the parameters and the curves of every run of some jobs. A refresh reads only what is new."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress

from msgspec import structs

from svigil.backend import clock
from svigil.backend.checkpoints.find import first_starts
from svigil.backend.cluster import Cluster
from svigil.backend.compare.runs import MOST_RUNS, Run, joined_run, tasks_of_runs
from svigil.backend.errors import HostError
from svigil.backend.locators.program_changes import ProgramChanges
from svigil.backend.locators.setups import Setups
from svigil.backend.model.ids import JobRef
from svigil.backend.model.jobs import Phase, Task
from svigil.backend.model.progress import WANDB
from svigil.backend.model.setup import NO_SETUP
from svigil.backend.model.snapshot import Snapshot
from svigil.backend.probe.trackers import wandb_files
from svigil.backend.script.arguments import step_parameters
from svigil.backend.slurm.batch.scripts import fetch_scripts
from svigil.backend.slurm.batch.submissions import SUBMISSIONS, Submission
from svigil.backend.trackers.files.curves import RunFiles, follow
from svigil.backend.trackers.files.finder import TRACKERS, Finder
from svigil.backend.trackers.wandb.files import Finder as WandbFinder

BUDGET = 200_000  # names that one search may list
SEEK_EVERY = 30  # seconds
NEXT_TO_START = 100  # the waiting runs that are worth listing at first


class Sweep:
    def __init__(self, cluster: Cluster, refs: Sequence[JobRef], most_waiting: int = MOST_RUNS) -> None:
        """Of the runs that have yet to start, only the first `most_waiting` are worked out."""
        self.refs = refs
        self.runs: list[Run] = []
        self.unlisted: list[Task] = []  # the others
        self.most_waiting = most_waiting
        self.notes: list[str] = []
        self._cluster = cluster
        self._finder = Finder(cluster.link, BUDGET)
        self._wandb = WandbFinder(cluster.link, cluster.config.wandb.dirs)
        self._scripts: dict[str, str] = {}
        self._submissions: dict[str, Submission] = {}
        self._script_reader = Setups(cluster)
        self._program_changes = ProgramChanges(cluster)
        self._ran_other_code: set[str] = set()
        self._sources: dict[str, tuple[str, RunFiles]] = {}  # by task id
        self._cut: dict[str, RunFiles] = {}  # the same, read only up to a step
        self._until = -math.inf
        self._sought: object = None
        self._sought_at = -math.inf

    async def refresh(self, snapshot: Snapshot, on_news: Callable[[], object] = bool) -> None:
        """`runs` is current whenever `on_news` is called, so that rows can appear as they are read."""
        parts = tasks_of_runs(snapshot, self.refs)
        waiting = [own[0] for own in parts if own[0].phase is Phase.PENDING and not own[0].restarts]
        self.unlisted = waiting[self.most_waiting :]
        left_out = {task.id for task in self.unlisted}
        parts = [own for own in parts if own[0].id not in left_out]
        tasks = await self._with_setups(snapshot, [task for own in parts for task in own])
        state = [(task.id, task.started, task.active, task.log_paths) for task in tasks]
        is_due = clock.monotonic() - self._sought_at >= SEEK_EVERY and any(task.executing for task in tasks)
        if state != self._sought or is_due:
            await self._seek(snapshot, tasks, first_starts(snapshot.jobs))
            self._ran_other_code = await self._program_changes.ran_other_code(tasks)
            self._sought = state
            self._sought_at = clock.monotonic()

        def publish() -> None:
            by_task = {task.id: self._run(task, snapshot) for task in tasks}
            self.runs = [joined_run([by_task[task.id] for task in own]) for own in parts]
            on_news()

        publish()
        sources = {task.id: self._sources[task.id] for task in tasks if task.id in self._sources}
        files = [file for _, own in sources.values() for file in own.files]
        await follow(self._cluster.link, files, None, math.inf, publish)
        # A tracker's file may hold nothing but parameters, while the log has the metrics.
        for task in (task for task in tasks if task.ended and task.id in sources):
            source, own = sources[task.id]
            if source != "log" and not own.names and not own.problem(is_over=True):
                own.noted = own.parameters
                self._use(task, "log").set_files(_logs(task))
                await follow(self._cluster.link, own.files, None, math.inf, publish)

    async def up_to(self, step: float) -> dict[str, RunFiles]:
        """By task id, the curves at that step. Thinning may have lost the best before it, so they are read again."""
        if step < self._until:
            self._cut = {}
        self._until = step
        for run in self.runs:
            self._cut.setdefault(run.task.id, RunFiles()).set_files(
                (each.path, each.format) for each in run.files.files
            )
        await follow(self._cluster.link, [file for own in self._cut.values() for file in own.files], step, math.inf)
        return self._cut

    async def _with_setups(self, snapshot: Snapshot, tasks: list[Task]) -> list[Task]:
        """The monitor follows a script only for tasks that have started, and asks the controller for none."""
        job_ids = {task.job_id for task in tasks} - self._scripts.keys()
        jobs = [job for job in snapshot.whole_jobs or snapshot.jobs if job.id in job_ids]
        self._scripts |= dict.fromkeys(job_ids, "") | await fetch_scripts(self._cluster.slurm, jobs)
        with suppress(HostError):
            self._submissions |= await SUBMISSIONS.read(self._cluster.store, jobs)
        await self._script_reader.learn_variables(self._scripts[job_id] for job_id in job_ids)
        lacking = [t for t in tasks if t.step is None and not (t.setup.folders and t.submit_line)]
        setups = await self._script_reader.work_out_all([*map(self._with_line, lacking)], self._scripts)
        for task in tasks:
            if task.step is not None:
                setups[task.id] = structs.replace(NO_SETUP, parameters=step_parameters(task))
        return [structs.replace(task, setup=setups.get(task.id, task.setup)) for task in tasks]

    def _with_line(self, task: Task) -> Task:
        """Accounting gets a command line late, and before 21.08 never."""
        own = self._submissions.get(task.job_id)
        if task.submit_line or not own:
            return task
        return structs.replace(task, submit_line=" ".join(["sbatch", own.name, *own.arguments]))

    async def _seek(self, snapshot: Snapshot, tasks: list[Task], since: dict[str, float]) -> None:
        started = [task for task in tasks if task.started and task.phase is not Phase.PENDING]
        ids = {task.id for task in started} | {task.parent_id for task in started}
        folders = {task.work_dir for task in started}
        # Other jobs that ran in the same folder have as good a claim to its files.
        rivals = [
            t for job in snapshot.jobs for t in job.tasks if t.started and t.id not in ids and t.work_dir in folders
        ]
        tied = await self._finder.find([*started, *rivals[:MOST_RUNS]], since) if started else {}
        of_wandb = await self._wandb_files(snapshot, started)
        for task in started:
            if task.id in of_wandb:
                self._use(task, WANDB).set_files([(of_wandb[task.id], "wandb")])
            elif tie := tied.get(task.id):
                self._use(task, TRACKERS[tie.runs[0].format] + (", by its time" if tie.is_guess else "")).set_tie(tie)
            else:
                self._use(task, "log").set_files(_logs(task))
        self.notes = [f"{path} could not be read as a store of MLflow's." for path in self._finder.unread]
        if not self._finder.is_whole:
            self.notes.append("The search for metric files was cut short, since the folders hold too much.")
        if self._finder.untied and any(self._sources[task.id][0] == "log" for task in started):
            self.notes.append(
                "Some metric files could be those of several tasks, and are not used. "
                "A folder that is named by the job id or the parameters, or that the log names, would tell."
            )

    async def _wandb_files(self, snapshot: Snapshot, tasks: list[Task]) -> dict[str, str]:
        if not tasks or not self._cluster.config.wandb.enabled:
            return {}
        await self._wandb.look({task.work_dir for task in tasks}, min(task.started or 0 for task in tasks))
        folders = {}
        for task in tasks:
            seen = snapshot.reading(task).wandb
            known = seen.location if seen and seen.location.startswith("/") and not seen.problem else None
            if folder := known or self._wandb.run_of(task, ()):
                folders[task.id] = folder
        paths = await self._cluster.link.remote(wandb_files.files_of)(list(folders.values()))
        return dict(zip(folders, paths, strict=True))

    def _use(self, task: Task, source: str) -> RunFiles:
        known = self._sources.get(task.id)
        self._sources[task.id] = source, known[1] if known else RunFiles()
        return self._sources[task.id][1]

    def _run(self, task: Task, snapshot: Snapshot) -> Run:
        source, files = self._sources.get(task.id) or ("", RunFiles())
        seen = snapshot.reading(task).run
        noted = files.parameters or (seen.parameters if seen else {})
        given = {**self._finder.overrides(task), **dict(task.setup.parameters)}
        parameters = {**given, **{name: value for name, value in noted.items() if name not in given}}
        return Run(task, parameters, source, files, ran_other_code=task.id in self._ran_other_code)


def _logs(task: Task) -> list[tuple[str, str]]:
    """Of a file for each rank, the first's."""
    own = [] if task.shares_log else [log.path for log in task.logs if not log.rank]
    return [(path, "log") for path in own[:4]]
