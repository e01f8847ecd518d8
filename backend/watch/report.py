"""What a watcher says as it exits."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from enum import IntEnum
from typing import Any

import msgspec
from msgspec import Struct, field

from svigil.backend.model.events import Event, Incident, Kind, Summary
from svigil.backend.model.ids import is_step
from svigil.backend.model.parameters import words
from svigil.backend.model.progress import Outlook
from svigil.backend.model.text import counted, listed, plain, plain_lines
from svigil.backend.model.units import format_duration
from svigil.backend.probe.secrets import masked
from svigil.backend.watch.checkin import CheckIn, Running

MOST_DETAILED = 10  # tasks of one event or check-in that the text goes into; the JSON has them all


class Exit(IntEnum):
    FINISHED = 0
    UNREACHABLE = 2
    ERRORS = 3
    FAILED = 4
    NO_ACCOUNTING = 5
    CHECK_IN = 6


class WatchReport(Struct, frozen=True, kw_only=True):
    exit_code: Exit
    job: str
    name: str | None = None
    events: tuple[Event, ...] = ()
    summary: Summary | None = None
    check_in: CheckIn | None = None
    problem: str | None = None  # for codes 2 and 5
    recovered: tuple[str, ...] = ()
    notices: tuple[str, ...] = ()
    rerun_as: dict[str, str] = field(default_factory=dict)  # by the id of each task that another job has taken over

    @property
    def next_step(self) -> str:
        reruns = list(dict.fromkeys(self.rerun_as.values()))
        if not reruns or self.exit_code not in (Exit.FINISHED, Exit.FAILED):
            return self._own_next_step()
        pointer = (
            f"{listed(list(self.rerun_as))} went on as {listed(reruns)}: follow that with `svigil watch {reruns[-1]}`."
        )
        return pointer if self.exit_code is Exit.FINISHED else f"{pointer} {self._own_next_step()}"

    def _own_next_step(self) -> str:
        again = "Run this again to go on watching"
        match self.exit_code:
            case Exit.FINISHED if (
                self.summary and self.summary.succeeded + self.summary.continued == self.summary.tasks
            ):
                return f"Nothing is left to watch. `svigil report {self.job}` shows what it used."
            case Exit.FINISHED:
                return f"Nothing is left to watch. `svigil diagnose {self.job}` tells what went wrong."
            case Exit.UNREACHABLE:
                return "Your jobs are not affected. Run this again: it will wait for the link to return."
            case Exit.NO_ACCOUNTING:
                return "Run this again once that is put right."
            case Exit.FAILED if not self.recovered and (failed := self._to_rerun()):
                return f"Once the cause is mended, `svigil requeue {failed}` reruns what failed. {again}."
            case Exit.CHECK_IN if self.check_in:
                return " ".join([*_remedies(self.check_in), f"{again}."])
        return f"{again}."

    def _to_rerun(self) -> str:
        """Steps that failed alone are named, since their job would take the sound ones with it."""
        failed = (task for event in self.events if event.kind is Kind.FAILED for task in event.tasks)
        ids = [task.rerun for task in failed if task.rerun and task.id not in self.rerun_as]
        if any(not is_step(task_id) for task_id in ids):
            return self.job
        return " ".join(ids[:MOST_DETAILED]) + (" ..." if ids[MOST_DETAILED:] else "")


WatchJson = msgspec.defstruct("WatchJson", [("reason", str), ("next_step", str)], bases=(WatchReport,), kw_only=True)


def as_json(report: WatchReport) -> str:
    fields: dict[str, Any] = msgspec.to_builtins(report)
    return json_line({"reason": report.exit_code.name.lower(), **fields, "next_step": report.next_step})


def json_line(value: object) -> str:
    """Secrets are masked, and a number that is not finite becomes null."""
    return json.dumps(json.loads(json.dumps(masked(msgspec.to_builtins(value))), parse_constant=lambda _: None))


def as_text(report: WatchReport) -> str:
    job = plain(f"{report.name} {report.job}" if report.name else f"Job {report.job}")
    blocks = ["\n".join(_event_lines(event)) for event in report.events]
    if report.problem:
        heading = "The cluster is unreachable" if report.exit_code is Exit.UNREACHABLE else f"{job} cannot be followed"
        blocks.append(f"{heading}: {plain_lines(report.problem)}")
    if report.check_in:
        blocks.append("\n".join(_check_in_lines(report.check_in)))
    ending = [plain(line) for line in report.recovered]
    ending += [f"Note: {plain(notice)}" for notice in report.notices]
    if report.summary:
        ending.append(f"{job}{' has ended' if report.exit_code is Exit.FINISHED else ''}: {report.summary}.")
    return "\n\n".join([*blocks, "\n".join([*ending, f"Next: {report.next_step}"])])


def _event_lines(event: Event) -> Iterator[str]:
    yield f"{event.title}: {event.subject}" + (plain(f" ({words(event.parameters)})") if event.parameters else "")
    for task in event.tasks[:MOST_DETAILED]:
        yield plain(f"  {task.id}  {_ending(task)}  {task.log or ''}".rstrip())
        told = task.evidence in task.lines or (task.evidence or "Slurm recorded").startswith("Slurm recorded")
        yield from (f"      {plain(line)}" for line in (*task.lines, *([] if told else [task.evidence or ""])))
    if rest := [task.id for task in event.tasks[MOST_DETAILED:]]:
        yield plain(f"  and {listed(rest, 40)}")
    if event.advice:
        yield f"  Advice: {plain(event.advice)}"


def _ending(task: Incident) -> str:
    how = f", signal {task.signal}" if task.signal else f", exit code {task.exit_code}" if task.exit_code else ""
    return f"{task.state}{how}"


def _check_in_lines(check_in: CheckIn) -> Iterator[str]:
    yield f"Check-in after {format_duration(check_in.since)}"
    reasons: dict[str, list[str]] = {}
    for task in check_in.pending:
        code = f" ({task.slurm_reason})" if re.fullmatch(r"[\w,]+", task.slurm_reason) else ""
        reasons.setdefault(task.reason + code, []).append(task.id)
    yield from (plain(f"  {listed(ids)} pending: {reason}") for reason, ids in reasons.items())
    running = sorted(check_in.running, key=lambda task: not task.worrying)
    width = max((len(task.id) for task in running[:MOST_DETAILED]), default=0)
    yield from (plain(f"  {task.id:{width}}  {' · '.join(_standing(task))}") for task in running[:MOST_DETAILED])
    if rest := running[MOST_DETAILED:]:
        outlooks = Counter((task.outlook or "without a forecast").replace("_", " ") for task in rest)
        counts = [
            f"{sum(bool(task.moved) for task in rest):,} moved",
            *(f"{n:,} {what}" for what, n in outlooks.items()),
        ]
        yield f"  and {counted(len(rest), 'other')}: {', '.join(counts)}"


def _standing(task: Running) -> Iterator[str]:
    if task.role.stands_by and not task.worrying:
        yield f"up: {task.service}" if task.service else "stands by for its manager"
        return
    if task.moved is None:
        yield "no log to read"
    elif task.moved:
        what = "log" if task.wandb_step is None else "log or W&B"
        yield f"{what} last moved {format_duration(task.silent_for or 0)} ago"
    else:
        yield f"log has not moved for {format_duration(task.silent_for or 0)}"
    if task.done is not None:
        yield f"{task.unit} {_change(task.done_before, task.done)}" + (f" of {task.total:,.10g}" if task.total else "")
    if task.wandb_step is not None:
        yield f"W&B step {_change(task.wandb_step_before, task.wandb_step)}"
    if task.outlook is Outlook.STALLED:
        yield "stalled"
    elif task.outlook and task.runtime and task.time_limit:
        need = f"needs {format_duration(task.runtime)} of {format_duration(task.time_limit)}"
        yield f"{task.outlook.replace('_', ' ')}: {need}"
    else:
        yield "no forecast"


def _change(before: float | None, now: float) -> str:
    if before is None:
        return f"{now:,.10g}"
    return f"still {now:,.10g}" if before == now else f"{before:,.10g} -> {now:,.10g}"


def _remedies(check_in: CheckIn) -> Iterator[str]:
    if late := [task.id for task in check_in.running if task.outlook is Outlook.WILL_TIME_OUT]:
        yield f"Give more time to {listed(late)} with `svigil extend`."
    if stalled := [task.id for task in check_in.running if task.outlook is Outlook.STALLED]:
        yield f"`svigil diagnose` tells why {listed(stalled)} is silent."
    if doomed := [task.id for task in check_in.pending if task.never_starts]:
        yield f"{listed(doomed)} will never start without `svigil update` or `svigil cancel`."
