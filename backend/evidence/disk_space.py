"""Samples the free space where running tasks write. All instances share the samples, so a command has a trend too."""

import math
import posixpath
from collections.abc import Mapping, Sequence
from contextlib import suppress

from svigil.backend.cluster import Cluster
from svigil.backend.errors import HostError
from svigil.backend.forecast.disks import Sample, seconds_until_full
from svigil.backend.forecast.finish import seconds_left
from svigil.backend.model.findings import FillingDisk
from svigil.backend.model.jobs import Job, Task
from svigil.backend.model.reading import UNREAD, Reading
from svigil.backend.model.setup import is_known
from svigil.backend.model.units import HOUR, MINUTE
from svigil.backend.probe.host import space

EVERY = 10  # seconds, at the most often
KEEP_FOR = 2 * HOUR
REST = 10 * MINUTE  # after a filesystem has not answered
MOST_FOLDERS = 32
OF_EACH_NODE = ("/tmp/", "/dev/shm/", "/var/tmp/", "/local")  # the login host has others by these names


class DiskSpace:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._due_at = -math.inf
        self._mounts: dict[str, str] = {}  # by folder
        self._samples: dict[str, list[Sample]] = {}  # by mount point

    async def refresh(self, jobs: Sequence[Job]) -> None:
        link = self._cluster.link
        now = link.now()
        if now < self._due_at:
            return
        folders = [*dict.fromkeys(folder for task in _one_of_each(jobs) for folder in _folders(task))][:MOST_FOLDERS]
        if not folders:
            self._mounts = {}
            return
        self._due_at = now + REST
        self._mounts = {}
        with suppress(HostError):
            found = await link.remote(space.free_bytes, within=5)(folders)
            self._due_at = now + EVERY
            free = dict(found.values())
            known = await self._cluster.store.read("free-space", list[Sample], free)
            self._samples = {mount: _with(known.get(mount, []), (now, free[mount])) for mount in free}
            self._mounts = {folder: mount for folder, (mount, _) in found.items()}
            news = {mount: own for mount, own in self._samples.items() if own != known.get(mount)}
            await self._cluster.store.write("free-space", news)

    def threats(self, jobs: Sequence[Job], readings: Mapping[str, Reading]) -> dict[str, FillingDisk]:
        """Return by task id the filesystem that will be full before the task ends."""
        filling = {
            mount: FillingDisk(mount, own[-1][1], seconds)
            for mount, own in self._samples.items()
            if (seconds := seconds_until_full(own))
        }
        now = self._cluster.link.now()
        found = {}
        for task in (task for job in jobs if filling and job.active for task in job.tasks if task.executing):
            mounts = (self._mounts.get(folder, "") for folder in _folders(task))
            disk = next((filling[mount] for mount in mounts if mount in filling), None)
            if disk and disk.seconds < seconds_left(task, readings.get(task.id, UNREAD), now):
                found[task.id] = disk
        return found


def _one_of_each(jobs: Sequence[Job]) -> list[Task]:
    running = (next((task for task in job.tasks if task.executing), None) for job in jobs if job.active)
    return list(filter(None, running))


def _folders(task: Task) -> list[str]:
    """Return the folders that hold its logs, and those that hold the paths which its program is given."""
    given = (path for path in task.setup.folders if is_known(path) and not path.startswith(OF_EACH_NODE))
    return [task.work_dir, *(posixpath.dirname(path) for path in (*task.log_paths[:2], *given) if path != "/dev/null")]


def _with(samples: Sequence[Sample], new: Sample) -> list[Sample]:
    """Add a sample. The longer they reach back, the further apart they are, so that there are few."""
    kept = [sample for sample in samples if new[0] - KEEP_FOR < sample[0] <= new[0]]
    if kept and new[0] - kept[-1][0] < max(EVERY, (new[0] - kept[0][0]) / 60):
        return kept
    return [*kept, new]
