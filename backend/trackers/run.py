"""One run's history, whichever way it was read, and what it says about its task."""

import math
import re
from collections.abc import Mapping, Sequence
from itertools import pairwise
from sys import intern
from typing import NamedTuple

from svigil.backend.model.jobs import Phase, Task
from svigil.backend.model.progress import Parameter, Progress, Sample, Trace
from svigil.backend.probe.secrets import is_secret
from svigil.backend.trackers.curves import HasCurves

SHORT = 0.9  # of its goal; a run that ended before this stopped short
LINGER = 120  # seconds that a job may take to end after its run has failed
OWN_STEP = "_step"  # the name under which a tracker keeps its own count, where its curves go by the program's

_COUNTER = re.compile(r"(?:.*[/.])?(?:global_step|iter|iteration|step|num_updates|total_timesteps)")
_EPOCH = re.compile(r"(?:.*/)?epoch")
_STEPS = re.compile(
    r"(?:\w+\.){0,2}(?:(?:max|total|num|n)_)?(?:train(?:ing)?_)?(?:steps|iters|iterations|updates?)|total_timesteps"
)
_EPOCHS = re.compile(r"(?:\w+\.){0,2}(?:(?:max|total|num|n)_)?(?:train_)?epochs")
_LOG_EVERY = re.compile(r"(?:\w+\.)*log(?:ging)?_(?:every\w*|interval|freq\w*|steps)")
_NOT_THE_LOOP = re.compile(r"warm|eval|val|sched|diffusion|sampl|model|env|log")


class MetricRow(NamedTuple):
    """The metrics that were logged together."""

    step: float  # which may count the calls that log, and not the main loop's steps
    time: float  # epoch seconds; 0 if the format has none
    metrics: Mapping[str, float]


class RunHistory:
    def __init__(self) -> None:
        self.name = ""
        self.state: str | None = None  # running, finished, failed, crashed or killed
        self.problem = ""
        self.unreadable = False  # so a later source may stand in
        self.lag = 0.0  # seconds by which it may trail the run, if that is more than its source's
        self.step: int | None = None
        self.trace: Trace | None = None
        self.parameters: dict[str, Parameter] = {}  # replaced and never changed, since snapshots hold it
        self.read_at: float | None = None  # when it was last read to its end, or could not be

    def set_curves(self, curves: HasCurves, parameters: Mapping[str, Parameter], changed_at: float = 0) -> None:
        """Work out `step` and `trace` from all that is known. `changed_at` is for curves that tell no time."""
        self.parameters = {intern(name): value for name, value in parameters.items() if not is_secret(name, str(value))}
        rows = _rows(curves)
        self.trace = _trace(rows, _numbers(self.parameters), changed_at) if rows else None
        own_steps = curves.points(OWN_STEP)
        # Hugging Face's Trainer shows its own count as the run's step.
        is_own = own_steps and "train/global_step" not in curves.names
        self.step = int(own_steps[-1][2] if is_own else rows[-1].step) if rows else None

    def may_have_changed(self, task: Task, aftermath: float) -> bool:
        """A run that has not said how it ended may still change for `aftermath` seconds after its task's end."""
        if self.read_at is None or task.active:
            return True
        if self.state in ("finished", "failed"):
            return self.read_at < (task.ended or 0)
        return self.read_at < (task.ended or 0) + aftermath


def disagreement(task: Task, run: RunHistory, state: str | None, now: float, source: str) -> str:
    """Where the run contradicts Slurm's good news."""
    trace = run.trace
    broke = state in ("failed", "crashed", "killed")
    where = ""
    if trace:
        total = f" of {trace.goal:,.0f}" if trace.goal else ""
        where = f" at {trace.latest.unit} {trace.latest.done:,.0f}{total}"
    verb = "was killed" if state == "killed" else state
    if task.phase is Phase.COMPLETED and broke:
        return f"Slurm says COMPLETED, but the {source} run {verb}{where}"
    if task.phase is Phase.COMPLETED and state == "finished" and trace and _stopped_short(trace):
        return f"Slurm says COMPLETED, but the {source} run stopped{where}"
    if task.phase is Phase.RUNNING and broke and now - ((trace and trace.reached_at) or task.started or now) > LINGER:
        return f"The job still runs, but its {source} run {verb}{where}"
    return ""


