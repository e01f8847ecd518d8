"""The task under the cursor: what it is doing, how fast, and whether it will make it."""

import math
import textwrap

from msgspec import structs

from svigil.backend.forecast.forecast import SLACK
from svigil.backend.model.jobs import Phase, Task
from svigil.backend.model.parameters import words
from svigil.backend.model.progress import Forecast, Outlook, Progress
from svigil.backend.model.reading import Reading
from svigil.backend.model.roles import Role
from svigil.backend.model.silence import Reason, silence_title, usual_words
from svigil.backend.model.snapshot import Snapshot
from svigil.backend.model.text import counted
from svigil.backend.model.units import format_duration, format_range, format_size
from svigil.backend.model.verdict import Outcome
from svigil.backend.model.work import work_of
from svigil.tui.view.evidence import awaited_words
from svigil.tui.view.jobs import exit_words, time_used, waiting_row
from svigil.tui.view.looks import ending_words, look_of, moment
from svigil.tui.view.spans import Row, Span, bar, fit, joined, width_of

BEHIND = 0.9  # of the estimate; a rate below this is worth a colour
NARROW = 52  # cells; up to this width the rows are shortened


def task_rows(task: Task, snapshot: Snapshot, width: int, height: int) -> list[Row]:
    """As many as fit; the least telling give way first."""
    reading = snapshot.reading(task)
    now = snapshot.taken_at
    gauge = 20 if width > 70 else 14 if width > NARROW else 8
    is_heading_first = height > 2 or task.phase is not Phase.RUNNING or reading.is_overdue
    ranked: list[tuple[int, Row]] = [(0 if is_heading_first else 4, _heading(task, snapshot, width))]
    if parameters := snapshot.parameters(task.id):
        ranked.append((3, [(words(parameters), "")]))
    if task.phase is Phase.PENDING:
        ranked += [(1, line) for span in waiting_row(task, now)[::2] for line in _wrapped(span, width)]
    verdict = snapshot.verdict(task)
    if diagnosis := verdict.problem:
        rank = 5 if task.active else 1
        ranked.append((rank, [(diagnosis.evidence, look_of(task, reading, verdict).style)]))
        if diagnosis.finding and diagnosis.finding.frame:
            ranked.append((rank + 2, [(f"at {diagnosis.finding.frame}", "muted")]))
        ranked += [(rank + 1, line) for line in _wrapped((verdict.advice, ""), width)]
        if diagnosis.culprit:
            ranked.insert(1, (rank, [(str(diagnosis.culprit), "bold")]))
    if silence := reading.silence:
        style = "muted" if silence.reason is Reason.BUFFERED else "warning"
        facts = [(silence_title(silence.reason, silence.seconds), style), (usual_words(silence), "muted")]
        ranked += [(1, joined(facts)), (1, [(silence.evidence, "")])]
        ranked += [(5, line) for line in _wrapped((silence.advice, "muted"), width)]
    if reading.service and task.executing and reading.outlook is not Outlook.STALLED:
        is_all_it_does = verdict.role is Role.SERVICE
        ranked.append(
            (1 if is_all_it_does else 6, [_label("up" if is_all_it_does else "serves"), (str(reading.service), "")])
        )
    if verdict.disk:
        ranked.append((2, [(str(verdict.disk), "warning")]))
    if reading.awaited:
        ranked.append((1, [(awaited_words(reading.awaited).capitalize(), "")]))
    if progress := reading.progress:
        ranked.append((3, _step(progress, reading.forecast, gauge, verdict.outcome)))
    if reading.is_overdue and reading.outlook in (None, Outlook.STALLED):
        ranked.append((6 if silence else 1, _clock(task, now, gauge)))  # it has no rate and no finish for now
    elif reading.forecast and task.phase is Phase.RUNNING:
        if not reading.is_overdue and verdict.role is not Role.MANAGER:
            ranked.append((2, _rate(reading.forecast, progress.unit if progress else "step", gauge, width)))
        ranked.append((1, _finish(task, reading, now, gauge, _allocation(task, snapshot).elapsed(now))))
    elif task.phase is Phase.RUNNING and not progress:
        ranked.append((1, _clock(task, now, gauge)))
        if verdict.role is Role.PILOT:
            ranked.append((7, [(f"A {reading.program} worker has no forecast.", "muted")]))
        elif verdict.role is not Role.SERVICE and not task.owner:  # a colleague's log is only shown
            ranked.append((7, [("No progress line seen yet, so no forecast.", "muted")]))
    if run := reading.run:
        step = "" if run.step is None else f"step {run.step:,}"
        facts = [
            (run.problem or run.disagreement, "warning"),
            (run.name, ""),
            (run.state or "", "muted"),
            (step, "muted"),
        ]
        ranked.append((7, [_label(run.source), *joined(facts)]))
    if reading.problem and not (diagnosis and diagnosis.evidence == reading.problem):
        ranked.append((2, [(reading.problem, "warning")]))
    ranked.append((8, [(resources_words(task), "muted")]))
    kept = sorted(sorted(range(len(ranked)), key=lambda position: ranked[position][0])[:height])
    if (cut := kept[-1] + 1 if kept else 0) and ranked[cut:] and ranked[cut][0] == ranked[cut - 1][0]:
        ranked[cut - 1][1].extend([(" ", ""), *ranked[cut][1]])  # overflows, and so shows that there is more
    return [fit(ranked[position][1], width) for position in kept]


