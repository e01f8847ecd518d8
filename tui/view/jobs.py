"""One row for each job."""

from collections.abc import Sequence
from typing import NamedTuple

from rich.cells import cell_len

from svigil.backend.model.jobs import Job, Phase, Task
from svigil.backend.model.snapshot import Snapshot
from svigil.backend.model.text import counted, plain
from svigil.backend.model.units import format_clock, format_duration
from svigil.backend.model.verdict import Outcome, leading
from svigil.backend.model.work import label_of
from svigil.backend.slurm.reasons import never_starts, why_waiting
from svigil.tui.state.selection import Selection
from svigil.tui.view.lineage import relatives
from svigil.tui.view.looks import OUTCOMES, UP, Look, count_style, ending_words, look_of, moment, state_words
from svigil.tui.view.spans import DOT, Row, bar, fit, joined, shortened_name, width_of
from svigil.tui.view.workflows import workflow_summary

WITH_PROJECTS = 49  # cells; in a narrower list, the grid's title alone names the project
_TALLY_WORDS = {Outcome.RUNNING: "run", Outcome.FAILED: "failed", Outcome.DOUBTFUL: "doubtful", Outcome.PENDING: "wait"}


class Widths(NamedTuple):
    id: int
    name: int
    cluster: int = 0
    project: int = 0


