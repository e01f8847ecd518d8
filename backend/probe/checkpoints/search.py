"""Lists the checkpoints in some folders, with a bounded number of calls to the filesystem."""

import os
import re
import stat
import time
from collections import deque
from contextlib import suppress
from itertools import islice
from typing import Any, Deque, Dict, List, Tuple

from svigil.backend.probe.checkpoints import names
from svigil.backend.probe.checkpoints.mentions import mentions
from svigil.backend.probe.host.files import status_of
from svigil.backend.probe.runtime.wire import raw, unraw

DEEPEST = 5
SECONDS = 8  # for the logs, and as many for the folders
MOST_NAMES = 5000  # of one folder
MOST_PARTS = 500  # of a checkpoint that is a folder
_NEVER = re.compile(r"wandb|__pycache__|site-packages|node_modules|.*conda\d*|.*forge\d*|v?envs?")
_LIKELY = re.compile(r"(?i)run|log|out|result|exp|sweep|checkpoint|ckpt|save|model|weight|work_dir")


def find(tasks: List[Dict[str, Any]], roots: List[str], since: float, budget: int) -> Dict[str, Any]:
    """Return what each task's logs say was saved, and the checkpoints that have changed since then.

    Each task has its `logs` and the `folder` that its program runs in. `budget` is how many names may be listed.
    """
    deadline = time.monotonic() + SECONDS
    said = [mentions(task["logs"], task["folder"]) if time.monotonic() < deadline else [] for task in tasks]
    search = _Search(since, budget)
    announced = [each for own in said for each in own]
    folders = [folder for each in announced for folder in search.take(each["path"], each["is_model"])]
    search.walk(folders + roots)
    return {"mentions": said, "checkpoints": list(search.found.values())}


class _Search:
    def __init__(self, since: float, budget: int) -> None:
        self.found: Dict[str, Dict[str, Any]] = {}
        self._since = since
        self._left = budget
        self._deadline = time.monotonic() + SECONDS

    def take(self, path: str, is_model: bool) -> List[str]:
        """Note a path that a log has named, and return the folders to search for it."""
        status = status_of(path) if time.monotonic() < self._deadline else None
        if status and stat.S_ISDIR(status.st_mode):
            return [path]
        folder, name = os.path.split(path)
        if status and names.is_checkpoint_file(name, is_model):
            if names.is_checkpoint_folder(os.path.basename(folder), [name]):
                return [folder]
            self._note(path, [path])
        return [folder] if names.is_checkpoint_file(name) else []

    def walk(self, roots: List[str]) -> None:
        waiting: Deque[Tuple[str, int]] = deque((root, 0) for root in roots)
        seen = set()
        while waiting and self._left > 0 and time.monotonic() < self._deadline:
            folder, depth = waiting.popleft()
            if folder in seen or names.is_unfinished(os.path.basename(folder)):
                continue
            seen.add(folder)
            files, folders = self._listing(folder, MOST_NAMES)
            if names.is_checkpoint_folder(os.path.basename(folder), files):
                self._note(folder, self._parts(folder, 3))
                continue
            for name in filter(names.is_checkpoint_file, files):
                path = os.path.join(folder, name)
                if name.endswith(".index"):  # TensorFlow loads the prefix that the index and the data share
                    parts = [os.path.join(folder, each) for each in files if each.startswith(name[:-5])]
                    self._note(path[:-6], parts)
                elif path not in self.found:
                    self._note(path, [path])
            if depth < DEEPEST:
                below = (os.path.join(folder, name) for name in folders)
                waiting.extend((path, depth + 1) for path in below if self._is_worth_a_look(path, depth))

    def _is_worth_a_look(self, folder: str, depth: int) -> bool:
        """A data set has many folders, but they are old and have other names."""
        name = os.path.basename(folder)
        if _NEVER.fullmatch(name):
            return False
        if depth < 3 and _LIKELY.search(name):
            return True
        status = status_of(folder)
        return status is not None and status.st_mtime >= self._since

    def _note(self, path: str, parts: List[str]) -> None:
        statuses = [each for each in map(status_of, parts) if each and stat.S_ISREG(each.st_mode)]
        size = sum(each.st_size for each in statuses)
        modified = max((each.st_mtime for each in statuses), default=0)
        if size and modified >= self._since:
            self.found[path] = {"path": path, "size": size, "modified": modified, "parts": len(statuses)}

    def _parts(self, folder: str, depth: int) -> List[str]:
        files, folders = self._listing(folder, MOST_PARTS)
        parts = [os.path.join(folder, name) for name in files]
        for name in folders if depth else []:
            if len(parts) < MOST_PARTS and self._left > 0:
                parts += self._parts(os.path.join(folder, name), depth - 1)
        return parts

    def _listing(self, folder: str, most: int) -> Tuple[List[str], List[str]]:
        """Return its files and its folders."""
        files: List[str] = []
        folders: List[str] = []
        with suppress(OSError, ValueError), os.scandir(raw(folder)) as entries:
            for entry in islice(entries, most):
                (folders if entry.is_dir() else files).append(unraw(entry.name))
        self._left -= 1 + len(files) + len(folders)
        return files, folders
