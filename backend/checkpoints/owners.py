"""Which checkpoint is which task's. One that two tasks may have written belongs to neither. Pure."""

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from svigil.backend.checkpoints.choice import Saved
from svigil.backend.model.jobs import Task
from svigil.backend.model.parameters import Parameters, differing, values_in
from svigil.backend.trackers.files.ties import LAST_WRITE, SLACK, SURE_ID

_COUNTER = re.compile(r"(?i)(?:epoch|step|iter|checkpoint|version|loss|acc)[-_=]?\d+(?:\.\d+)?")


class Writer(NamedTuple):
    task: Task
    since: float  # the start of its first attempt
    paths: frozenset[str]  # the files and folders that its arguments, its run or its log name

    def could_have_written(self, saved: Saved) -> bool:
        ended = self.task.ended
        return saved.modified >= self.since - SLACK and (ended is None or saved.modified <= ended + LAST_WRITE)


class Owned(NamedTuple):
    sure: list[Saved]
    guessed: list[Saved]

    @property
    def likely(self) -> list[Saved]:
        """The sure ones and the guesses beside them. Guesses in several folders may be of several jobs."""
        folders = {posixpath.dirname(each.path) for each in self.sure or self.guessed}
        if not self.sure and len(folders) > 1:
            return []
        return self.sure + [each for each in self.guessed if posixpath.dirname(each.path) in folders]


def owners(writers: Sequence[Writer], checkpoints: Sequence[Saved]) -> Mapping[str, Owned]:
    """Return the checkpoints by task id."""
    naming = defaultdict(list)
    for writer in writers:
        for path in writer.paths:
            # That a task runs in a folder is no evidence, unless it went to one of its own.
            if not _is_within(writer.task.work_dir, path):
                naming[path].append(writer)
    own = differing({writer.task.id: dict(writer.task.setup.parameters) for writer in writers})
    told = Counter(writer.task.job_id for writer in writers if writer.task.setup.is_sought)
    owned: dict[str, Owned] = defaultdict(lambda: Owned([], []))
    for saved in checkpoints:
        place = next((path for path in _upwards(saved.path) if path in naming), "")
        near = naming[place] if place else [each for each in writers if _is_within(saved.path, folder_of(each.task))]
        able = _able(near, saved)
        if len(able) == 1 and place and not _may_be_shared(place, able[0], told):
            owned[able[0].id].sure.append(saved)
        elif named := [each for each in near if _is_named_after(saved, each.task, own[each.task.id])]:
            if len(named := [each for each in named if each.could_have_written(saved)]) == 1:
                owned[named[0].task.id].sure.append(saved)
        elif len(able) == 1 and not place and not _may_be_shared(place, able[0], told):
            owned[able[0].id].guessed.append(saved)
    return owned


def _able(writers: Sequence[Writer], saved: Saved) -> list[Task]:
    """Return the tasks that could have written it. One that had ended before another began has made way for that."""
    tasks = [each.task for each in writers if each.could_have_written(saved)]
    last_start = max((task.started or 0 for task in tasks if (task.started or 0) + SLACK < saved.modified), default=0)
    return [task for task in tasks if task.ended is None or task.ended > last_start]


def _may_be_shared(place: str, task: Task, told: Counter[str]) -> bool:
    """Return whether siblings of which nothing is known may have been given this folder too."""
    return bool(task.spans) and told[task.job_id] < 2 and (not place or place in task.setup.folders)


def _is_named_after(saved: Saved, task: Task, own: Parameters) -> bool:
    """Return whether the path holds the task's id, or all that tells the task from the others."""
    text = _COUNTER.sub("", saved.path.removeprefix(task.work_dir))
    ids = [rf"{task.job_id}[_/-]0*{task.index}", rf"(?:task|array|idx|index)[-_=]?0*{task.index}"] if task.spans else []
    if task.raw_id.isdecimal() and int(task.raw_id) >= SURE_ID and not (task.spans and task.raw_id == task.job_id):
        ids.append(task.raw_id)
    if any(re.search(rf"(?<![\d.]){each}(?!\.?\d)", text) for each in ids):
        return True
    words = set(values_in(text))

    def is_there(name: str, value: object) -> bool:
        if isinstance(value, int) and len(own) == 1:  # a whole number by itself may count epochs
            spellings = f"{re.escape(name)}|{re.escape(name[0])}"
            return bool(re.search(rf"(?i)(?<![a-z])(?:{spellings})[-_=]?0*{value}(?!\.?\d)", text))
        return value in words

    return bool(own) and all(is_there(name, value) for name, value in own.items())


def folder_of(task: Task) -> str:
    """Return the folder that its program runs in."""
    return task.setup.folders[0] if task.setup.folders else task.work_dir


def _is_within(path: str, folder: str) -> bool:
    return f"{path}/".startswith(f"{folder.rstrip('/')}/")


def _upwards(path: str) -> Iterator[str]:
    while path.strip("/"):
        yield path
        path = posixpath.dirname(path)
