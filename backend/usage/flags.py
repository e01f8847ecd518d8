"""What is worth a person's notice in a run's use, and the evidence for it."""

from collections import defaultdict
from collections.abc import Iterator

from svigil.backend.config.usage import UsageSettings
from svigil.backend.model.roles import Role
from svigil.backend.model.samples import Metric, Sampled
from svigil.backend.model.text import counted
from svigil.backend.model.units import MINUTE, format_size
from svigil.backend.model.usage import AttemptUsage, JobUsage, share
from svigil.backend.model.verdict import Outcome
from svigil.backend.slurm.client import Site
from svigil.backend.slurm.values import integer, tres
from svigil.backend.usage.hardware_flags import hardware_flags

TRIFLE = 1 << 30  # unused memory that is not worth a flag
Flags = dict[str, str]  # name: evidence


class Flagger:
    def __init__(self, settings: UsageSettings, site: Site) -> None:
        self.settings = settings
        self.counts_page_cache = site.counts_page_cache
        # Slurm measures at intervals, and sees little of a run that lasts only a few.
        frequency = site.settings.get("JobAcctGatherFrequency", "")
        interval = integer(tres(frequency).get("task", frequency)) or 30
        self.shortest = min(5 * MINUTE, 10 * interval) if settings.judge_after is None else settings.judge_after

    def is_long_enough(self, run: AttemptUsage) -> bool:
        return run.task.started is not None and run.elapsed >= self.shortest

    def memory_needed(self, run: AttemptUsage) -> float | None:
        """The peak of what it could not do without on its fullest node. Cached files fill any limit, and give way."""
        if not self.counts_page_cache:
            return run.node_memory
        return max((source.node_memory or 0 for source in (run.sampled, run.jobstats) if source), default=0) or None

    def run_flags(self, run: AttemptUsage) -> Flags:
        flags = dict(self._from_totals(run)) if self.is_long_enough(run) else {}
        if run.out_of_memory:
            flags.pop("memory_overasked", None)  # the peak came between two of Slurm's samples
            flags["memory_near_limit"] = "Slurm killed a step at its memory limit"
        if run.sampled:
            flags.update(self._from_samples(run.sampled))
        if run.sampled or (run.jobstats and self.is_long_enough(run)):
            flags.update(hardware_flags(run, self.settings))
        return flags

    def job_flags(self, job: JobUsage) -> Flags:
        """An array has its tasks' flags. They share one request, so it is too large only if it is so for all."""
        if not job.is_array:
            return self.run_flags(job.runs[0])
        flagged: dict[str, list[str]] = defaultdict(list)
        for run in job.runs:
            for name, evidence in self.run_flags(run).items():
                flagged[name].append(f"{run.task.id}: {evidence}")
        fullest = max(job.runs, key=lambda run: run.memory_efficiency or 0)
        if "memory_near_limit" in flagged or (fullest.memory_efficiency or 0) >= self.settings.memory_overasked:
            flagged.pop("memory_overasked", None)
        size = sum(run.task.count for run in job.runs)
        return {name: f"{len(each):,} of {size:,} tasks, such as {each[0]}" for name, each in flagged.items()}

    def _from_totals(self, run: AttemptUsage) -> Iterator[tuple[str, str]]:
        task = run.task
        limits = self.settings
        so_far = "" if run.task.ended else " so far"
        if (cores := share(run.cpu_time, run.elapsed)) is not None and task.cpus:
            used = f"used {cores:.2f} of {counted(task.cpus, 'core')}{so_far}"
            # A head or a server waits most of its time, and cannot ask for less than one core.
            only_waits = task.cpus == 1 and run.verdict and run.verdict.role is not Role.RUN
            # Cores come with a GPU whether they are wanted or not; one for each GPU is expected to work.
            if cores < limits.low_cpu * min(task.cpus, task.gpus or task.cpus) and not only_waits:
                yield "low_cpu", used
            elif cores > limits.oversubscribed * task.cpus:
                yield "oversubscribed", used
        if run.gpu_use is not None and run.gpu_use < limits.low_gpu:
            how = "at the most" if run.mean_gpu_use is None else "on average while sampled"
            if run.jobstats and run.jobstats.gpu_use is not None:
                how = "on average"
            yield "low_gpu", f"{counted(task.gpus, 'GPU')} {run.gpu_use:.0%} busy {how}"
        if run.node_memory and run.node_limit and task.memory:
            where = " on its fullest node" if task.node_count > 1 else ""
            of_limit = f"of {format_size(run.node_limit)}{where}{so_far}"
            needed = self.memory_needed(run) or 0
            # A crash may have come before the peak, and samples alone cover only part of a run.
            cut_short = (run.outcome is Outcome.FAILED and not task.timed_out) or run.memory is None
            spare = (run.node_limit - run.node_memory) * task.node_count
            if needed > limits.memory_near_limit * run.node_limit:
                yield "memory_near_limit", f"peak {format_size(needed)} {of_limit}"
            elif run.node_memory < limits.memory_overasked * run.node_limit and spare >= TRIFLE and not cut_short:
                yield "memory_overasked", f"peak {format_size(run.node_memory)} {of_limit}"

    def _from_samples(self, sampled: Sampled) -> Iterator[tuple[str, str]]:
        limits = self.settings
        if (crowd := sampled.crowding) and crowd.threads > limits.oversubscribed * crowd.cores:
            processes = max(1, round(crowd.processes))
            each = counted(max(1, round(crowd.threads / processes)), "busy thread")
            many = f"{processes} processes" if processes > 1 else f"{processes} process"
            yield "oversubscribed", f"{many} with {each} each on {counted(crowd.cores, 'core')} of {crowd.node}"
        if (found := sampled.imbalance) and found.ratio > limits.imbalance:
            what = "cores" if found.metric is Metric.CPU else "GPUs"
            shares = f"its {what} are {found.its_share:.0%} busy, the others' {found.others_share:.0%}"
            yield "imbalance", f"{found.node} lags: {shares} (deviation over mean {found.ratio:.2f})"
        if sampled.metadata and sampled.metadata[1] > limits.metadata_storm:
            yield "metadata_storm", f"{sampled.metadata[1]:,.0f} Lustre operations a second on {sampled.metadata[0]}"
