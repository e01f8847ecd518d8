"""The commands of a script that start the user's programs. Pure."""

import posixpath
import re
from collections.abc import Sequence
from typing import NamedTuple

from svigil.backend.model.setup import UTILITIES, is_known
from svigil.backend.script.commands import Command, follow
from svigil.backend.script.exit_code import flow_of
from svigil.backend.script.syntax import SHELLS, shell_of
from svigil.backend.script.words import Variables

_SOURCE = re.compile(r"[^-][^\s=]*\.(?:py|jl|R|lua)")
_LAUNCHER_MODULE = re.compile(r"torch\.distributed\.\w+|accelerate\.\S+|deepspeed\S*|mpi4py|cProfile")
_CHORE_MODULE = re.compile(r"pip|venv|ensurepip|tensorboard\S*|wandb|torch\.utils\.collect_env")
_LAUNCHER = re.compile(r"srun|mpirun|mpiexec|timeout|nice|stdbuf|apptainer|singularity|exec|run|uv|pixi|poetry|time")
_TRAINS = re.compile(r"(?i)train|(?<![a-z])fit|tune|mdrun")


class Call(NamedTuple):
    command: Command
    start: int  # the place in its argv of the word that names the program

    @property
    def program(self) -> str:
        return self.command.argv[self.start]

    @property
    def name(self) -> str:
        return posixpath.basename(self.program)

    @property
    def words(self) -> tuple[str, ...]:
        """The program's own arguments."""
        return self.command.argv[self.start + 1 :]

    @property
    def source_paths(self) -> list[str]:
        """Where its Python source may be."""
        if self.start and self.command.argv[self.start - 1] == "-m":
            module = self.program.replace(".", "/")
            paths = [f"{root}{module}{end}" for root in ("", "src/") for end in (".py", "/__main__.py")]
        else:
            paths = [self.program] if self.program.endswith(".py") else []
        return [*filter(is_known, (posixpath.normpath(posixpath.join(self.command.folder, each)) for each in paths))]


def calls_of(script: str, variables: Variables) -> list[Call]:
    if not shell_of(script):
        return []
    commands = follow(script, variables).commands
    lines = flow_of(script).program_lines
    found = ((each, _start(each, each.line in lines)) for each in commands if not _only_starts_a_shell(each))
    return [Call(command, start) for command, start in found if start is not None]


def main_call(calls: Sequence[Call]) -> Call | None:
    """Return the call that does the job's work. None if several may, as in a loop."""
    likely = [each for each in calls if _TRAINS.search(" ".join([each.name, *each.words[:1]]))]
    likely = likely or [each for each in calls if each.source_paths] or [*calls]
    return likely[0] if len(likely) == 1 else None


def _start(command: Command, is_work: bool) -> int | None:
    argv = command.argv
    if UTILITIES.fullmatch(command.program) or command.program in ("cp", "mv", "rsync", "chmod", "source", "."):
        return None
    for place, word in enumerate(argv):
        is_module = (
            place > 1 and argv[place - 1] == "-m" and re.search("python|torchrun|launch", " ".join(argv[:place]))
        )
        if is_module and _CHORE_MODULE.fullmatch(word):
            return None
        if _SOURCE.fullmatch(word) or (is_module and not _LAUNCHER_MODULE.fullmatch(word)):
            return place
    if not is_work or any(re.fullmatch(r"python[\d.]*", posixpath.basename(word)) for word in argv):
        return None  # such a Python runs text, or only says its version
    others = (
        place
        for place, word in enumerate(argv)
        if not _LAUNCHER.fullmatch(posixpath.basename(word)) and not re.fullmatch(r"-.*|[\d.]+[smhd]?|.*\.sif", word)
    )
    return next(others, None)


def _only_starts_a_shell(command: Command) -> bool:
    """The commands in the text that it gives to that shell are listed by themselves."""
    pairs = zip(command.argv, command.argv[1:], strict=False)
    return any(posixpath.basename(word) in SHELLS and re.fullmatch(r"-[a-z]*c", option) for word, option in pairs)
