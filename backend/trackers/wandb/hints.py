"""What wandb says about a run in the job's log."""

import posixpath
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple
from urllib.parse import unquote

from svigil.backend.model.jobs import Task
from svigil.backend.trackers.source import LogHints

LOG_WORDS = ("View run", "wandb/run-", "offline-run-", "Run data is saved", "Find logs at")
LONGEST_LINE = 2000
_STYLE = re.compile(r"\x1b\[[\d;]*m")
_URL = re.compile(r"View run .*?(https?://[\w.:-]+(?:/[\w.%~+-]+)*?/([\w.%~+-]+/[\w.%~+-]+)/runs/([\w.%~+=-]+))")
_FOLDER = re.compile(
    r"(?:saved locally in|wandb (?:beta )?sync|Find logs at:|Find user logs for this run at:) "
    r"((?:.*/)?(?:offline-)?run-\d{8}_\d{6}-([^/\s]+))"
)


class Hint(NamedTuple):
    folder: str | None = None
    url: str | None = None  # without its query, which can hold a key
    path: str | None = None  # entity/project/id


def read_hints(lines: Iterable[str], work_dir: str) -> Hint:
    """Of the last run that the lines speak of."""
    hints: dict[str, Hint] = {}
    for line in lines:
        line = _STYLE.sub("", line[:LONGEST_LINE])
        if found := _URL.search(line):
            run_id = unquote(found[3])
            hints[run_id] = hints.get(run_id, Hint())._replace(url=found[1], path=f"{unquote(found[2])}/{run_id}")
        elif (found := _FOLDER.search(line)) and "\0" not in line:
            hint = hints.get(found[2], Hint())
            # A relative path starts wherever the job had gone by then, so it is only a guess.
            if not hint.folder or found[1].startswith("/"):
                hints[found[2]] = hint._replace(folder=posixpath.normpath(posixpath.join(work_dir, found[1])))
    return next(reversed(hints.values()), Hint())


class Hints:
    """Parses a task's lines again only when they change."""

    def __init__(self) -> None:
        self._parsed: dict[tuple[tuple[str, ...], str], Hint] = {}

    def by_task(self, tasks: Sequence[Task], log_hints: LogHints) -> dict[str, Hint]:
        work_dirs = {task.job_id: task.work_dir for task in tasks if task.work_dir}
        parsed = {}
        hints = {}
        for task in tasks:
            # Other trackers say "View run" too.
            if lines := tuple(line for line in log_hints.get(task.id, ()) if "wandb" in line):
                key = lines, task.work_dir or work_dirs.get(task.job_id, "")
                hints[task.id] = parsed[key] = self._parsed.get(key) or read_hints(*key)
        self._parsed = parsed
        return hints
