"""Automatic recovery: reruns what failed through no fault of its own."""

import zlib
from contextlib import suppress

from svigil.backend.actions.context import ActionContext
from svigil.backend.actions.execution.execute import carry_out
from svigil.backend.actions.execution.preflight import ChangedError
from svigil.backend.actions.intents import Requeue
from svigil.backend.actions.plan import Plan, grouped, label, split
from svigil.backend.actions.registry import VERBS, complete_plan, look
from svigil.backend.actions.rerun.rerun import rerun
from svigil.backend.actions.rerun.suggestions import faulty_nodes
from svigil.backend.cluster import Cluster
from svigil.backend.errors import InputError, SvigilError
from svigil.backend.history.journal import Entry, Result, write_entry
from svigil.backend.model.findings import Blame, Cause, Fix
from svigil.backend.model.ids import JobRef, job_of, leader_of
from svigil.backend.model.jobs import Task
from svigil.backend.model.roles import Role
from svigil.backend.model.snapshot import Snapshot
from svigil.backend.model.text import counted, listed
from svigil.backend.model.verdict import Outcome, Verdict
from svigil.backend.model.work import work_of
from svigil.backend.slurm import control
from svigil.backend.slurm.control import Change
from svigil.backend.watch.repeats import failure_of, repeated

TURN = 300  # seconds that one instance has a job to itself
RETRY_AFTER = 300  # when something stood in the way, such as the GPU cap


