"""Seeded runs whose true finish is known, and the tasks and traces that tests build from them."""

import random
from itertools import accumulate
from statistics import median, quantiles

from svigil.backend.forecast.forecast import assess
from svigil.backend.model.jobs import Job, Phase, Task
from svigil.backend.model.progress import Progress, Sample, Trace

START = 1_700_000_000.0


def task(id="7", state="RUNNING", limit=600, **fields):
    phase = Phase.FAILED if state == "TIMEOUT" else Phase(state.lower()) if state != "SUSPENDED" else Phase.RUNNING
    job_id = id.partition(".")[0].partition("_")[0]
    fields = {"started": START, "submitted": START, "name": "train", **fields}
    return Task(id=id, job_id=job_id, state=state, phase=phase, time_limit=limit, **fields)


def job(*tasks, steps=()):
    first = tasks[0]
    return Job(
        **{field: getattr(first, field) for field in ("name", "state", "phase", "submitted")},
        id=first.job_id,
        tasks=tasks,
        steps=tuple(steps),
        tally={first.phase: len(tasks)},
    )


def trace(points, goal=None, rate=None, reached_at=None, unit="step"):
    """From (position, seconds since the start) pairs."""
    position, seconds = points[-1]
    return Trace(
        latest=Progress(done=position, total=goal, rate=rate, unit=unit),
        samples=tuple(Sample(*point) for point in points),
        goal=goal,
        reached_at=reached_at or START + seconds,
    )


def simulate(seed):
    """The first step, and the time since the job's start at which each step from there on ends."""
    rng = random.Random(seed)
    steps, pace = rng.randint(2_000, 10_000), 10 ** rng.uniform(-1, 0.7)
    first = rng.choice([0, 0, 0, 40_000])
    jitter, warm_steps = rng.uniform(0.02, 0.25), rng.randint(1, 30)
    pauses = []
    for periods, share in (((8, 60), (0.02, 0.25)), ((6, 20), (0, 0.08))):  # evaluation, checkpoints
        period = steps // rng.randint(*periods)
        pauses.append((period, period * pace * rng.uniform(*share)))
    durations, drift = [rng.uniform(5, 300)], 0  # imports and data
    for step in range(1, steps + 1):
        drift = 0.995 * drift + rng.gauss(0, 0.003)  # a busy filesystem or neighbour: 3% either way
        seconds = pace * rng.lognormvariate(drift, jitter) * (1 + 2 * max(0, 1 - step / warm_steps))
        seconds += rng.uniform(10, 400) if step == 1 else 0  # compilation
        durations.append(
            seconds + sum(rng.uniform(0.8, 1.2) * length for period, length in pauses if step % period == 0)
        )
    return first, list(accumulate(durations))


def errors(seed, share):
    """The relative error in the whole runtime once `share` of the steps have run: ours, and two simple methods'."""
    first, ends = simulate(seed)
    steps = len(ends) - 1
    done = round(steps * share)
    logged = [*range(0, done, -(-done // 200)), done]  # as a thinned trace holds them, on a clock of whole seconds
    seen = trace([(first + i, float(int(ends[i]))) for i in logged], first + steps, reached_at=START + ends[done])
    now = START + ends[done]
    forecast, _ = assess(task(), seen, None, now=now, moved_at=now, longest_pause=0)
    runtimes = {
        "svigil": forecast.runtime,
        "the last 10 steps' rate": ends[done] + (steps - done) * (ends[done] - ends[done - 10]) / 10,
        "the mean since the start": ends[done] * steps / done,
    }
    return {method: abs(runtime / ends[-1] - 1) for method, runtime in runtimes.items()}


def accuracy(seeds, share):
    """Each method's median and 90th percentile error."""
    runs = [errors(seed, share) for seed in seeds]
    columns = {method: [run[method] for run in runs] for method in runs[0]}
    return {method: (median(column), quantiles(column, n=10)[-1]) for method, column in columns.items()}
