"""Keeps the workflows current that the jobs in a monitor's scope are part of."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import cast

from msgspec import structs

from svigil.backend.cluster import Cluster
from svigil.backend.errors import HostError
from svigil.backend.forecast.workflows import seconds_to_go
from svigil.backend.locators.registry import Locators
from svigil.backend.model.jobs import Job, Task
from svigil.backend.model.reading import UNREAD, Reading
from svigil.backend.model.roles import Role
from svigil.backend.model.scope import Scope
from svigil.backend.model.units import MINUTE
from svigil.backend.model.work import Manager, work_of
from svigil.backend.model.workflows import Child, Head, Workflow
from svigil.backend.roles.casting import part_of
from svigil.backend.slurm.queue.ledger import Ledger
from svigil.backend.workflows.manager_logs import ManagerLogs
from svigil.backend.workflows.runs import workflows_of


class Workflows:
    def __init__(self, cluster: Cluster, scope: Scope) -> None:
        self.current: tuple[Workflow, ...] = ()
        self._cluster = cluster
        self._scope = scope
        self._logs = ManagerLogs(cluster.link)
        self._heads: set[str] = set()
        self._others: tuple[Ledger, Locators] | None = None

    def has_new_head(self, jobs: Sequence[Job], readings: Mapping[str, Reading]) -> bool:
        """Whether a log has shown a head whose script did not."""
        return any(head.id not in self._heads for head in _heads(jobs, readings))

    async def refresh(self, jobs: Sequence[Job], readings: Mapping[str, Reading], max_age: float) -> None:
        heads = _heads(jobs, readings)
        self._heads = {head.id for head in heads}
        in_view = {job.id for job in jobs}
        members = [job for job in jobs if job.tasks[0] in heads or work_of(job.tasks[0])]
        if members and not self._scope.has_all_jobs:
            others = await self._out_of_scope(members, in_view, max_age)
            heads |= _heads(others, {})
            members += others
        members.sort(key=lambda job: (job.submitted, len(job.id), job.id))
        children = [(task, work) for job in members for task in job.tasks if (work := work_of(task))]
        with suppress(HostError):
            await self._logs.refresh(children, heads)
        now = self._cluster.link.now()
        self.current = tuple(
            structs.replace(each, seconds_to_go=seconds_to_go(each, now))
            for each in workflows_of(children, heads, self._logs.by_manager, now)
            if not in_view.isdisjoint(each.job_ids)
        )

    def places(self) -> dict[str, Child | Head]:
        """Return by task id what each member has to know of its workflow."""
        now = self._cluster.link.now()
        runs = {task.id: workflow for workflow in self.current for task in workflow.children}
        places: dict[str, Child | Head] = {}
        for workflow in self.current:
            usual = Child(workflow.head, workflow.outcome)
            places |= {task.id: usual for task in workflow.children}
            places |= {failed: usual._replace(retried_as=retry) for failed, retry in workflow.retries.items()}
            if workflow.head:
                places[workflow.head.id] = _head(workflow, runs, now)
        return places

    async def _out_of_scope(self, members: Sequence[Job], in_view: set[str], max_age: float) -> list[Job]:
        """Return the other jobs of workflows, and those that may be their heads. The queue's answer is a shared one."""
        if not self._others:
            age = self._cluster.link.now() - min(job.submitted for job in members)
            scope = Scope.recent(max(self._cluster.config.since, age + MINUTE))
            self._others = Ledger(self._cluster.slurm, scope), Locators(self._cluster, scope)
        ledger, locators = self._others
        jobs = [job for job in (await ledger.poll(max(2, max_age))).jobs if job.id not in in_view]
        moments = [job.submitted for job in members if work_of(job.tasks[0])]
        if any(job.tasks[0].id in self._heads for job in members):
            moments = []

        def may_be_a_head(task: Task) -> bool:
            return bool(moments and task.started and not task.spans and task.started <= max(moments)) and (
                task.active or (task.ended or 0) >= min(moments)
            )

        kept = tuple(job for job in jobs if work_of(job.tasks[0]) or may_be_a_head(job.tasks[0]))
        await locators.refresh(kept)
        return list(locators.apply(kept))


async def read_workflows(cluster: Cluster, jobs: tuple[Job, ...]) -> tuple[Workflow, ...]:
    """Return the workflows among all the user's recent jobs, without reading the jobs' own logs."""
    scope = Scope.recent(cluster.config.since)
    locators = Locators(cluster, scope)
    await locators.refresh(jobs)
    workflows = Workflows(cluster, scope)
    await workflows.refresh(locators.apply(jobs), {}, MINUTE)
    return workflows.current


def _heads(jobs: Sequence[Job], readings: Mapping[str, Reading]) -> dict[Task, Manager]:
    heads = {}
    for task in (job.tasks[0] for job in jobs if not job.is_array and job.tasks[0].started):
        reading = readings.get(task.id, UNREAD)
        part = reading if reading.role is Role.MANAGER or not task.setup.starts else part_of(task)
        if part.role is Role.MANAGER and not work_of(task):
            heads[task] = cast("Manager", part.program)
    return heads


def _head(workflow: Workflow, runs: Mapping[str, Workflow], now: float) -> Head:
    retries = [workflow.retries.get(task.id) for task in workflow.failures]
    first = retries[0] if retries and all(retries) else None
    later = runs.get(first or "")
    left = workflow.seconds_to_go
    return Head(
        awaited=tuple(dict.fromkeys(task.job_id for task in workflow.children if task.active)),
        last_end=max(task.ended or 0 for task in workflow.children),
        failures=tuple(work.label for task in workflow.failures if (work := work_of(task))),
        mended_by=later.job_ids[0] if later else first,
        finishes_at=None if left is None else now + left,
    )
