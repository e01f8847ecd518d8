"""What a task's script and launcher tell of how it runs, beyond Slurm's record."""

from typing import Literal

from msgspec import Struct

from svigil.backend.model.progress import Parameter

Stream = Literal["stdout", "stderr", "both"]

# What stands in a path for a part that is settled only when the job runs. No real path holds these.
UNKNOWN = "\x00"  # any text, by which the file may as well be another job's
ANY = "\x01"  # any text, in a path that is this task's whatever it is
RANK = "\x02"
NODE = "\x03"
LOCAL_RANK = "\x04"
PLACEHOLDERS = UNKNOWN + ANY + RANK + NODE + LOCAL_RANK


class LogPattern(Struct, frozen=True, gc=False):
    """Where a task may write."""

    path: str  # absolute, and perhaps with placeholders
    label: str = ""  # empty for the file's name
    stream: Stream | None = None
    is_data: bool = False  # its growth is a sign of life, but its lines are not read


class StepCommand(Struct, frozen=True, gc=False):
    """An srun in a script that names a log of its own."""

    words: str  # as accounting shows them after `srun`
    folder: str  # where it is run


class Setup(Struct, frozen=True, kw_only=True, gc=False):
    patterns: tuple[LogPattern, ...] = ()
    appended: tuple[str, ...] = ()  # the paths that the script adds to, and never empties
    step_commands: tuple[StepCommand, ...] = ()  # only if one of them is run outside the job's folder
    appends: bool | None = None  # by `--open-mode`; None leaves it to the site
    problem: str = ""  # why the script could not be followed
    buffers: bool = False  # it runs Python with a buffered stdout
    tees_without_pipefail: bool = False
    warning_signal: int | None = None  # of `--signal`
    warning_time: float = 0  # before the limit
    continues: bool = False  # it requeues or submits itself
    ranks: int | None = None  # of its largest distributed program
    parameters: tuple[tuple[str, Parameter], ...] = ()  # from its arguments, its exports and its program's command line
    folders: tuple[str, ...] = ()  # where its program runs, and the paths that this is given


NO_SETUP = Setup()
