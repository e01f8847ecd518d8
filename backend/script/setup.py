"""A task's Setup, from its script and its command line. Pure."""

import posixpath
import re
from collections.abc import Mapping, Sequence
from functools import lru_cache

from svigil.backend.model.jobs import Task
from svigil.backend.model.setup import NODE, UNKNOWN, UTILITIES, Setup, Table, is_known
from svigil.backend.probe.secrets import mask
from svigil.backend.roles.commands import starts_of
from svigil.backend.script.arguments import folders_of, parameters_of, why_unknown
from svigil.backend.script.commands import Command, Script, follow
from svigil.backend.script.exit_code import flow_of
from svigil.backend.script.logs import log_patterns, step_commands
from svigil.backend.script.program import Call, call_of, programs_among
from svigil.backend.script.simulations import lammps_call
from svigil.backend.script.statements import statements
from svigil.backend.script.syntax import shebang_of, shell_of
from svigil.backend.script.words import Variables
from svigil.backend.slurm.batch.options import read_directives, read_options, read_submit_line
from svigil.backend.slurm.queue.log_paths import Naming

# As Linux numbers them, whatever machine svigil runs on.
SIGNALS = {"HUP": 1, "INT": 2, "QUIT": 3, "USR1": 10, "USR2": 12, "TERM": 15, "CONT": 18, "URG": 23, "XCPU": 24}
DEFAULT_WARNING = 60
MOST_LAMMPS_CALLS = 16
OWN_SCRIPT = "/slurm_script"  # stands for `$0`, which is Slurm's copy
_WARNING = re.compile(r"(?:[RB]{1,2}:)?(?:SIG)?(\w+)(?:@(\d{1,5}))?", re.IGNORECASE)
_COUNT = re.compile("[0-9]{1,5}")
PYTHON = re.compile(r"python[\d.]*")


def setup_of(
    task: Task, script: str, environment: Mapping[str, str], naming: Naming, tables: Mapping[str, Table] = {}
) -> Setup:
    """`environment` is the login host's, which the job most likely began with. `script` is empty if unknown.

    The setup names the tables that the script needs, so that a second call can be given them.
    """
    given, words = read_submit_line(task.submit_line, task.name, script)
    options = read_directives(script) | given
    variables = _variables(task, options, words, environment)
    followed = follow(script, variables, tables) if shell_of(script) else Script([], "")
    commands, problem = followed.commands, followed.problem
    call = call_of(commands)
    parameters = parameters_of(script, call, () if "wrap" in options else words[1:], options)
    warning = _WARNING.fullmatch(options.get("signal", ""))
    return Setup(
        is_sought=True,
        patterns=log_patterns(commands, task, naming),
        appended=tuple(sorted(followed.appended)),
        step_commands=step_commands(commands, task),
        appends=options["open-mode"].lower().startswith("a") if "open-mode" in options else None,
        problem=problem and f"Logs that its script redirects may be missed: {problem}",
        buffers=any(map(buffers, commands)),
        flow=flow_of(script),
        warning_signal=_signal_number(warning[1]) if warning else None,
        warning_time=int(warning[2] or DEFAULT_WARNING) if warning else 0,
        continues=_submits_itself(commands, task, words) or _requeues_itself(commands, task, bool(warning)),
        ranks=max(filter(None, (_ranks(command, task, options) for command in commands)), default=None),
        parameters=parameters,
        parameters_note=_parameters_note(script, followed, call, bool(parameters)),
        tables=followed.tables,
        command=call.line,
        program=call.path,
        starts=starts_of((command.argv, command.background) for command in programs_among(commands)),
        mlflow_store=_mlflow_store(followed, call, task),
        folders=folders_of(call),
        lammps_calls=tuple(dict.fromkeys(filter(None, map(lammps_call, commands))))[:MOST_LAMMPS_CALLS],
    )


def _parameters_note(script: str, followed: Script, call: Call, has_some: bool) -> str:
    if not script:
        return "" if has_some else "Its script is no longer to be had."
    if not shell_of(script):
        return "" if has_some else "Its script is not written for a shell that svigil can follow."
    if followed.problem and not call.command:
        return f"Its script could not be followed: {followed.problem}."
    return mask(why_unknown(call, followed.lookup_problem, has_some))


def _mlflow_store(followed: Script, call: Call, task: Task) -> str:
    words = (*followed.variables.get("MLFLOW_TRACKING_URI", ()), *call.words)
    name = next((word.partition("sqlite:///")[2].partition("?")[0] for word in words if "sqlite:///" in word), "")
    path = posixpath.normpath(posixpath.join(call.command.folder if call.command else task.work_dir, name))
    return path if name and is_known(path) else ""


