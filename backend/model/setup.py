"""What a task's script and launcher tell of how it runs, beyond Slurm's record."""

import re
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


def is_known(text: str) -> bool:
    return not any(placeholder in text for placeholder in PLACEHOLDERS)


# What these print is not the job's own account. A monitor's file would even grow on beside a job that hangs.
UTILITIES = re.compile(
    r"echo|printf|cat|tee|[ezf]?grep|sed|g?awk|cut|sort|uniq|head|tail|wc|tr|diff|jq|ls|find|env|printenv|set|date"
    r"|cd|pushd|exit|return|hostname|pwd|which|git|pip3?|module|scontrol|squeue|sacct|sstat|sinfo|sbatch|seff|lscpu|df|du|free|ps|uptime"
    r"|nvidia-smi|rocm-smi|amd-smi|dcgmi|gpustat|h?top|vmstat|iostat|mpstat|pidstat|sar|dstat|watch|sleep|true|:|\["
)

# Why a program's failure would not be its script's exit code. Empty if it would.
HiddenBy = Literal["", "later", "pipe", "background", "wrapper"]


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


class Table(Struct, frozen=True, gc=False):
    """A file in which a script looks its task up, as the task found it."""

    text: str | None = None
    problem: str = ""  # a sentence on why there is no text


class LammpsCall(Struct, frozen=True, gc=False):
    """A command of a script that starts LAMMPS."""

    path: str  # of its input
    folder: str  # where it is run
    variables: tuple[tuple[str, str], ...] = ()  # given with `-var`
    names_log: bool = False  # by `-log`, so that it writes no log.lammps


class PlannedRun(Struct, frozen=True, gc=False):
    """A `run` or a `minimize` in a LAMMPS input."""

    first: int  # the step that it begins at
    last: int
    steps: int  # the fewest that it makes
    doubt: int  # how much later it may end, after a minimization or a restart

    @property
    def is_sure(self) -> bool:
        """Whether its last step is known to within 5%."""
        return self.doubt <= self.last / 20


class Start(Struct, frozen=True, gc=False):
    """A command of a script that starts a program, as far as that bears on the task's role."""

    row: int | None  # the program's place in `roles/programs.toml`; None for the script's own work
    is_background: bool = False
    port: int | None = None  # of a server that will not announce it


class Flow(Struct, frozen=True, kw_only=True, gc=False):
    """What a script does with the failure of its programs. The defaults are those of a script that is not known."""

    is_known: bool = False
    programs: int = 0  # the commands that do its work; one in a loop counts twice
    program_lines: frozenset[int] = frozenset()
    program_names: frozenset[str] = frozenset()
    preparation_words: frozenset[str] = frozenset()  # the names in the other commands before the last program
    hidden_by: HiddenBy = ""
    hides_only_steps: bool = False  # srun starts each program whose failure is hidden, so Slurm has it on record
    hidden_files: frozenset[str] = frozenset()  # the Python files of those programs
    shown_files: frozenset[str] = frozenset()  # and of the others
    stopping_lines: frozenset[int] = frozenset()  # of other commands, whose failure ends the script
    stops_without_environment: bool = False  # one of those is a `module` or a `conda`
    retries: bool = False  # it runs something again, or something else, when it sees that a program has failed
    empties_log_each_try: bool = False
    has_background_step: bool = False
    awaits_its_steps: bool = False  # a plain `wait` follows the last of those, so the job's end cuts none short
    kills: bool = False  # it may end processes itself
    sends_sigkill: bool = False
    moves_its_log: bool = False
    own_lines: str = ""  # a pattern for what its own `echo` and `printf` print

    @property
    def proves_success(self) -> bool:
        """Whether an exit code of 0 means that each of its programs exited with 0."""
        return self.programs > 0 and not self.hidden_by

    @property
    def runs_several(self) -> bool:
        """Whether it has several programs, of which a later one is no second try of an earlier one."""
        return self.programs > 1 and not self.retries


class Setup(Struct, frozen=True, kw_only=True, gc=False):
    is_sought: bool = False  # its script and its other logs have been looked for
    patterns: tuple[LogPattern, ...] = ()
    appended: tuple[str, ...] = ()  # the paths that the script adds to, and never empties
    step_commands: tuple[StepCommand, ...] = ()  # only if one of them is run outside the job's folder
    appends: bool | None = None  # by `--open-mode`; None leaves it to the site
    problem: str = ""  # why the script could not be followed
    buffers: bool = False  # it runs Python with a buffered stdout
    flow: Flow = Flow()
    warning_signal: int | None = None  # of `--signal`
    warning_time: float = 0  # before the limit
    continues: bool = False  # it requeues or submits itself
    ranks: int | None = None  # of its largest distributed program
    parameters: tuple[tuple[str, Parameter], ...] = ()  # from its arguments, its exports and its program's command line
    parameters_note: str = ""  # a sentence on why some or all of them are not known
    tables: tuple[str, ...] = ()  # the files in which its script looks it up
    command: str = ""  # its program's command line, with `…` for what is not known and without secrets
    program: str = ""  # the file of that program, such as train.py, by its absolute path
    starts: tuple[Start, ...] = ()  # in the order of its script
    mlflow_store: str = ""  # the SQLite file that its script names for MLflow
    folders: tuple[str, ...] = ()  # where its program runs, and the paths that this is given
    lammps_calls: tuple[LammpsCall, ...] = ()
    plans: tuple[tuple[PlannedRun, ...], ...] = ()  # for each of those calls, once its input has been read


NO_SETUP = Setup()
