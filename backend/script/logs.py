"""The files that a script's commands write their logs to."""

import posixpath
import re
from collections.abc import Iterator, Sequence

from msgspec import structs

from svigil.backend.model.jobs import Task
from svigil.backend.model.setup import (
    ANY,
    LOCAL_RANK,
    PLACEHOLDERS,
    UNKNOWN,
    UTILITIES,
    LogPattern,
    StepCommand,
    Stream,
)
from svigil.backend.script.commands import Command
from svigil.backend.script.exit_code import is_a_shell_of_utilities
from svigil.backend.script.log_patterns import srun_patterns
from svigil.backend.script.simulations import simulation_logs
from svigil.backend.slurm.batch.options import read_options
from svigil.backend.slurm.queue.log_paths import Naming, after_chdir

MOST_PATTERNS = 64
MOST_UNKNOWNS = 4  # in one name
_LOG_NAME = re.compile(r"(?i)[^.]*|.*(?:log|\.(?:out|output|txt|err|stdout|stderr|[oe]\d*|\d+))|.*\.(?:log|out)\..*")
_DEVICES = ("/dev/", "/proc/")


def log_patterns(commands: Sequence[Command], task: Task, naming: Naming) -> tuple[LogPattern, ...]:
    patterns: dict[str, LogPattern] = {}
    for command in commands:
        for pattern in (
            *_redirected(command),
            *_srun(command, task, naming),
            *_torchrun(command),
            *_hydra(command),
            *_batch_mode(command),
            *simulation_logs(command),
        ):
            if can_be_sought(pattern.path):
                pattern = _narrowed(pattern, task)
                known = patterns.get(pattern.path)
                if not known or known.is_data:
                    patterns[pattern.path] = pattern
    return tuple(patterns.values())[:MOST_PATTERNS]


def step_commands(commands: Sequence[Command], task: Task) -> tuple[StepCommand, ...]:
    """Accounting has a step's command line, but not the folder that a `cd` before it led to."""
    found = dict.fromkeys(
        StepCommand(" ".join(command.argv[1:]), posixpath.normpath(command.folder))
        for command in commands
        if command.program == "srun" and read_options(command.argv[1:], "srun")[0].keys() & {"output", "error"}
    )
    return tuple(found) if any(each.folder != task.work_dir for each in found) else ()


def _redirected(command: Command) -> Iterator[LogPattern]:
    program = command.program
    if program == "srun":
        program = posixpath.basename(next(iter(read_options(command.argv[1:], "srun")[1]), program))
    if UTILITIES.fullmatch(program) or is_a_shell_of_utilities(command.argv):
        return
    stdout, stderr = command.outputs
    for path in dict.fromkeys((*stdout, *stderr)):
        stream: Stream = "stdout" if path not in stderr else "stderr" if path not in stdout else "both"
        is_data = stream == "stdout" and not _LOG_NAME.fullmatch(posixpath.basename(path))
        yield LogPattern(path, stream=stream, is_data=is_data)


def _srun(command: Command, task: Task, naming: Naming) -> list[LogPattern]:
    """Steps that run side by side each have logs of their own, which accounting tells."""
    if command.program != "srun" or command.background:
        return []
    options, _ = read_options(command.argv[1:], "srun")
    stdout, stderr = (after_chdir(options.get(name, ""), options) for name in ("output", "error"))
    return srun_patterns(command.folder, stdout, stderr, task, naming)


def _torchrun(command: Command) -> Iterator[LogPattern]:
    """`LOG_DIR/RDZV_ID_SUFFIX/attempt_N/LOCAL_RANK/stdout.log`."""
    if not any(re.search(r"(?:^|/)torchrun$|^torch\.distributed\.(?:run|launch)$", word) for word in command.argv):
        return
    if folder := command.option("--log[-_]dir"):
        run = "" if "--standalone" in command.argv else command.option("--rdzv[-_]id")
        name = f"{run}_{UNKNOWN}" if run else UNKNOWN
        ranks = posixpath.normpath(posixpath.join(command.folder, folder, name, f"attempt_{ANY}", LOCAL_RANK))
        yield LogPattern(f"{ranks}/stdout.log", stream="stdout")
        yield LogPattern(f"{ranks}/stderr.log", stream="stderr")


def _hydra(command: Command) -> Iterator[LogPattern]:
    """Nothing in a command line tells that a program uses Hydra, but only Hydra makes such a file."""
    program = next((word for word in command.argv if word.endswith(".py")), None)
    if program and not UTILITIES.fullmatch(command.program):
        folder = re.sub(r"\$\{[^}]*\}", UNKNOWN, command.option(r"hydra\.run\.dir"))
        name = command.option(r"hydra\.job\.name") or posixpath.basename(program).removesuffix(".py")
        date = time = "-".join(UNKNOWN * 3)
        path = posixpath.join(command.folder, folder or f"outputs/{date}/{time}", f"{name}.log")
        yield LogPattern(posixpath.normpath(path), "Hydra")


def _batch_mode(command: Command) -> Iterator[LogPattern]:
    """In their batch modes, R and Stata write everything to a file that is named after the script."""
    words = [posixpath.basename(word) for word in command.argv]
    stata = next((n for n, word in enumerate(words) if re.fullmatch(r"stata(?:-\w+)?", word)), None)
    if "R CMD BATCH" in " ".join(words) and "BATCH" in words:
        files = [word for word in command.argv[words.index("BATCH") + 1 :] if not word.startswith("-")]
        if not files:
            return
        name = files[1] if files[1:] else posixpath.basename(files[0]).removesuffix(".R") + ".Rout"
    elif stata is not None and "-b" in words[stata:] and (script := next((w for w in words if w.endswith(".do")), "")):
        name = script.removesuffix(".do") + ".log"
    else:
        return
    yield LogPattern(posixpath.normpath(posixpath.join(command.folder, name)), stream="both")


def can_be_sought(path: str) -> bool:
    """Not where it could be any file at all."""
    is_device = path.startswith(_DEVICES)
    name = posixpath.basename(path)
    is_vague = not name.strip(PLACEHOLDERS) or max(part.count(UNKNOWN) for part in path.split("/")) > MOST_UNKNOWNS
    return path.startswith("/") and not is_device and not is_vague


def _narrowed(pattern: LogPattern, task: Task) -> LogPattern:
    """A path that holds the task's id is its own, whatever else it holds."""
    ids = [task.raw_id] if not task.spans else [rf"{task.job_id}\D{{1,8}}{task.index}"]
    if task.spans and task.raw_id != task.job_id:
        ids.append(task.raw_id)
    own_part = pattern.path.removeprefix(task.work_dir)
    if re.search(rf"(?<![\d{UNKNOWN}])(?:{'|'.join(ids)})(?![\d{UNKNOWN}])", own_part):
        return structs.replace(pattern, path=pattern.path.replace(UNKNOWN, ANY))
    return pattern
