"""Where a run's results are, and how it was started."""

import posixpath
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from svigil.backend.checkpoints.find import find_checkpoints, first_starts
from svigil.backend.compare.ranking import Ranked
from svigil.backend.compare.sweep import Sweep
from svigil.backend.errors import HostError
from svigil.backend.link import Link
from svigil.backend.model.checkpoints import NO_CHECKPOINTS, Checkpoints
from svigil.backend.model.snapshot import Snapshot


class Card(NamedTuple):
    folder: str = ""
    checkpoints: Checkpoints = NO_CHECKPOINTS
    command: str = ""


NO_CARD = Card()


async def read_cards(link: Link, sweep: Sweep, snapshot: Snapshot, runs: Sequence[Ranked]) -> dict[str, Card]:
    """Return the cards of some of a sweep's runs, by task id."""
    of_sweep = {task.id: (task, run.folder) for run in sweep.runs for task in (*run.earlier, run.task)}
    folders = {task.work_dir for task, _ in of_sweep.values()}
    near = [task for job in snapshot.jobs for task in job.tasks if task.work_dir in folders and task.id not in of_sweep]
    found: dict[str, Checkpoints] = {}
    with suppress(HostError):
        found = await find_checkpoints(
            link,
            [task for run in runs for task in (*run.earlier, run.task)],
            others=[*(task for task, _ in of_sweep.values()), *near],
            run_folders={task_id: folder for task_id, (_, folder) in of_sweep.items() if folder},
            since=first_starts(snapshot.jobs),
        )
    cards = {}
    for run in runs:
        tasks = (run.task, *reversed(run.earlier))
        checkpoints = _joined([found[task.id] for task in tasks if task.id in found], run.best_step)
        folder = _folder(of_sweep.get(run.task.id, (None, ""))[1], checkpoints, run.task.work_dir)
        cards[run.task.id] = Card(folder, checkpoints, next(filter(None, (task.setup.command for task in tasks)), ""))
    return cards


def _joined(latest_first: Sequence[Checkpoints], best_step: float | None) -> Checkpoints:
    """A resumed run may save a new "best" that is worse than the one which it saved before."""
    if not latest_first:
        return NO_CHECKPOINTS
    bests = [each.best for each in latest_first if each.best]
    if best_step is not None and all(best.step is not None for best in bests):
        bests.sort(key=lambda best: abs((best.step or 0) - best_step))
    return Checkpoints(next(iter(bests), None), latest_first[0].latest, latest_first[0].is_guess)


def _folder(of_tracker: str, checkpoints: Checkpoints, work_dir: str) -> str:
    """Return the folder that holds both its metrics and its checkpoints, if it has such a one of its own."""
    if not checkpoints.latest:
        return of_tracker or work_dir
    saved_in = posixpath.dirname(checkpoints.latest.path)
    is_around = of_tracker and of_tracker != work_dir and saved_in.startswith(f"{of_tracker}/")
    return of_tracker if is_around else saved_in
