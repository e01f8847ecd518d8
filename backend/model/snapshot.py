"""Everything that the screen, the watcher and the JSON show, at one moment."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from itertools import islice

from msgspec import Struct, field, structs

from svigil.backend.errors import InputError, SlurmError, SvigilError
from svigil.backend.model.campaigns import Campaign
from svigil.backend.model.findings import Concern
from svigil.backend.model.ids import JobRef, job_of
from svigil.backend.model.jobs import Job, Phase, Task
from svigil.backend.model.lineage import Lineage
from svigil.backend.model.parameters import Parameters, differing, shared, typed
from svigil.backend.model.progress import Parameter
from svigil.backend.model.reading import UNREAD, Reading
from svigil.backend.model.text import listed
from svigil.backend.model.units import format_duration
from svigil.backend.model.verdict import BY_RECORD, Outcome, Verdict
from svigil.backend.model.workflows import Workflow

MOST_SIBLINGS = 1000  # of an array or a campaign, whose parameters the monitor shows


class Queue(Struct, frozen=True, kw_only=True, dict=True):
    """The user's jobs. Never polled, stale and empty are three different things."""

    jobs: tuple[Job, ...] = ()
    polled_at: float | None = None  # when Slurm last answered; None if it never has
    outage: SvigilError | None = None  # why `jobs` is stale
    accounting_outage: SvigilError | None = None  # why ended jobs and steps may be missing
    gpus_in_use: int = 0
    has_history: bool = False  # accounting has been read in full, and not only the controller
    history_reach: float | None = None  # how far back it was read, where the site allows less than was wanted
    expects_accounting: bool = True  # the cluster has any
    unrecorded: Mapping[str, frozenset[int | None]] = field(default_factory=dict)  # by job: ends that it has yet to get
    unknown: tuple[JobRef, ...] = ()  # those that were named, and that Slurm does not have as far as it can be asked

    @property
    def notices(self) -> tuple[str, ...]:
        if self.history_reach is None:
            return ()
        reach = format_duration(self.history_reach)
        return (f"This site limits accounting (MaxQueryTimeRange): jobs that ended over {reach} ago show only by id.",)

    @cached_property
    def tally(self) -> Counter[Outcome]:
        """Count all tasks by Slurm's record alone. A queue outlasts many snapshots, so this is seldom worked out."""
        return _tally_by_record(self.jobs)

    @cached_property
    def job_ids(self) -> frozenset[str]:
        return frozenset(job.id for job in self.jobs)

    def is_settled(self, job: Job) -> bool:
        """Whether accounting has caught up with each of the job's ends, so that no failed step is yet to show."""
        if not self.expects_accounting:
            return True
        indices = self.unrecorded.get(job.id)
        is_owed = indices and any(task.phase is Phase.UNKNOWN or task.index in indices for task in job.tasks)
        return self.has_history and not self.accounting_outage and not is_owed

    def resolve(self, refs: Sequence[JobRef]) -> list[tuple[Job, tuple[Task, ...]]]:
        """What each JOB names, or an error that tells "no such job" from "cannot say"."""
        found = [[(job, tasks) for job in self.jobs if (tasks := job.select(ref))] for ref in refs]
        if missing := [ref for ref, matches in zip(refs, found, strict=True) if not matches]:
            unknown = listed([str(ref) for ref in missing])
            if self.outage:
                raise self.outage
            if self.accounting_outage:
                raise SlurmError(f"Job {unknown} is not in the queue", str(self.accounting_outage))
            raise InputError(f"You have no job {unknown}", self._where_to_look(missing[0]))
        return [match for matches in found for match in matches]

    def _where_to_look(self, ref: JobRef) -> str:
        if not any(ref.names_job(job.id) for job in self.jobs):
            return "`svigil jobs` lists yours."
        lag = "" if ref.step is None else " A new step can take some seconds to show."
        return f"`svigil jobs {ref.job_id}` lists its tasks and steps.{lag}"