def _variables(task: Task, options: Mapping[str, str], words: Sequence[str], login: Mapping[str, str]) -> Variables:
    known = dict(login)
    known |= dict(pair.split("=", 1) for pair in options.get("export", "").split(",") if "=" in pair)
    known |= {
        "0": OWN_SCRIPT,
        "BASH_SOURCE": OWN_SCRIPT,
        "PWD": task.work_dir,
        "SLURM_JOB_ID": task.raw_id,
        "SLURM_JOBID": task.raw_id,
        "SLURM_JOB_NAME": task.name,
        "SLURM_JOB_PARTITION": task.partition,
        "SLURM_JOB_NUM_NODES": str(task.node_count),
        "SLURM_NNODES": str(task.node_count),
        "SLURM_ARRAY_JOB_ID": task.job_id if task.spans else "",
        "SLURM_ARRAY_TASK_ID": str(task.index) if task.spans else "",
        "SLURM_RESTART_COUNT": str(task.restarts or ""),
        "SLURM_PROCID": "0",
        "SLURMD_NODENAME": NODE,
        "HOSTNAME": NODE,
        "SLURM_SUBMIT_DIR": task.work_dir,  # wrong after `--chdir`, and then no such file is found
    }
    arguments = tuple(words[1:]) if task.submit_line else (UNKNOWN,)
    return {name: (value,) for name, value in known.items()} | {"@": () if "wrap" in options else arguments}


def _signal_number(name: str) -> int | None:
    return int(name[:3]) if name.isdecimal() else SIGNALS.get(name.upper())


@lru_cache(64)
def unguarded_tee(script: str) -> int | None:
    """The line of the first program whose failure a pipe into tee would hide."""
    written = [*statements(script)]
    words = (word for each in written for word in each.words)
    if any(re.search("(?i)pipefail|pipestatus", word) for word in (*words, *shebang_of(script))):
        return None
    return next(
        (each.line for each in written if each.teed and each.argv and not UTILITIES.fullmatch(each.program)), None
    )


def buffers(command: Command) -> bool:
    """srun's `--unbuffered` gives the program a terminal. torchrun starts its workers with `-u`."""
    python = next((i for i, word in enumerate(command.argv) if PYTHON.fullmatch(posixpath.basename(word))), None)
    if python is None:
        return command.program.endswith(".py") and not command.unbuffered
    flags = command.argv[: python + 3]
    told = any(re.fullmatch(r"-[a-zA-Z]*u|--unbuffered|unbuffer|torch\.distributed\.\w+", word) for word in flags)
    only_asks = command.program in ("which", "echo", "module", "conda") and "run" not in flags
    return not (command.unbuffered or told or only_asks or "--version" in flags or "-V" in flags)


def _requeues_itself(commands: Sequence[Command], task: Task, is_warned: bool) -> bool:
    """Without a signal or a timer of its own, a script that requeues itself does so only to retry."""
    knows_the_time = is_warned or any(command.program == "timeout" for command in commands)
    requeues = (command.argv for command in commands if command.program == "scontrol" and "requeue" in command.argv)
    return knows_the_time and any(task.raw_id in argv or task.id in argv for argv in requeues)


def _submits_itself(commands: Sequence[Command], task: Task, submitted: Sequence[str]) -> bool:
    own = {posixpath.basename(path) for path in (OWN_SCRIPT, task.command.partition(" ")[0], *submitted[:1]) if path}
    words = (word for command in commands if command.program == "sbatch" for word in command.argv[1:])
    return any(posixpath.basename(word) in own for word in words)


def _ranks(command: Command, task: Task, options: Mapping[str, str]) -> int | None:
    if per_node := command.option("--nproc[-_]per[-_]node"):
        nodes = command.option("--nnodes") or "1"
        return int(per_node) * int(nodes) if _COUNT.fullmatch(per_node) and _COUNT.fullmatch(nodes) else None
    if command.program != "srun":
        return None
    for given in (read_options(command.argv[1:], "srun")[0], options):
        if "ntasks" in given:
            return int(given["ntasks"]) if _COUNT.fullmatch(given["ntasks"]) else None
        if _COUNT.fullmatch(given.get("ntasks-per-node", "")):
            return int(given["ntasks-per-node"]) * task.node_count
    return None


def variables_of(
    task: Task, options: Mapping[str, str], arguments: Sequence[str], environment: Mapping[str, str]
) -> Variables:
    """Return what the task's script starts with, where its options and arguments are known exactly."""
    return _variables(task, options, (), environment) | {"@": tuple(arguments)}
