"""One task's use as it runs: from sstat, and on request from a sampler on each of its nodes."""

import asyncio
from collections import Counter
from contextlib import aclosing, suppress
from math import inf

import msgspec
from msgspec import Struct, structs

from svigil.backend import clock
from svigil.backend.cluster import Cluster
from svigil.backend.errors import HostError, InputError, SlurmError, SvigilError
from svigil.backend.model.ids import JobRef
from svigil.backend.model.jobs import Task
from svigil.backend.model.samples import Metric, NodeSample, NodeSamples, Recording
from svigil.backend.model.usage import AttemptUsage, JobUsage, share
from svigil.backend.probe.node import sampler
from svigil.backend.probe.node.room import NO_ROOM, lacks_room
from svigil.backend.probe.secrets import mask_words
from svigil.backend.slurm.resources import sstat
from svigil.backend.slurm.resources.steps import Use, fullest_node
from svigil.backend.slurm.srun.on_nodes import on_nodes
from svigil.backend.usage.flags import Flagger
from svigil.backend.usage.recording import extended, summary
from svigil.backend.usage.report import Report, report_on_jobs
from svigil.backend.usage.saved_samples import keep, kept, with_samples
from svigil.backend.usage.series import FEWEST

POLL_EVERY = 30
KEEP_EVERY = 60
PATIENCE = 90  # seconds, with a step that is slow to start or a node that skips turns
WHOLE_JOB = "job"  # sstat has no figures by node


class LiveView(Struct, frozen=True):
    report: Report | None = None  # of this one task
    polled: Recording = Recording()
    sampled: Recording = Recording()
    problem: str = ""  # why the report or the polled figures are missing or stale
    remark: str = ""  # the last thing that the sampler had to say