class Snapshot(Struct, frozen=True, kw_only=True, dict=True):
    cluster: str
    taken_at: float  # on the cluster's clock, like every other time here
    queue: Queue = Queue()
    readings: Mapping[str, Reading] = field(default_factory=dict)  # by task id
    verdicts: Mapping[str, Verdict] = field(
        default_factory=dict
    )  # by task id, where there is more to say than Slurm does
    recounts: Mapping[str, Mapping[Outcome, int]] = field(default_factory=dict)  # by job: what those add to each count
    concerns: tuple[Concern, ...] = ()
    lineage: Lineage = Lineage()
    campaigns: tuple[Campaign, ...] = ()
    gpu_cap: int | None = None
    notices: tuple[str, ...] = ()  # what svigil is doing without
    messages: tuple[str, ...] = ()  # what the upkeep has just done; no later snapshot repeats them
    whole_jobs: tuple[Job, ...] = ()  # the jobs before the scope cut them down
    may_lack_logs: bool = False  # a filesystem did not answer when logs were sought

    @property
    def jobs(self) -> tuple[Job, ...]:
        return self.queue.jobs

    def verdict(self, task: Task) -> Verdict:
        return self.verdicts.get(task.id) or BY_RECORD[task.phase]

    def tally(self, *jobs: Job) -> Counter[Outcome]:
        """Count the tasks of these jobs by outcome. A job may be a row that stands for a campaign."""
        tally = _tally_by_record(job for job in jobs if not job.is_campaign)
        for job in jobs:
            if job.is_campaign:
                for task in job.tasks:
                    tally[self.verdict(task).outcome] += task.count
            else:
                tally.update(self.recounts.get(job.id, {}))
        return +tally

    @cached_property
    def total(self) -> Counter[Outcome]:
        """Count the tasks of all jobs by outcome."""
        total = self.queue.tally.copy()
        for job_id in self.recounts.keys() & self.queue.job_ids:
            total.update(self.recounts[job_id])
        return +total

    def reading(self, task: Task) -> Reading:
        return self.readings.get(task.id, UNREAD)

    @cached_property
    def campaign_of(self) -> dict[str, Campaign]:
        """By job id."""
        return {job_id: campaign for campaign in self.campaigns for job_id in campaign.job_ids}

    @cached_property
    def has_several_projects(self) -> bool:
        return len({job.project for job in self.jobs} - {""}) > 1

    def workflow_of(self, job_id: str) -> Workflow | None:
        return self.campaign_of[job_id].workflow if job_id in self.campaign_of else None

    def of_project(self, name: str) -> "Snapshot":
        """Return it with that project's jobs and troubles alone."""
        jobs = tuple(job for job in self.jobs if job.project == name)
        if not jobs:
            known = sorted({job.project for job in self.jobs} - {""})
            raise InputError(f"No job is of the project {name}", f"Your projects are: {listed(known, 10) or 'none'}.")
        ids = {job.id for job in jobs}
        concerns = tuple(each for each in self.concerns if not ids.isdisjoint(map(job_of, each.task_ids)))
        return structs.replace(self, queue=structs.replace(self.queue, jobs=jobs), concerns=concerns)

    def workflow_in(self, row: Job) -> Workflow | None:
        """Return the workflow that a row stands for as a whole."""
        return self.workflow_of(row.tasks[0].job_id) if row.is_campaign else None

    def outcome_of(self, workflow: Workflow) -> Outcome:
        """Return its head's, where that has been judged."""
        is_judged = workflow.head and workflow.head.job_id in self._by_id
        return self.verdict(workflow.head).outcome if workflow.head and is_judged else workflow.outcome

    def parameters(self, task_id: str) -> Parameters:
        """Those that tell it from the other tasks of its array or its campaign."""
        return self._of_siblings(task_id).get(task_id, {})

    def shared_parameters(self, task_ids: Sequence[str]) -> Parameters:
        """What these tasks have in common, and most of their siblings have not."""
        if not task_ids or not self.parameters(task_ids[0]):
            return {}
        ids = set(task_ids[:MOST_SIBLINGS])
        common = shared([self.parameters(task_id) for task_id in task_ids[:MOST_SIBLINGS]])
        others = [own for task_id, own in self._of_siblings(task_ids[0]).items() if task_id not in ids]
        return {n: v for n, v in common.items() if 2 * sum(own.get(n) == v for own in others) <= len(others)}

    def _of_siblings(self, task_id: str) -> Mapping[str, Parameters]:
        job_id = job_of(task_id)
        job_ids = self.campaign_of[job_id].job_ids if job_id in self.campaign_of else (job_id,)
        if job_ids[0] not in self._parameters:
            tasks = (task for each in job_ids if each in self._by_id for task in self._by_id[each].tasks)
            started = islice((task for task in tasks if task.started), MOST_SIBLINGS)
            self._parameters[job_ids[0]] = differing({task.id: self._known_parameters(task) for task in started})
        return self._parameters[job_ids[0]]

    def _known_parameters(self, task: Task) -> Parameters:
        run = self.reading(task).run
        given = dict(task.setup.parameters)
        return (
            given | {name: typed(value) for name, value in run.parameters.items() if name not in given}
            if run
            else given
        )

    @cached_property
    def _parameters(self) -> dict[str, dict[str, dict[str, Parameter]]]:
        return {}

    @cached_property
    def _by_id(self) -> dict[str, Job]:
        return {job.id: job for job in self.whole_jobs or self.jobs}


def _tally_by_record(jobs: Iterable[Job]) -> Counter[Outcome]:
    tally = Counter[Outcome]()
    for job in jobs:
        for phase, count in job.tally.items():
            tally[BY_RECORD[phase].outcome] += count
    return tally