def resources_words(task: Task) -> str:
    parts = [counted(count, noun) for count, noun in ((task.gpus, "GPU"), (task.cpus, "CPU")) if count]
    nodes = counted(task.node_count, "node") if task.node_count > 1 else ""
    return " · ".join(filter(None, [nodes, *parts, format_size(task.memory) if task.memory else "", task.partition]))


def rate_words(rate: float, unit: str, like: float | None = None) -> str:
    """`like` is a rate that it stands beside, and whose way of spelling it takes."""
    if rate > 0 and (like or rate) < 0.5:
        return f"{1 / rate:.3g} s/{unit}" if rate > 0.001 else f"{format_duration(1 / rate)}/{unit}"
    digits = ",.0f" if rate >= 100 else ".1f" if rate >= 10 else ".2f" if rate >= 0.1 or not rate else ".2g"
    return f"{rate:{digits}} {unit}/s"


def _heading(task: Task, snapshot: Snapshot, width: int) -> Row:
    verdict = snapshot.verdict(task)
    look = look_of(task, snapshot.reading(task), verdict)
    state = look.word if look.troubled and task.phase is Phase.RUNNING else ending_words(task, verdict)
    times: list[Span] = [(time_used(task, snapshot) if task.started and (task.active or task.ended) else "", "muted")]
    last_write = _last_write(task, snapshot)
    # A narrow pane cuts the row short, so the time of the last write comes first once it is late.
    times.insert(0 if snapshot.reading(task).is_overdue else 1, last_write)
    is_implied = state == "running" and last_write[0] and width <= NARROW
    facts: list[Span] = [
        (task.name if task.step is not None else work.label if (work := work_of(task)) else "", ""),
        ("" if is_implied else state, look.style),
        (exit_words(task), "muted"),
        *times,
        (task.nodes, "muted"),
        (f"attempt {task.restarts + 1}" if task.restarts and not task.cron else "", "muted"),
    ]
    return [(f"{task.id}  ", "bold"), *joined(facts)]


def _last_write(task: Task, snapshot: Snapshot) -> Span:
    reading = snapshot.reading(task)
    if not task.executing or not reading.moved_at or reading.silence:  # a silence has a row of its own
        return "", ""
    return (
        f"wrote {format_duration(max(0, snapshot.taken_at - reading.moved_at))} ago",
        "" if reading.is_overdue else "muted",
    )


def _label(name: str) -> Span:
    return f"{name:6} ", "muted"


def _wrapped(span: Span, width: int) -> list[Row]:
    return [[(line, span[1])] for line in textwrap.wrap(span[0], max(10, width))]


def whole_progress(progress: Progress, forecast: Forecast | None, outcome: Outcome) -> Progress:
    """Return it with the share of the whole run, where more than its own lines tell that."""
    if progress.fraction is None and outcome is Outcome.SUCCEEDED:
        return structs.replace(progress, fraction=1)
    if progress.total is None and progress.fraction is None and forecast and forecast.goal:
        return structs.replace(progress, total=forecast.goal, fraction=min(1, progress.done / forecast.goal))
    return progress


