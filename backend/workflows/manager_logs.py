"""Finds the logs of workflow managers, and reads what they gain."""

import posixpath
from collections.abc import Iterable, Mapping, Sequence

from svigil.backend.link import Link
from svigil.backend.model.jobs import Task
from svigil.backend.model.work import Manager, Work
from svigil.backend.probe.logs import matches
from svigil.backend.workflows.manager_log import PATTERNS, ManagerLog

BLOCK = 16 << 20
MOST_BLOCKS = 8  # of one log in one poll
MOST_LOGS = 20  # in one folder
MOST_OF_A_HEAD = 4
LATE = 600  # seconds after its last job for which a manager may still write
# The folder below the one in which a manager is launched, and the names of its logs there.
_OWN_LOGS: dict[Manager, tuple[str, str]] = {
    "Snakemake": (".snakemake/log", r".*\.snakemake\.log"),
    "Nextflow": ("", r"\.nextflow\.log(\.\d+)?"),
}


class ManagerLogs:
    def __init__(self, link: Link) -> None:
        self.by_manager: dict[Manager, dict[str, ManagerLog]] = {}  # and by path
        self._link = link
        self._sought: dict[tuple[Manager, str], tuple[object, list[str]]] = {}  # by folder: for what, and the paths
        self._read_at = 0.0

    async def refresh(self, children: Sequence[tuple[Task, Work]], heads: Mapping[Task, Manager]) -> None:
        """A log is read again only while a job of its manager is in the queue, or was so lately."""
        now = self._link.now()
        earlier = self.by_manager
        found: dict[Manager, dict[str, ManagerLog]] = {}
        for manager in {work.manager for _, work in children}:
            own = [(task, work) for task, work in children if work.manager == manager]
            own_heads = [head for head, its in heads.items() if its == manager]
            paths = [path for head in own_heads for path in head.log_paths[:MOST_OF_A_HEAD]]
            paths += await self._in_folders(manager, own, own_heads)
            known = earlier.get(manager, {})
            logs = found[manager] = {path: known.get(path) or ManagerLog(path) for path in paths}
            last = max(now if task.active else task.ended or 0 for task in (*own_heads, *(task for task, _ in own)))
            is_live = self._read_at < max(last, *(log.changed_at for log in logs.values()), 0) + LATE
            await self._read(manager, logs, [path for path in logs if is_live or path not in known])
        self.by_manager = found
        self._read_at = now

    async def _in_folders(self, manager: Manager, own: Sequence[tuple[Task, Work]], heads: Iterable[Task]) -> list[str]:
        """A folder is listed again when a job has come that no known log names."""
        if manager not in _OWN_LOGS:
            return []
        below, names = _OWN_LOGS[manager]
        # Nextflow's work folder lies in the one that it was launched in, unless the user has moved it.
        folders = {work.folder if below else posixpath.dirname(work.folder) for _, work in own}
        folders |= {folder for head in heads for folder in (head.work_dir, *head.setup.folders[:1])}
        folders |= {
            path.partition("/.snakemake/")[0]
            for task, _ in own[-1:]
            for path in task.log_paths
            if "/.snakemake/" in path
        }
        logs = self.by_manager.get(manager, {}).values()
        strays = [task.id for task, work in own if not any(log.names(task, work) for log in logs)]
        since = min(task.submitted or 0 for task, _ in own) - 1
        self._sought = {key: each for key, each in self._sought.items() if key[0] != manager or key[1] in folders}
        paths = []
        for folder in sorted(folders):
            sought_for, found = self._sought.get((manager, folder), (None, []))
            if sought_for is None or (strays and sought_for != strays[-1]):
                listed = self._link.remote(matches.changed_since)
                found = await listed(posixpath.join(folder, below), names, since, MOST_LOGS)
                self._sought[manager, folder] = strays[-1] if strays else "", found
            paths += found
        return paths

    async def _read(self, manager: Manager, logs: dict[str, ManagerLog], paths: list[str]) -> None:
        for _ in range(MOST_BLOCKS):
            places = {path: logs[path].place for path in paths}
            told = await self._link.remote(matches.new_matches)(places, PATTERNS[manager], BLOCK) if paths else {}
            for path, news in told.items():
                if news["start"] < logs[path].place[1]:
                    logs[path] = ManagerLog(path)
                log = logs[path]
                log.place = news["inode"], news["end"]
                log.changed_at = news["changed_at"]
                for match in news["matches"]:
                    log.take(match)
            paths = [path for path, news in told.items() if news["has_more"]]
