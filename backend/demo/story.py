"""A sweep that is well under way, with one of each kind of trouble."""

from functools import partial
from pathlib import Path

from svigil.backend.demo.scheduler import NODES, Scheduler, SimulatedTask
from svigil.backend.demo.workload import Workload
from svigil.backend.model.units import DAY, HOUR, MINUTE

_SWEEP = {
    0: Workload(500, 1.2),
    1: Workload(1100, 1.1),
    3: Workload(fate="oom", fate_at=40),
    5: Workload(fate="nan", fate_at=930),
    7: Workload(fate="hang", fate_at=410),
    9: Workload(fate="oom", fate_at=210),
    11: Workload(rate=0.44),
    12: Workload(rate=0.42),
    15: Workload(fate="oom", fate_at=120),
    21: Workload(fate="oom", fate_at=90),
}
# Learning rate, batch size, optimizer, and where the loss comes down to. Each is run with four seeds.
_SETTINGS = (
    ("3e-4", 64, "adam", 0.41),
    ("1e-3", 64, "adam", 0.52),
    ("3e-4", 64, "sgd", 0.88),
    ("1e-3", 256, "adam", 0.5),
    ("1e-3", 64, "sgd", 0.69),
    ("3e-3", 64, "adam", 1.1),
)


def _sweep_run(index: int) -> Workload:
    lr, bs, optimizer, floor = _SETTINGS[index % len(_SETTINGS)]
    workload = _SWEEP.get(index, Workload(rate=0.85 + index * 7 % 9 / 20))
    return workload._replace(
        floor=floor, parameters=(("lr", lr), ("bs", bs), ("optimizer", optimizer), ("seed", index))
    )


def story(folder: Path, now: float) -> Scheduler:
    start = int(now) - 22 * MINUTE
    workloads = [Workload(rate=0.9), Workload(rate=0.8), Workload(fate="oom", fate_at=75), Workload(rate=1.1)]
    steps = [SimulatedTask(811, f"run_{'abcd'[n]}", start, workload, step=n) for n, workload in enumerate(workloads)]
    runs = [
        *_last_night(start - 50 * MINUTE),
        SimulatedTask(809, "tokenize", start - 12 * MINUTE, Workload(600, 1.3), gpus=0),
        SimulatedTask(811, "packed", start, steps=steps, gpus=4, memory=256 * 1024),
        *(SimulatedTask(812, "sweep", start + 1, _sweep_run(n), index=n) for n in range(24)),
        SimulatedTask(813, "evaluate", start + 3, Workload(300), after="812_3"),
        SimulatedTask(
            814, "finetune", start + 10 * MINUTE, Workload(9000), gpus=4, limit=4 * HOUR, not_before=now + 40 * MINUTE
        ),
    ]
    scheduler = Scheduler(folder, runs, throttles={812: 12})
    scheduler.last_week = [_past_run(index, start - 3 * DAY) for index in range(18)]
    scheduler.advance(now)
    return scheduler


def _last_night(start: float) -> list[SimulatedTask]:
    """Another project, whose sweep has a winner, and whose script has crashed since it was given more workers."""
    run = partial(SimulatedTask, project="distill")
    floors = {1: 0.9, 4: 0.6, 8: 0.7}  # by temperature
    students = [Workload(600, 1.5, floor=floor, parameters=(("temperature", each),)) for each, floor in floors.items()]
    return [
        run(799, "etl", start, Workload(120), gpus=0, arguments="--workers 8"),
        *(run(801, "student", start + 3 * MINUTE, workload, index=n) for n, workload in enumerate(students)),
        run(805, "etl", start + 20 * MINUTE, Workload(120, fate="crash", fate_at=9), gpus=0, arguments="--workers 512"),
    ]


def _past_run(index: int, submitted: float) -> SimulatedTask:
    workload = Workload(rate=0.4 if index == 12 else 0.8 + index * 5 % 11 / 25)
    started = submitted + 3 * MINUTE + 20 * index
    return SimulatedTask(
        764,
        "sweep",
        submitted,
        workload,
        index=index,
        limit=2 * HOUR,
        state="COMPLETED",
        node=NODES[index % len(NODES)],
        started=started,
        ended=started + round(workload.steps / workload.rate),
    )
