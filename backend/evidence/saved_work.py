"""Learns whether a task that Slurm interrupted has a checkpoint to resume from."""

from collections.abc import Mapping
from contextlib import suppress

from msgspec import structs

from svigil.backend.checkpoints.find import find_checkpoints, first_starts, run_folders_of
from svigil.backend.diagnosis.remedies import was_interrupted
from svigil.backend.errors import HostError
from svigil.backend.link import Link
from svigil.backend.model.jobs import Job, Task
from svigil.backend.model.reading import UNREAD, Reading


class SavedWork:
    """A task's checkpoints are looked for once, and again only if more becomes known of where they may be."""

    def __init__(self, link: Link) -> None:
        self._link = link
        self._waiting: dict[str, tuple[Task, object]] = {}
        self._found: dict[str, tuple[object, bool]] = {}  # by task id: what the search went by, and its answer

    def added_to(self, task: Task, reading: Reading) -> Reading:
        """Return the reading with what has been found. If there is a search yet to make, the next `refresh` does so."""
        if task.active or task.step is not None or not (reading.diagnosis and was_interrupted(reading.diagnosis)):
            return reading
        clues = task.started, task.setup.folders, task.log_paths, reading.run and reading.run.location
        sought, has_checkpoint = self._found.get(task.id, (None, False))
        if sought != clues:
            self._waiting[task.id] = task, clues
        return structs.replace(reading, has_checkpoint=has_checkpoint)

    def forget(self, task_id: str) -> None:
        self._waiting.pop(task_id, None)
        self._found.pop(task_id, None)

    async def refresh(self, jobs: Mapping[str, Job], readings: Mapping[str, Reading]) -> list[Task]:
        """Return the tasks of which more is now known."""
        waiting, self._waiting = self._waiting, {}
        if not waiting:
            return []
        tasks = [task for task, _ in waiting.values()]
        folders = {task.work_dir for task in tasks}
        near = [job for job in jobs.values() if job.tasks[0].work_dir in folders]
        others = [task for job in near for task in job.tasks]
        run_folders = run_folders_of({task.id: readings.get(task.id, UNREAD) for task in others})
        found = {}
        with suppress(HostError):  # a filesystem that hangs is not tried again
            found = await find_checkpoints(
                self._link, tasks, others=others, run_folders=run_folders, since=first_starts(near)
            )
        self._found |= {task_id: (clues, task_id in found) for task_id, (_, clues) in waiting.items()}
        return tasks
