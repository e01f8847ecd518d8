"""From a filename pattern to the file that Slurm writes."""

import posixpath
import re
from collections.abc import Mapping

from msgspec import Struct, structs

from svigil.backend.model.jobs import Task, standard_logs
from svigil.backend.model.setup import PLACEHOLDERS
from svigil.backend.slurm.batch.options import read_directives, read_submit_line
from svigil.backend.slurm.features import Features
from svigil.backend.slurm.values import hosts

_NO_INDEX = 4294967294
_FIELD = re.compile(r"%(\d*)(.)")
_UNSETTLED = re.compile(f"[{PLACEHOLDERS}]")
FORGOTTEN = "Slurm has forgotten where this job wrote, and svigil was not running to see it."


class Patterns(Struct, frozen=True, omit_defaults=True):
    """Where a job was told to write. Slurm forgets this with the job before 24.05, so svigil remembers it."""

    stdout: str
    stderr: str
    name: str  # the first that was seen: renaming a job does not move its file
    last_named_start: float = 0  # of the tasks that began under that name


class Naming(Struct, frozen=True):
    """What patterns depend on beyond the task."""

    user: str
    features: Features
    hostnames: Mapping[str, str]  # by node, where the two differ


def patterns_as_submitted(task: Task, script: str | None) -> Patterns | None:
    """The patterns of a job that the controller has forgotten, if its command line and script settle them."""
    given, _ = read_submit_line(task.submit_line, task.name, script or "")
    options = read_directives(script or "") | given
    if script is None and "output" not in options and "wrap" not in options:
        return None
    default = "slurm-%A_%a.out" if task.spans else "slurm-%j.out"
    return Patterns(options.get("output", default), options.get("error", ""), task.name)


def expand(pattern: str, task: Task, name: str, naming: Naming) -> str:
    if "\\" in pattern:
        return re.sub(r"\\(\\?)", "" if naming.features.drops_every_backslash else r"\1", pattern)
    return _FIELD.sub(lambda found: _field(found, task, name, naming), pattern)


def _field(found: re.Match[str], task: Task, name: str, naming: Naming) -> str:
    index = _NO_INDEX if task.index is None else task.index
    number: str | int
    match found[2]:
        case "%":
            return "%"
        case "u":
            return naming.user
        case "x":
            return name
        case "N":
            node = next(iter(hosts(task.nodes)), "")
            return naming.hostnames.get(node, node)
        case "s" if task.step is None:
            return "batch"
        case "s":
            number = task.step or 0
        case "j" | "J":
            number = task.raw_id
        case "A":
            number = task.job_id if task.spans else task.raw_id
        case "a":
            number = index
        case "n" | "t":
            number = 0  # of one file for each node or rank, the first
        case "b" if naming.features.expands_last_digit:
            number = index % 10
        case "r" if naming.features.expands_restarts:
            number = task.restarts
        case _:
            return found[0]
    padded = str(number).zfill(min(10, int(found[1] or 0)))
    return f"{padded}.{task.step}" if found[2] == "J" and task.step is not None else padded


def with_logs(task: Task, patterns: Patterns | None, naming: Naming) -> Task:
    """A job or array task with its log paths, or with the reason why it has none."""
    if task.elsewhere:
        return structs.replace(task, log_note="Another cluster of the federation has this job, and its log.")
    if not task.batch:
        return structs.replace(task, log_note="An interactive job writes to its terminal, not to a file.")
    if task.component:
        return structs.replace(task, log_note=f"The script runs in {task.leader_id}+0, which has the log.")
    if not patterns:
        return structs.replace(task, log_note=FORGOTTEN)
    stdout = task.stdout_pattern or patterns.stdout
    stderr = task.stderr_pattern if task.stdout_pattern else patterns.stderr
    known_at_start = r"%\d*[NjJ]" if task.spans else r"%\d*N"
    if task.started is None and (task.count > 1 or re.search(known_at_start, stdout + stderr)):
        return structs.replace(task, log_note="No log until it starts." if task.active else "It never started.")
    return _with_paths(task, task.work_dir, stdout, stderr, _name_in_log(task, patterns, naming), naming)


def _name_in_log(task: Task, patterns: Patterns, naming: Naming) -> str:
    began_under_first_name = task.started is not None and task.started <= patterns.last_named_start
    if naming.features.expands_name_at_start and not began_under_first_name:
        return task.name
    return patterns.name


def step_with_logs(step: Task, parent: Task, naming: Naming) -> Task:
    """A step writes where its srun said, or else into its job's log."""
    stdout, stderr = step_patterns(step)
    step = structs.replace(step, time_limit=parent.time_limit, work_dir=parent.work_dir, partition=parent.partition)
    folder = step_folder(step, parent)
    if stdout in ("", "all") or stdout.isdecimal():
        own = _with_paths(step, folder, stderr, "", parent.name, naming).stdout if stderr and folder else None
        logs = standard_logs(parent.stdout, own) if own else parent.logs
        return structs.replace(step, logs=logs, log_note=parent.log_note, shares_log=not own)
    if not folder and not stdout.startswith("/"):
        note = "The script runs this very command in several folders, and Slurm does not say in which this step ran."
        return structs.replace(step, logs=(), log_note=note)
    return _with_paths(step, folder or parent.work_dir, stdout, stderr, parent.name, naming)


def step_patterns(step: Task) -> tuple[str, str]:
    """Of its stdout and stderr. From 25.05 accounting has them whole, but wrongly puts every log under `--chdir`."""
    options, _ = read_submit_line(step.submit_line, step.name)

    def pattern(recorded: str, name: str) -> str:
        given = after_chdir(options.get(name, ""), options)
        return (given or recorded) if "chdir" in options else (recorded or given)

    return pattern(step.stdout_pattern, "output"), pattern(step.stderr_pattern, "error")


def step_folder(step: Task, parent: Task) -> str | None:
    """The folder in which a step's srun was run. None if the script allows several."""
    words = step.submit_line.partition(" ")[2]
    commands = [each for each in parent.setup.step_commands if not _UNSETTLED.search(each.folder)]
    exact = {each.folder for each in commands if each.words == words}
    folders = exact or {each.folder for each in commands if _may_expand_to(each.words, words)} or {parent.work_dir}
    return folders.pop() if len(folders) == 1 else None


def after_chdir(pattern: str, options: Mapping[str, str]) -> str:
    """srun opens a step's one log where srun itself runs. Only a file for each rank or node follows its `--chdir`."""
    is_per_task = "\\" not in pattern and any(field in "tnN" for _, field in _FIELD.findall(pattern))
    return posixpath.join(options.get("chdir", ""), pattern) if is_per_task else pattern


def _may_expand_to(written: str, words: str) -> bool:
    """Whether the settled parts of a script's command line are all in `words`, in their order."""
    first, *others = _UNSETTLED.split(written)
    if not others or not words.startswith(first) or not words.endswith(others[-1]):
        return False
    rest = words.removeprefix(first)
    for part in filter(None, others):
        _, found, rest = rest.partition(part)
        if not found:
            return False
    return True


def _with_paths(task: Task, folder: str, stdout: str, stderr: str, name: str, naming: Naming) -> Task:
    def path(pattern: str) -> str | None:
        if pattern in ("/dev/null", "none"):
            return None
        return expand(posixpath.join(folder, pattern.removeprefix("./")), task, name, naming)

    out = path(stdout)
    err = path(stderr) if stderr and stderr != stdout else out
    logs = standard_logs(out, err)
    return structs.replace(task, logs=logs, log_note="" if logs else "Its output is thrown away.")