def _numbers(parameters: Mapping[str, Parameter]) -> dict[str, float]:
    return {name: float(value) for name, value in parameters.items() if not isinstance(value, str | bool)}


def _stopped_short(trace: Trace) -> bool:
    stride = next((b.position - a.position for a, b in pairwise(trace.samples[-2:])), 1)
    return bool(trace.goal and trace.latest.done + max(1, stride) < SHORT * trace.goal)


def _rows(curves: HasCurves) -> list[MetricRow]:
    times: dict[float, float] = {}
    metrics: dict[float, dict[str, float]] = {}
    for name in curves.names:
        for step, at, value in curves.points(name):
            times[step] = max(at, times.get(step, 0))
            metrics.setdefault(step, {})[intern(name)] = value
    for own in metrics.values():
        own.pop(OWN_STEP, None)
    return [MetricRow(step, times[step], metrics[step]) for step in sorted(metrics)]


def _trace(rows: Sequence[MetricRow], config: Mapping[str, float], changed_at: float) -> Trace:
    counter, goal, unit = _main_loop(rows, config)
    samples = []
    latest: dict[str, float] = {}
    position = None
    is_the_step = not counter or all(row.metrics.get(counter, row.step) == row.step for row in rows)
    for row in rows:
        count = row.step if is_the_step else row.metrics.get(counter or "", math.nan)
        if math.isfinite(count):
            position = count
        metrics = {name: value for name, value in row.metrics.items() if name != counter}
        latest.update(metrics)
        if position is not None:
            # Each curve is thinned by itself, so a row without the counter may lie well after the last that has it.
            samples.append(Sample(position, (math.isfinite(count) and row.time) or None, metrics))
    done = samples[-1].position
    goal = goal if goal and done <= goal * 1.01 else None  # or the config's number is about something else
    losses_first = dict(sorted(latest.items(), key=lambda item: "loss" not in item[0]))
    progress = Progress(done=done, total=goal, fraction=goal and min(1, done / goal), unit=unit, metrics=losses_first)
    return Trace(latest=progress, samples=tuple(samples), goal=goal, reached_at=rows[-1].time or changed_at or None)


def _main_loop(rows: Sequence[MetricRow], config: Mapping[str, float]) -> tuple[str | None, float | None, str]:
    """The metric that counts progress (None for the tracker's own step), where the config ends it, and its unit."""
    names = sorted(
        {name for row in rows for name in row.metrics}, key=lambda name: ("global" not in name, len(name), name)
    )
    counter = next((name for name in names if _COUNTER.fullmatch(name) and _rises(rows, name)), None)
    steps = _setting(config, _STEPS)
    # A tracker's own step may count the calls that log, so it is no position if the script logs only now and then.
    if steps and (counter or not any(value > 1 for name, value in config.items() if _LOG_EVERY.fullmatch(name))):
        return counter, steps, "step"
    epoch = next((name for name in names if _EPOCH.fullmatch(name) and _rises(rows, name)), None)
    if epoch and (epochs := _setting(config, _EPOCHS)):
        return epoch, epochs, "epoch"
    return counter, None, "step"


def _rises(rows: Sequence[MetricRow], name: str) -> bool:
    values = [row.metrics[name] for row in rows if name in row.metrics]
    return all(map(math.isfinite, values)) and values == sorted(values)


def _setting(config: Mapping[str, float], pattern: re.Pattern[str]) -> float | None:
    """Of several that match, the largest: the others count something within the run."""
    named = (value for name, value in config.items() if pattern.fullmatch(name) and not _NOT_THE_LOOP.search(name))
    return max((value for value in named if 0 < value < math.inf), default=None)