class Recovery:
    """What Slurm requeues by itself is pending, never failed, and so is left to Slurm."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._settings = cluster.profile.recover
        self._not_before: dict[tuple[str, float | None], float] = {}
        self._said: dict[str, float] = {}  # when

    async def after_poll(self, snapshot: Snapshot) -> list[str]:
        """What it did, or could not do, in sentences. Slurm is asked nothing unless a task has newly failed."""
        now = snapshot.taken_at
        present = {job.id for job in snapshot.jobs}
        self._not_before = {run: at for run, at in self._not_before.items() if job_of(run[0]) in present}
        self._said = {key: at for key, at in self._said.items() if at >= now - self._settings.within}
        failed = (
            task
            for job in snapshot.jobs
            if snapshot.tally(job)[Outcome.FAILED]
            for task in job.tasks
            if self._mishap(task, snapshot.verdict(task), now)
            if self._not_before.get((task.id, task.started), 0) <= now
        )
        said = []
        for job_id, tasks in grouped(failed, lambda task: task.leader_id).items():
            with suppress(SvigilError):  # the link or the home is out of order, and the next poll tries again
                async with self._cluster.store.lease(f"recover-{job_id}", TURN) as ours:
                    said += await self._recover(tasks, snapshot) if ours else []
        return said

    def _mishap(self, task: Task, verdict: Verdict, now: float) -> str:
        """What befell it, if that is a reason to run it again."""
        settings = self._settings
        if verdict.outcome is not Outcome.FAILED or not task.batch or (task.ended or 0) < now - settings.within:
            return ""
        if work_of(task) or verdict.role is Role.PILOT:  # its manager retries it
            return ""
        if task.exited_with_error and task.exit_code in settings.exit_codes:
            return f"exited with {task.exit_code}"
        if task.preempted and settings.preemption:
            return "was preempted"
        if task.lost_node and settings.node_failure:
            return "lost its node"
        if verdict.problem and verdict.problem.fix is Fix.NODES and not task.lost_node and settings.node_failure:
            return f"met a faulty {'GPU' if verdict.problem.cause is Cause.CUDA_ERROR else 'node'}"
        if task.timed_out and settings.timeout and not (verdict.problem and verdict.problem.fix is Fix.NONE):
            return "hung" if verdict.hang else "timed out"
        return ""

    async def _recover(self, seen: list[Task], snapshot: Snapshot) -> list[str]:
        def put_off(until: float) -> None:
            self._not_before |= {(task.id, task.started): until for task in seen}

        now = snapshot.taken_at
        put_off(now + RETRY_AFTER)
        refs = [JobRef.parse(leader_of(name)) for name in control.names(seen)]
        context = await look(self._cluster, VERBS["requeue"], refs, snapshot)
        failed = [
            task
            for task in context.targets
            if self._mishap(task, context.verdict(task), now)
            and not context.lineage.taken_over_by(task)
            and not snapshot.reading(task).successor
        ]
        mishaps = {task: self._mishap(task, snapshot.verdict(task), now) for task in failed}
        spent, tasks = split(failed, lambda task: context.runs(task) > self._settings.max_reruns)
        said = await self._leave(spent, mishaps, f"it has had {counted(self._settings.max_reruns, 'rerun')}", now)
        repeated_by_hand, tasks = split(tasks, lambda task: task.id in context.later_runs.of)
        later = listed(sorted({context.later_runs.of[task.id].leader_id for task in repeated_by_hand}))
        said += await self._leave(repeated_by_hand, mishaps, f"it has been submitted again, as {later}", now)
        hopeless, tasks = split(tasks, lambda task: _will_fail_again(task, snapshot.verdict(task)))
        said += await self._leave(hopeless, mishaps, "its log shows an error in its code", now)
        # A preemption or a lost node says nothing about the job.
        own = (task for task in tasks if not (task.preempted or task.lost_node))
        failures = {task: await failure_of(self._cluster, context, task, mishaps[task]) for task in own}
        stuck = await repeated(self._cluster, context, failures)
        said += await self._leave(stuck, mishaps, "it did so before, and has made no progress since", now)
        tasks = [task for task in tasks if task not in stuck]
        try:
            if tasks:
                plan = await complete_plan(self._cluster, context, lambda: self._plan(context, tasks, mishaps))
                entry = await carry_out(self._cluster, context, plan, "recovery")
                said.append(f"{label(tasks)} {mishaps[tasks[0]]}. {entry.summary}.")
        except ChangedError:
            put_off(0)
        except InputError as obstacle:
            said += await self._leave(tasks, mishaps, obstacle.message, now)
        except SvigilError as error:
            said.append(str(error))
        else:
            put_off(float("inf"))
        return said

    def _plan(self, context: ActionContext, tasks: list[Task], mishaps: dict[Task, str]) -> Plan:
        faulty = (task for task in tasks if not (task.preempted or task.timed_out))
        change = Change(excluded=tuple(sorted({n for task in faulty for n in faulty_nodes(context, task)})) or None)
        plan = Plan(verb="requeue", reruns=True, tasks=context.targets if tasks[0].component is not None else tasks)
        plan.effects.append(f"{label(tasks)} {mishaps[tasks[0]]}.")
        rerun(plan, context, dict.fromkeys((task.id for task in plan.tasks), change), Requeue())
        if plan.doubts:
            what = "environment" if plan.doubts[0].option == "--env" else "command line"
            raise InputError(f"its {what} is in doubt, which `svigil requeue` lets you settle")
        return plan

    async def _leave(self, tasks: list[Task], mishaps: dict[Task, str], why: str, now: float) -> list[str]:
        if not tasks:
            return []
        result = Result(label(tasks), False, f"{mishaps[tasks[0]]}, and is not rerun: {why}")
        # The same for every instance, so that the journal has it once.
        key = f"left-{zlib.crc32(ascii([(task.id, task.started) for task in tasks]).encode()):08x}"
        if key in self._said:
            return []
        self._said[key] = now
        entry = Entry(id=key, at=now, title=f"Leave {label(tasks)}", by="recovery", results=(result,))
        await write_entry(self._cluster.store, entry)
        return [f"{result}."]


def _will_fail_again(task: Task, verdict: Verdict) -> bool:
    """Any other exit code is the job's own word that it wants to run again."""
    diagnosis = verdict.problem
    is_in_the_code = diagnosis and diagnosis.blame is Blame.CODE and diagnosis.rerun_helps is False
    return bool(is_in_the_code and task.exited_with_error and task.exit_code in (1, 2))
