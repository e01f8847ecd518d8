"""All that is known of one task beyond what Slurm says."""

from msgspec import Struct

from svigil.backend.model.findings import Diagnosis, Finding
from svigil.backend.model.progress import WANDB, Forecast, Outlook, Progress, Trace, TrackedRun


class Reading(Struct, frozen=True, kw_only=True):
    diagnosis: Diagnosis | None = None
    findings: tuple[Finding, ...] = ()  # a bounded number, in file order
    error_count: int = 0  # may exceed len(findings)
    trace: Trace | None = None  # from the log, or else from its run
    forecast: Forecast | None = None
    outlook: Outlook | None = None  # running tasks only
    moved_at: float | None = None  # when its log or run last changed
    run: TrackedRun | None = None
    main_log: str | None = None  # the path of the log that tells the most
    problem: str = ""  # why its logs could not be read in full

    @property
    def wandb(self) -> TrackedRun | None:
        return self.run if self.run and self.run.source == WANDB else None

    @property
    def progress(self) -> Progress | None:
        return self.trace.latest if self.trace else None


UNREAD = Reading()
