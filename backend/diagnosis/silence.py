"""Says why a running task is silent, and only when that is unusual for it. Pure.

Silence alone never earns the offer to stop a job, and a busy CPU alone never clears one: a rank spins while it waits.
"""

import math
import re
from collections.abc import Sequence
from typing import NamedTuple

from msgspec import structs

from svigil.backend.diagnosis.culprit import dead_rank, never_joined
from svigil.backend.diagnosis.own_lines import OF_SLURM_OR_A_LAUNCHER
from svigil.backend.logs.log import STEP_WAITS, Log, main_log
from svigil.backend.logs.rules import compiled
from svigil.backend.model.jobs import Task
from svigil.backend.model.progress import Forecast, Trace
from svigil.backend.model.silence import Activity, Reason, Silence
from svigil.backend.model.text import listed, plain
from svigil.backend.model.units import MINUTE, format_size
from svigil.backend.model.verdict import Verb

STALL_FLOOR = 10 * MINUTE
STALL_FACTOR = 3  # times the task's own longest pause
SOONEST = MINUTE
SOONEST_IF_BUSY = 100
GAPS = 30  # of a steady loop, after which its silence is unusual
STEADY_MOVES = 10
MEASURING_TAKES = 2 * MINUTE  # after which a silence is told even if its CPU time is still unknown
PYTHON_BLOCK = 8192
STDIO_BLOCK = 4096
_ANNOUNCES_A_PAUSE = re.compile(
    r"(?i)\b(?:eval(?:uat\w+)?|validat\w+|testing|sav(?:e|ing)|checkpoint\w*|compil\w+|(?:up|down)?loading|writing"
    r"|sampling|generating|waiting)\b"
)


class Patience(NamedTuple):
    """Seconds of silence that are still usual for a task."""

    least: float  # where there is evidence besides the silence
    if_busy: float
    most: float


class Quiet(NamedTuple):
    """All that is known of a task that has not written for a while."""

    task: Task
    steps: Sequence[Task]
    logs: Sequence[Log]
    trace: Trace | None
    forecast: Forecast | None
    since: float
    spinning: str = ""  # the evidence that its GPUs spin


def patience_for(quiet: Quiet, stall_after: float | None) -> Patience:
    if stall_after:
        return Patience(stall_after, stall_after, stall_after)
    forecast = quiet.forecast
    pause = max([forecast.longest_pause if forecast else 0, *(log.longest_pause for log in quiet.logs)])
    most = max(STALL_FLOOR, STALL_FACTOR * pause)
    if dead_rank(quiet.task, quiet.steps, quiet.logs):
        return Patience(SOONEST, SOONEST, SOONEST)
    if _waiting_line(quiet.logs):
        return Patience(SOONEST, most, most)
    if not (forecast and forecast.gap and _is_steady(quiet)) or _may_be_pausing(quiet):
        return Patience(most, most, most)
    usual = max(GAPS * forecast.gap, STALL_FACTOR * pause)
    return Patience(min(most, max(SOONEST, usual)), min(most, max(SOONEST_IF_BUSY, usual)), most)


def silence_of(quiet: Quiet, now: float, patience: Patience, activity: Activity | None) -> Silence | None:
    """`activity` is None while it is being measured."""
    seconds = now - quiet.since
    if seconds < patience.least:
        return None

    def silence(reason: Reason, evidence: str, advice: str, action: Verb | None) -> Silence:
        usual = quiet.forecast.gap if quiet.forecast and reason is not Reason.BUFFERED else None
        return Silence(
            reason=reason,
            since=quiet.since,
            seconds=seconds,
            usual=usual,
            evidence=evidence,
            advice=advice,
            action=action,
        )

    if dead := dead_rank(quiet.task, quiet.steps, quiet.logs):
        advice = "The other ranks wait for it, so more time will not help. `srun -K` ends a step with its first rank."
        return structs.replace(silence(Reason.DEAD_RANK, str(dead.culprit), advice, "requeue"), culprit=dead.culprit)
    if activity is None and seconds < patience.least + MEASURING_TAKES:
        return None
    activity = activity or Activity()
    if seconds < (patience.most if activity.moves_data else patience.if_busy if activity.is_busy else 0):
        return None
    return silence(*_explained(quiet, activity))


