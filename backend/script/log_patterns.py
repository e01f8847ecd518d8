"""Slurm's filename patterns, and the user's, with placeholders for what differs by rank, node or step."""

import posixpath
import re

from svigil.backend.model.jobs import Task
from svigil.backend.model.setup import ANY, NODE, RANK, LogPattern
from svigil.backend.slurm.queue.log_paths import Naming, expand, step_folder, step_patterns

_FIELD = re.compile(r"%\d*(.)")


def with_placeholders(pattern: str, task: Task, naming: Naming) -> str:
    """`task` is a job or an array task, and the pattern may be that of any of its steps."""

    def field(found: re.Match[str]) -> str:
        return {"t": RANK, "N": NODE, "n": ANY, "s": ANY, "J": f"%j.{ANY}"}.get(found[1], found[0])

    return expand(pattern if "\\" in pattern else _FIELD.sub(field, pattern), task, task.name, naming)


def srun_patterns(folder: str, stdout: str, stderr: str, task: Task, naming: Naming) -> list[LogPattern]:
    """The files of srun's `--output` and `--error`."""

    def path(pattern: str) -> str:
        if pattern in ("", "all", "none") or pattern.isdecimal():
            return ""
        return with_placeholders(posixpath.normpath(posixpath.join(folder, pattern)), task, naming)

    if stderr in ("", stdout):
        patterns = [LogPattern(path(stdout), stream="both")]
    else:
        patterns = [LogPattern(path(stdout), stream="stdout"), LogPattern(path(stderr), stream="stderr")]
    return [pattern for pattern in patterns if pattern.path]


def rank_patterns(step: Task, parent: Task, naming: Naming) -> list[LogPattern]:
    """Of a step that writes a file for each rank or node."""
    given = step_patterns(step)
    if not any(field in "tnN" for field in _FIELD.findall(" ".join(given))):
        return []

    def of_this_step(found: re.Match[str]) -> str:
        return expand(found[0], step, parent.name, naming) if found[1] in "sJ" else found[0]

    stdout, stderr = (_FIELD.sub(of_this_step, pattern) for pattern in given)
    folder = step_folder(step, parent) or ("/" if stdout.startswith("/") else None)
    return srun_patterns(folder, stdout, stderr, parent, naming) if folder else []


def users_pattern(pattern: str, task: Task, home: str, naming: Naming) -> LogPattern:
    """One of `[logs] also`."""
    path = with_placeholders(pattern.replace("*", ANY), task, naming)
    return LogPattern(posixpath.normpath(posixpath.join(task.work_dir, re.sub("^~(?=/)", lambda _: home, path))))
