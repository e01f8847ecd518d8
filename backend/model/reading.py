"""All that is known of one task beyond what Slurm says."""

from msgspec import Struct

from svigil.backend.model.findings import Culprit, Detail, Diagnosis, Finding
from svigil.backend.model.progress import WANDB, Forecast, Outlook, Progress, Trace, TrackedRun
from svigil.backend.model.silence import Reason, Silence


class Reading(Struct, frozen=True, kw_only=True):
    diagnosis: Diagnosis | None = None
    findings: tuple[Finding, ...] = ()  # a bounded number, in file order
    gpu_unused: Finding | None = None  # the program's word that it fell back to the CPU
    error_count: int = 0  # may exceed len(findings)
    trace: Trace | None = None  # from the log, or else from its run
    forecast: Forecast | None = None
    outlook: Outlook | None = None  # running tasks only
    silence: Silence | None = None  # None while it talks
    quiet_since: float | None = None  # set shortly before a silence would be told
    continues: bool = False  # it requeues or submits itself before its limit
    successor: str | None = None  # the job that it has submitted to go on
    moved_at: float | None = None  # when its log or run last changed
    run: TrackedRun | None = None
    main_log: str | None = None  # the path of the log that tells the most
    problem: str = ""  # why its logs could not be read in full

    @property
    def wandb(self) -> TrackedRun | None:
        return self.run if self.run and self.run.source == WANDB else None

    @property
    def culprit(self) -> Culprit | None:
        return (self.diagnosis and self.diagnosis.culprit) or (self.silence and self.silence.culprit) or None

    @property
    def failure(self) -> Diagnosis | None:
        """The diagnosis to show. Of a rank that was killed, it says more that the others now wait for it."""
        is_killed = self.diagnosis and self.diagnosis.kind == Detail.KILLED
        return None if is_killed and self.silence and self.silence.reason is Reason.DEAD_RANK else self.diagnosis

    @property
    def advice(self) -> str:
        if self.silence and not self.failure:
            return self.silence.advice
        return self.diagnosis.advice if self.diagnosis else ""

    @property
    def warning(self) -> str:
        return f"It ran without its GPU: {self.gpu_unused.line}" if self.gpu_unused else ""

    @property
    def proves_failure(self) -> bool:
        return bool(self.diagnosis and self.diagnosis.proven)

    @property
    def progress(self) -> Progress | None:
        return self.trace.latest if self.trace else None


UNREAD = Reading()