def column_widths(rows: Sequence[tuple[Selection, Job]], width: int) -> Widths:
    longest_name = max((cell_len(plain(label_of(job))) for _, job in rows), default=0)
    longest_place = max((len(part.place) for part, _ in rows), default=0)
    projects = {plain(job.project) for _, job in rows} - {""}
    return Widths(
        id=max((len(job.id) for _, job in rows), default=0),
        name=min(longest_name, max(8, width // 4)),
        cluster=min(longest_place, max(4, width // 8)),
        project=min(max(map(cell_len, projects)), width // 7) if len(projects) > 1 and width >= WITH_PROJECTS else 0,
    )


def job_row(job: Job, snapshot: Snapshot, columns: Widths, width: int) -> Row:
    look = _look(job, snapshot)
    lead: Row = [(look.glyph, look.style)]
    if columns.cluster:
        lead += [(" ", ""), *fit([(snapshot.cluster, "accent")], columns.cluster)]
    if columns.project:
        lead += [(" ", ""), *fit([(job.project, "muted")], columns.project)]
    lead.append((f" {job.id:>{columns.id}} ", "muted"))
    lead += fit([(shortened_name(plain(label_of(job)), columns.name), "" if job.active else "muted")], columns.name)
    lead.append(("  ", ""))
    if owner := job.tasks[0].owner:
        lead += [(owner, "accent"), (" ", "")]
    room = width - width_of(lead)
    if workflow := snapshot.workflow_in(job):
        summary = workflow_summary(workflow, snapshot.outcome_of(workflow), room)
    elif job.is_array or job.is_campaign:
        summary = _array_summary(job, snapshot, room)
    else:
        summary = _single_summary(job, snapshot, room)
    part_of = snapshot.workflow_of(job.id)
    if link := ", ".join(filter(None, [part_of.manager if part_of else "", relatives(snapshot.lineage, job.id)])):
        summary = (
            [(link, ""), (DOT, "faint"), *summary]
            if job.phase is Phase.PENDING
            else [*summary, (DOT, "faint"), (link, "muted")]
        )
    return fit([*lead, *summary], width)


def waiting_row(task: Task, now: float) -> Row:
    start = task.expected_start if not never_starts(task) and (task.expected_start or 0) > now else None
    verb = "next run " if task.cron else "starts ~"
    expected = f"{verb}{moment(start, now)}" if start else ""
    return joined([(expected, ""), (why_waiting(task), "warning" if never_starts(task) else "muted")])


def time_used(task: Task, snapshot: Snapshot) -> str:
    """While the queue is stale, the clock stops with it: the task may have ended since."""
    now = snapshot.queue.polled_at if snapshot.queue.outage else snapshot.taken_at
    used = format_clock(task.elapsed(now or 0))
    return f"{used} of {format_clock(task.time_limit)}" if task.time_limit else used


def exit_words(task: Task) -> str:
    return f"signal {task.signal}" if task.signal else f"exit {task.exit_code}" if task.exit_code else ""


def _look(job: Job, snapshot: Snapshot) -> Look:
    if workflow := snapshot.workflow_in(job):
        return OUTCOMES[snapshot.outcome_of(workflow)]
    if (job.is_array or job.is_campaign) and job.phase is not Phase.PENDING:
        return OUTCOMES[leading(snapshot.tally(job))]
    return look_of(lead := _lead(job), snapshot.reading(lead), snapshot.verdict(lead))


def _lead(job: Job) -> Task:
    return next(task for task in reversed(job.tasks) if task.phase is job.phase)


def _array_summary(job: Job, snapshot: Snapshot, room: int) -> Row:
    tally = snapshot.tally(job)
    filled: dict[Outcome, float] = {**tally, Outcome.PENDING: 0, Outcome.RUNNING: _work_under_way(job, snapshot)}
    shares = [(filled.get(each, 0) / job.size, look.style) for each, look in OUTCOMES.items()]
    if tally.keys() == {Outcome.PENDING}:
        return [(counted(job.size, "task"), ""), (DOT, "faint"), *waiting_row(_lead(job), snapshot.taken_at)]
    parts = [
        (f"{count:,} {_TALLY_WORDS.get(outcome) or OUTCOMES[outcome].word}", count_style(outcome))
        for outcome in dict.fromkeys((*_TALLY_WORDS, *OUTCOMES))
        if (count := tally[outcome])
    ]
    gauge = 12 if room > 40 else 8 if room > 25 else 4
    while len(parts) > 1 and gauge + sum(len(text) + 1 for text, _ in parts) > room:
        parts.pop()
    return [*bar(shares, gauge), (" ", ""), *joined(parts, " ")]


def _work_under_way(job: Job, snapshot: Snapshot) -> float:
    """Return how many tasks' worth of work the running ones have done."""
    running = (task for task in job.tasks if task.phase is Phase.RUNNING) if job.phase is Phase.RUNNING else ()
    return sum((progress.fraction or 0) for task in running if (progress := snapshot.reading(task).progress))


def _single_summary(job: Job, snapshot: Snapshot, room: int) -> Row:
    task = job.tasks[0]
    now = snapshot.taken_at
    if task.phase is Phase.PENDING:
        return waiting_row(task, now)
    if task.elsewhere:
        return joined([(state_words(task), "muted"), (exit_words(task), "")])
    verdict = snapshot.verdict(task)
    look = look_of(task, snapshot.reading(task), verdict)
    tells_of_steps = verdict.outcome is Outcome.RUNNING or verdict.failed_runs
    failed_steps = sum(snapshot.verdict(step).outcome is Outcome.FAILED for step in job.steps) if tells_of_steps else 0
    steps = (f"{counted(failed_steps, 'step')} failed" if failed_steps else "", "bad")
    if verdict.outcome is Outcome.RUNNING:
        state = "" if task.executing else state_words(task)
        if look is UP and task.executing and (service := snapshot.reading(task).service):
            return joined([(f"up at {service.address}", ""), steps, (time_used(task, snapshot), "muted")])
        remark = (look.word if look.troubled else "", look.style)
        facts = [(state, "muted"), (time_used(task, snapshot), ""), steps, remark]
        return joined(facts if width_of(joined(facts)) <= room else [steps, remark, *facts[:2]])
    after = f" after {format_duration(task.elapsed(now))}" if task.started and task.ended else ""
    ending = (ending_words(task, verdict) + after, look.style if look.troubled else "muted")
    return joined([ending, steps, (moment(task.ended, now) if task.ended else "", "muted")])
