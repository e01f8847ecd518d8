"""What the logs and the run of one attempt show. It is evidence for a verdict, and no view shows it as one."""

from msgspec import Struct

from svigil.backend.model.findings import Diagnosis, Finding
from svigil.backend.model.progress import WANDB, Forecast, Outlook, Progress, Trace, TrackedRun
from svigil.backend.model.roles import Role, Service
from svigil.backend.model.silence import Silence


class Shortfall(Struct, frozen=True):
    """A task exited with 0 well before the end of its main loop, and gave no reason."""

    evidence: str
    share: float  # of the loop that it did
    claims_done: bool  # the program said that it was done, or went on to other work


class Reading(Struct, frozen=True, kw_only=True, omit_defaults=True):
    is_final: bool = False  # the task has ended, and its logs have been read since
    role: Role = Role.RUN
    program: str = ""  # the one that gives it a role other than a run, such as Jupyter or Snakemake
    service: Service | None = None  # the server that it has started, which a run may have too
    diagnosis: Diagnosis | None = None
    shortfall: Shortfall | None = None
    findings: tuple[Finding, ...] = ()  # a bounded number, in file order
    gpu_unused: Finding | None = None  # the program's word that it fell back to the CPU
    error_count: int = 0  # may exceed len(findings)
    trace: Trace | None = None  # from the log, or else from its run
    forecast: Forecast | None = None
    outlook: Outlook | None = None  # running tasks only
    silence: Silence | None = None  # None while it talks
    quiet_since: float | None = None  # set shortly before a silence would be told
    is_overdue: bool = False  # its next line should have come by now, so it has no rate and is not on track
    awaited: tuple[str, ...] = ()  # the jobs of its workflow that a head waits for
    idle_for: float = 0  # seconds for which an interactive allocation, or a service with GPUs, has run nothing
    is_ending: bool = False  # a service is close to its limit
    continues: bool = False  # it requeues or submits itself before its limit
    successor: str | None = None  # the job that it has submitted to go on
    moved_at: float | None = None  # when its log or run last changed
    run: TrackedRun | None = None
    main_log: str | None = None  # the path of the log that tells the most
    problem: str = ""  # why its logs could not be read in full
    has_checkpoint: bool = False  # looked for only once its time limit or a preemption has ended it
    lacks_log: bool = False  # one is gone, unreadable or overwritten

    @property
    def wandb(self) -> TrackedRun | None:
        return self.run if self.run and self.run.source == WANDB else None

    @property
    def warning(self) -> str:
        return f"It ran without its GPU: {self.gpu_unused.line}" if self.gpu_unused else ""

    @property
    def progress(self) -> Progress | None:
        return self.trace.latest if self.trace else None


UNREAD = Reading()