def _step(progress: Progress, forecast: Forecast | None, gauge: int, outcome: Outcome) -> Row:
    progress = whole_progress(progress, forecast, outcome)
    count = f"{progress.done:,.10g}" + (f" of {progress.total:,.10g}" if progress.total else "")
    if progress.epoch_suffix:
        count += progress.epoch_suffix + (f" of {progress.epochs:g}" if progress.epochs else "")
    share = "" if progress.fraction is None else f"{int(progress.fraction * 100)}%"
    metrics = [(f"{name} {value:.4g}", "muted") for name, value in list(progress.metrics.items())[:2]]
    filled = bar([(progress.fraction or 0, "accent" if outcome is Outcome.RUNNING else "muted")], gauge)
    return [
        _label("epoch" if progress.unit == "epoch" else "step"),
        *filled,
        (" ", ""),
        *joined([(count, ""), (share, "muted"), *metrics]),
    ]


def _rate(forecast: Forecast, unit: str, gauge: int, width: int) -> Row:
    estimate = forecast.estimate if forecast.estimate and forecast.estimate.rate else None
    target = estimate.rate if estimate else forecast.needed_rate
    rate = forecast.rate
    needed = f"needs {rate_words(forecast.needed_rate, unit, rate)}" if forecast.needed_rate else ""
    if not rate or not target:
        words = rate_words(rate, unit) if rate else "unknown"
        return [
            _label("rate"),
            *bar([], gauge),
            (" ", ""),
            *joined([(words, "" if rate else "muted"), (needed, "muted")]),
        ]
    scale = max(rate, target * 1.25)
    style = "accent" if rate >= target * (BEHIND if estimate else 1) else "warning"
    against = f"{rate / target:.0%} of {estimate.source}" if estimate else needed
    against = against if forecast.settled else "warming up"
    filled = bar([(rate / scale, style)], gauge, mark=target / scale)
    row = [_label("rate"), *filled, (f" {rate_words(rate, unit)}", "")]
    in_full = [*row, (" · " if width > NARROW else " ", "faint"), (against, "muted")]
    if estimate and forecast.settled and width_of(in_full) > width:
        return [*row, (f" ({rate / target:.0%})", "muted")]
    return in_full


def _allocation(task: Task, snapshot: Snapshot) -> Task:
    """A step's time limit, and so its forecast, counts from its job's start."""
    tasks = (other for job in snapshot.jobs if job.id == task.job_id for other in job.tasks)
    return task if task.step is None else next((other for other in tasks if other.id == task.parent_id), task)


def _finish(task: Task, reading: Reading, now: float, gauge: int, spent: float) -> Row:
    forecast = reading.forecast
    limit = task.time_limit
    if not forecast or not forecast.runtime:
        return [_label("finish"), *bar([], gauge), (" unknown", "muted")]
    limit = forecast.deadline or limit
    runtime = forecast.runtime
    arrival = f"at {moment(now + runtime - spent, now)}"
    if forecast.legs:
        facts = [
            (f"about {counted(forecast.legs, 'more leg')}", ""),
            (f"{format_duration(runtime - spent)} to go", "muted"),
        ]
        return [_label("finish"), *bar([(spent / runtime, "accent")], gauge), (" ", ""), *joined(facts)]
    needs = format_range(*forecast.range or (runtime, runtime))
    if not limit:
        facts = [(arrival, ""), (f"{needs} in all", "muted")]
        return [_label("finish"), *bar([(spent / runtime, "accent")], gauge), (" ", ""), *joined(facts)]
    scale = max(runtime, limit)
    verdict = f"{needs} of {format_duration(limit)}{' to its signal' if forecast.deadline else ''}"
    fine = reading.outlook is Outlook.ON_TRACK
    shares = [
        (min(runtime, limit) / scale, "good" if fine else "warning"),
        ((runtime - limit) / scale, "good" if fine else "bad"),
    ]
    remark = arrival
    if not fine and (enough := forecast.enough_limit):
        remark = f"ask for {format_duration(enough)}, with {format_duration(SLACK)} to spare"
    if fine and runtime > limit:
        remark += ", within the site's grace"
    return [
        _label("finish"),
        *bar(shares, gauge, mark=limit / scale),
        (" ", ""),
        *joined([(verdict, "" if fine else "warning"), (remark, "muted")]),
    ]


def _clock(task: Task, now: float, gauge: int) -> Row:
    used = task.elapsed(now)
    limit = task.time_limit
    if limit and task.grace and used > limit:
        left = "over its limit, as this site allows"
        if task.grace < math.inf:
            left = f"over its limit, {format_duration(max(0, limit + task.grace - used))} of grace left"
    else:
        left = f"{format_duration(limit - used)} left" if limit else "no limit"
    return [_label("time"), *bar([(used / limit if limit else 0, "accent")], gauge), (f" {left}", "")]