class LiveUsage:
    def __init__(self, cluster: Cluster, task: Task) -> None:
        self.view = LiveView()
        self.task = task
        self._cluster = cluster
        self._users_own: dict[str, bool] = {}
        self._last: tuple[float, dict[str, Use]] | None = None

    async def poll(self, task: Task, max_age: float = POLL_EVERY) -> None:
        """`task` is as the queue last had it. Never raises: a failure is part of the view."""
        if task.started != self.task.started:  # another attempt
            self.view = LiveView()
            self._last = None
        self.task = task
        problem = ""
        for part in (self._read_kept, self._read_report, self._read_steps):
            try:
                await part(max_age)
            except SvigilError as error:
                problem = problem or str(error)
        self._show(problem=problem)

    async def sample(self, every: float, seconds: float = inf) -> None:
        """For that long, or until it is cancelled or the job ends. What was sampled is kept either way."""
        await self._check_harmless()
        await self._read_kept(0)
        every = max(1, every)
        task = self.task
        recording = self.view.sampled
        memory_limit = (task.memory or 0) / task.node_count
        heard: Counter[str] = Counter()
        end_at = keep_at = 0.0
        self._show(remark="")
        try:
            counts = self._cluster.config.usage.cpu_counters
            async with aclosing(
                on_nodes(self._cluster.slurm, task, sampler.samples, every, memory_limit, counts)
            ) as news:
                while lines := await asyncio.wait_for(anext(news, None), PATIENCE + 10 * every):
                    if isinstance(lines, str):
                        self._show(remark=lines)
                        continue
                    additions = ((node, _received(sampled)) for node, sampled in lines)
                    recording = extended(recording, additions)
                    heard.update(node for node, _ in lines)
                    self._show(sampled=recording)
                    now = clock.monotonic()
                    end_at = end_at or now + seconds - 1.5 * every  # from the step's start, which can be slow
                    if now > end_at + PATIENCE or (now > end_at and min(heard.values()) >= FEWEST):
                        break
                    if now > keep_at:
                        keep_at = now + KEEP_EVERY
                        await self._keep(task, recording)
        except TimeoutError:
            self._show(remark="the sampler fell silent")
        finally:
            if heard:
                await self._keep(task, recording)
        if not heard:
            raise SlurmError(f"{task.id} could not be sampled: {self.view.remark or 'it has ended'}")

    def report(self) -> Report | None:
        """With the very latest samples."""
        report = self.view.report
        recording = self.view.sampled
        if not report or not recording.nodes:
            return report
        job = report.jobs[0]
        job = structs.replace(job, runs=(with_samples(job.runs[0], summary(recording)),))
        return structs.replace(report, jobs=[job])

    async def _check_harmless(self) -> None:
        task = self.task
        if self._cluster.config.read_only:
            raise InputError("Sampling starts a step in the job, and svigil is read-only", "Leave out --read-only.")
        if not task.executing:
            raise InputError(f"{task.id} is {task.state.lower()}", "Only a running job can be sampled.")
        if (await self._cluster.slurm.site()).counts_page_cache:
            return  # any job that reads much seems full, so only the sampler can tell
        with suppress(SlurmError):  # the sampler checks for itself as well, but by then it is there
            _, uses = await sstat.running_steps(self._cluster.slurm, [task], 0)
            used = sum(fullest_node(use, 1 / task.node_count) or 0 for use in uses.values())
            if lacks_room(used, (task.memory or 0) / task.node_count):
                raise InputError(f"{task.id} was not sampled: {NO_ROOM}")

    async def _keep(self, task: Task, recording: Recording) -> None:
        try:
            await keep(self._cluster.store, task, recording)
        except HostError as error:
            self._show(remark=f"The samples could not be kept: {error}")

    async def _read_kept(self, _: float) -> None:
        if not self.view.sampled.nodes:
            recording = await kept(self._cluster.store, self.task)
            self._show(sampled=self.view.sampled if self.view.sampled.nodes else recording)

    async def _read_report(self, max_age: float) -> None:
        site = await self._cluster.slurm.site()
        if not self.task.started:
            return
        if not site.has_accounting:  # the samples can still be judged
            run = AttemptUsage(task=self.task, elapsed=self.task.elapsed(self._cluster.link.now()))
            self._show(report=Report([JobUsage(self.task.id, (run,))], Flagger(self._cluster.config.usage, site)))
        elif not self.view.report or self.view.report.jobs[0].runs[0].task.active:
            self._show(report=await report_on_jobs(self._cluster, [JobRef.parse(self.task.id)], max_age))

    async def _read_steps(self, max_age: float) -> None:
        slurm = self._cluster.slurm
        task = self.task
        if not task.executing:
            return
        at, uses = await sstat.running_steps(slurm, [task], max_age)
        before = self._users_own
        if uses.keys() != before.keys():
            self._users_own = dict.fromkeys(uses, False) | await sstat.users_own(slurm, task)
        # One that is new may simply be younger than sstat's answer.
        for step in (before.keys() & self._users_own.keys()) - uses.keys():
            if self._users_own[step] and step.partition(".")[2].isdecimal():
                raise SlurmError(f"sstat has no figures for step {step}", "Its tasks on some node may have ended.")
        uses = {step: use for step, use in uses.items() if self._users_own[step]}
        if uses and not (self._last and self._last[0] >= at):
            self._show(
                polled=extended(self.view.polled, [(WHOLE_JOB, NodeSamples(task.cpus, (self._since(at, uses),)))])
            )
            self._last = at, uses

    def _since(self, at: float, uses: dict[str, Use]) -> NodeSample:
        """Rates since the last poll. The first has only what is held."""

        def total(field: str, of: dict[str, Use]) -> float | None:
            known = [value for step in uses if step in of and (value := getattr(of[step], field)) is not None]
            return sum(known) if known else None

        values = {
            Metric.MEMORY: total("memory", uses),
            Metric.GPU: share(total("gpu_use", uses), self.task.gpus),
            Metric.GPU_MEMORY: total("gpu_memory", uses) if self.task.gpus else None,
        }
        seconds = at - self._last[0] if self._last else 0
        if self._last:
            for metric, field in ((Metric.CPU, "cpu_time"), (Metric.IO, "io")):
                if (now := total(field, uses)) is not None:
                    values[metric] = max(0, now - (total(field, self._last[1]) or 0)) / seconds
        return NodeSample(at, seconds, {metric: value for metric, value in values.items() if value is not None})

    def _show(self, **changes: object) -> None:
        self.view = structs.replace(self.view, **changes)


def _received(sampled: object) -> NodeSamples:
    node = msgspec.convert(sampled, NodeSamples)
    processes = (structs.replace(each, command=tuple(mask_words(each.command))) for each in node.processes)
    return structs.replace(node, processes=tuple(processes))