def _explained(quiet: Quiet, activity: Activity) -> tuple[Reason, str, str, Verb | None]:
    is_working = activity.is_busy or activity.moves_data
    doing = _doing(activity)
    if (activity.has_waiting_step or _waiting_line(quiet.logs)) and not is_working:
        holders = [f"{step.id} ({plain(step.name)})" for step in quiet.steps if step.active]
        holder = f"step {listed(holders, 2)}" if holders else "another step"
        advice = "Give the steps `--overlap` to share the job's resources, or `--exact` to take only what each asks."
        return Reason.STEP_WAITING, f"srun waits for resources that {holder} holds", advice, "cancel"
    buffer = why_buffered(quiet.task, quiet.logs)
    if buffer and is_working:
        advice = "To see its output as it comes, set PYTHONUNBUFFERED=1, or use `stdbuf -oL` for other programs."
        return Reason.BUFFERED, f"{doing}, and {buffer}", advice, None
    progress = quiet.trace.latest if quiet.trace else None
    place = f"{progress.unit} {progress.done:,.10g}" if progress else ""
    if activity.is_idle and has_finished(quiet.trace):
        advice = "Its work looks done, and it only holds its nodes: check its results, and cancel it."
        return Reason.FINISHED, f"it reached its last {place}, and {doing}", advice, "cancel"
    if missing := never_joined(quiet.task, quiet.logs):
        advice = "The others wait for it: check that the job has as many tasks as the program expects."
        return Reason.STUCK, str(missing), advice, "cancel"
    where = f"stopped at {place}" if place else "no new output"
    if activity.is_idle and place and not buffer:
        advice = "It waits for something that may never come. Look inside it to see what, then run it again."
        return Reason.STUCK, f"{where}, and {doing}", advice, "requeue"
    if quiet.spinning and not activity.moves_data and not announces_a_pause(quiet.logs):
        advice = "Its ranks seem to wait for one another: `svigil inspect` shows which one differs."
        return Reason.STUCK, f"{where}, with {quiet.spinning}", advice, "inspect"
    advice = "It may be at work, or waiting: `svigil inspect` shows what its processes do."
    facts = ", ".join(filter(None, [where, doing, quiet.spinning, buffer and f"but {buffer}"]))
    return Reason.UNKNOWN, facts, advice, "inspect"


def has_finished(trace: Trace | None) -> bool:
    """A loop that counts from 0 never prints its total."""
    if not trace or not trace.goal or not trace.samples:
        return False
    return trace.samples[-1].position >= trace.goal - (1 if trace.samples[0].position == 0 else 0)


def announces_a_pause(logs: Sequence[Log]) -> bool:
    """Whether the last thing that it said was that it now does something else."""
    spoken = [(log.spoke_at or 0, line) for log in logs if (line := last_own_line(log))]
    latest = max((at for at, _ in spoken), default=0)
    # A name with a value after it is a metric.
    texts = (re.sub(r"[\w/ -]{1,20}[:=] ?[-\d.]+", "", line) for at, line in spoken if at >= latest - 2)
    return any(map(_ANNOUNCES_A_PAUSE.search, texts))


def last_own_line(log: Log) -> str:
    """The program's, and not Slurm's or a launcher's."""
    others = compiled(OF_SLURM_OR_A_LAUNCHER)
    return next((line for line in reversed(log.last_lines) if not others.search(line)), "")


def _doing(activity: Activity) -> str:
    if activity.is_busy:
        return f"it keeps {activity.cpus:.1f} CPUs busy"
    if activity.moves_data:
        return f"it moves {format_size(activity.io)} a second"
    return "it uses no CPU" if activity.is_idle else ""


def _waiting_line(logs: Sequence[Log]) -> str:
    return next((log.last_lines[-1] for log in logs if log.last_lines and STEP_WAITS.match(log.last_lines[-1])), "")


def _is_steady(quiet: Quiet) -> bool:
    """Whether the log's own rhythm is known. A tracker's runs and a buffer's blocks come in bursts."""
    log = main_log(quiet.logs)
    return bool(
        log
        and log.progress.main
        and log.progress.main.moves >= STEADY_MOVES
        and not why_buffered(quiet.task, quiet.logs)
    )


def _may_be_pausing(quiet: Quiet) -> bool:
    """Programs evaluate and save at the end of an epoch or of the run, or at a round step."""
    log = main_log(quiet.logs)
    if not log or not (loop := log.progress.main) or not quiet.trace or announces_a_pause(quiet.logs):
        return True
    stride = math.gcd(*(int(sample.position) for sample in quiet.trace.samples[-8:])) or 1
    done = loop.tick.done
    is_round = any(step % 50 == 0 and step % (5 * stride) == 0 for step in (done, done + 1))
    return loop.finished or is_round


def why_buffered(task: Task, logs: Sequence[Log]) -> str:
    """Why its output may be held back, if it may."""
    log = main_log(logs)
    is_pythons = task.setup.buffers
    if not log and is_pythons:
        return "Python runs without -u"
    if any(each.last_growth and each.last_growth % STDIO_BLOCK == 0 for each in ([log] if log else logs)):
        return "Python writes its log in blocks" if is_pythons else "its log grows in whole blocks"
    if not log:
        return ""
    blocks = round(log.last_growth / PYTHON_BLOCK)
    # Python writes whole lines, so each of its blocks is off by up to one.
    slack = blocks * (max(map(len, log.last_lines), default=0) + 1)
    is_a_bar = bool(log.progress.main and log.progress.main.tick.loop.startswith("bar"))  # bars go to stderr
    in_blocks = blocks > 0 and abs(log.last_growth - blocks * PYTHON_BLOCK) <= min(slack + 200, PYTHON_BLOCK / 8)
    return "Python writes its log in blocks" if is_pythons and in_blocks and not is_a_bar else ""
