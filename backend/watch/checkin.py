"""How things stand when nothing has gone wrong: why tasks wait, what moved, and what will make its limit."""

from collections.abc import Mapping

from msgspec import Struct

from svigil.backend.model.jobs import Phase, Task
from svigil.backend.model.progress import Outlook
from svigil.backend.model.roles import Role, Service
from svigil.backend.model.snapshot import Snapshot
from svigil.backend.slurm.reasons import never_starts, why_waiting

Positions = Mapping[str, tuple[float | None, int | None]]


class Waiting(Struct, frozen=True, kw_only=True):
    id: str
    count: int
    reason: str
    slurm_reason: str
    never_starts: bool
    expected_start: float | None


class Running(Struct, frozen=True, kw_only=True):
    id: str
    name: str
    moved: bool | None  # its log or its W&B run, since the last check-in; None where neither can be read
    silent_for: float | None
    unit: str
    done: float | None
    done_before: float | None
    total: float | None
    rate: float | None
    wandb_step: int | None
    wandb_step_before: int | None
    outlook: Outlook | None
    runtime: float | None  # from its start to its projected finish
    time_limit: float | None
    enough_limit: float | None
    role: Role = Role.RUN
    service: Service | None = None

    @property
    def worrying(self) -> bool:
        return (self.moved is False and not self.role.stands_by) or self.outlook not in (None, Outlook.ON_TRACK)


class CheckIn(Struct, frozen=True, kw_only=True):
    since: float  # seconds
    pending: tuple[Waiting, ...]
    running: tuple[Running, ...]

    @property
    def positions(self) -> dict[str, tuple[float | None, int | None]]:
        return {task.id: (task.done, task.wandb_step) for task in self.running}


def check_in(snapshot: Snapshot, last_at: float, before: Positions) -> CheckIn:
    cells = [task for job in snapshot.jobs for task in job.cells]
    running = (
        task for task in cells if task.phase is Phase.RUNNING and not (task.shares_log and task.step is not None)
    )
    return CheckIn(
        since=round(snapshot.taken_at - last_at),
        pending=tuple(_waiting(task) for task in cells if task.phase is Phase.PENDING),
        running=tuple(_running(snapshot, task, last_at, before) for task in running),
    )


def positions(snapshot: Snapshot) -> dict[str, tuple[float | None, int | None]]:
    return check_in(snapshot, 0, {}).positions


def _waiting(task: Task) -> Waiting:
    return Waiting(
        id=task.id,
        count=task.count,
        reason=why_waiting(task),
        slurm_reason=task.reason,
        never_starts=bool(never_starts(task)),
        expected_start=task.expected_start,
    )


def _running(snapshot: Snapshot, task: Task, last_at: float, before: Positions) -> Running:
    reading = snapshot.reading(task)
    (done_before, step_before) = before.get(task.id, (None, None))
    progress = reading.progress
    forecast = reading.forecast
    moved_at = reading.moved_at
    return Running(
        id=task.id,
        name=task.name,
        moved=None if moved_at is None or reading.problem else moved_at > last_at,
        silent_for=None if moved_at is None else max(0, round(snapshot.taken_at - moved_at)),
        unit=progress.unit if progress else "step",
        done=progress.done if progress else None,
        done_before=done_before,
        total=progress.total if progress else None,
        rate=(forecast.rate if forecast else None) or (progress.rate if progress else None),
        wandb_step=reading.wandb.step if reading.wandb else None,
        wandb_step_before=step_before,
        outlook=reading.outlook,
        runtime=forecast.runtime if forecast else None,
        time_limit=task.time_limit,
        enough_limit=forecast.enough_limit if forecast else None,
        role=reading.role,
        service=reading.service,
    )
