"""Gives each job the name of its project: its repository, or else its folder."""

import posixpath
import re
from collections import Counter
from collections.abc import Mapping, Sequence

from msgspec import structs

from svigil.backend.link import Link
from svigil.backend.model.jobs import Job
from svigil.backend.model.work import work_of
from svigil.backend.probe.host import repositories

AT_ONCE = 2000
SERIES = 3  # folders such as calc_01, calc_02 and calc_03, which are runs and not projects
_NUMBERS = re.compile(r"[0-9a-f]*\d[0-9a-f.]*")


class Projects:
    def __init__(self, link: Link) -> None:
        self._link = link
        self._jobs: Sequence[Job] = ()
        self._folders: dict[str, str] = {}  # by job id
        self._repositories: dict[str, str | None] = {}  # by folder
        self._names: dict[str, str] = {}  # by folder

    async def refresh(self, jobs: Sequence[Job]) -> None:
        """Each folder is looked at once, also if its filesystem hangs."""
        if jobs is not self._jobs:
            self._jobs = jobs
            self._folders = {job.id: _folder_of(job) for job in jobs}
        folders = set(filter(None, self._folders.values()))
        if folders == self._repositories.keys():
            return
        new = sorted(folders - self._repositories.keys())[:AT_ONCE]
        self._repositories = {each: root for each, root in self._repositories.items() if each in folders}
        self._repositories |= dict.fromkeys(new)
        try:
            if new:
                self._repositories |= zip(new, await self._link.remote(repositories.roots)(new), strict=True)
        finally:
            self._names = names_of(self._repositories)

    def of(self, job: Job) -> str:
        return self._names.get(self._folders.get(job.id) or _folder_of(job), "")

    def with_project(self, job: Job, name: str) -> Job:
        return structs.replace(job, project=name)


def names_of(repository_of: Mapping[str, str | None]) -> dict[str, str]:
    """Return each folder's project, by the shortest end of its path that no other project has."""

    def series_of(folder: str) -> tuple[str, str]:
        return posixpath.dirname(folder), _NUMBERS.sub("", posixpath.basename(folder))

    sizes = Counter(series_of(folder) for folder, repository in repository_of.items() if not repository)
    roots = {
        folder: repository or (posixpath.dirname(folder) if sizes[series_of(folder)] >= SERIES else folder)
        for folder, repository in repository_of.items()
    }
    ends = {root: ["/".join(root.split("/")[-n:]) for n in range(1, root.count("/") + 2)] for root in roots.values()}
    uses = Counter(end for own in ends.values() for end in own)
    return {folder: next((end for end in ends[root] if end and uses[end] == 1), root) for folder, root in roots.items()}


def _folder_of(job: Job) -> str:
    work = work_of(job.tasks[0])
    if not work:
        return job.tasks[0].work_dir
    return re.sub(r"/(?:work|cromwell-executions/[^/]+)$", "", work.folder) if work.own_folder else work.folder
