"""Which command of a script runs the task's program. Pure."""

import posixpath
import re
import shlex
from collections.abc import Sequence
from typing import NamedTuple

from svigil.backend.model.setup import PLACEHOLDERS, is_known
from svigil.backend.probe.secrets import mask_words
from svigil.backend.script.commands import Command
from svigil.backend.script.exit_code import is_a_program
from svigil.backend.slurm.batch.options import read_options

PROGRAM = re.compile(r".*\.(?:py|jl|R|lua)|\./.*")
LONGEST_LINE = 2000


class Call(NamedTuple):
    command: Command | None = None
    program: str = ""  # its file or its module, as the command names it; empty for an installed program
    words: tuple[str, ...] = ()  # the program's own arguments, where they may be parameters
    is_repeated: bool = False  # the script runs it with other arguments too

    @property
    def is_from_table(self) -> bool:
        return bool(self.command and self.command.is_from_table)

    @property
    def path(self) -> str:
        """The program's file, by its absolute path. That of a module is where it would lie in the job's folder."""
        if not self.command or not self.program:
            return ""
        name = self.program if PROGRAM.fullmatch(self.program) else f"{self.program.replace('.', '/')}.py"
        path = posixpath.normpath(posixpath.join(self.command.folder, name))
        return path if is_known(path) else ""

    @property
    def line(self) -> str:
        """The command as one could type it, without srun and without secrets. `…` stands for what is not known."""
        if not self.command or self.is_repeated:
            return ""
        words = mask_words(re.sub(f"[{PLACEHOLDERS}]+", "…", word) for word in _own_words(self.command))
        line = " ".join(word if re.fullmatch(r"[\w@%+=:,./…-]+", word) else shlex.quote(word) for word in words)
        return line if len(line) <= LONGEST_LINE else f"{line[:LONGEST_LINE]}…"


def call_of(commands: Sequence[Command]) -> Call:
    """Return the call of the program that has the most to say. A file of code is preferred to an installed program."""
    candidates = programs_among(commands)
    calls = [call for call in map(_of_a_file, candidates) if call.program]
    if not calls:
        command = max(candidates, key=lambda each: (each.is_from_table, len(each.argv)), default=None)
        if not command:
            return Call()
        calls = [Call(each, "", _own_words(each)[1:]) for each in candidates if each.line == command.line]
    call = max(calls, key=lambda call: (call.is_from_table, len(call.words)))
    is_repeated = len({each.words for each in calls if each.program == call.program}) > 1
    is_telling = call.program or call.is_from_table
    return call._replace(words=call.words if is_telling and not is_repeated else (), is_repeated=is_repeated)


def programs_among(commands: Sequence[Command]) -> list[Command]:
    """Return the commands that may do the task's work. Where a shell is given a text, the program is in that text."""
    candidates = [each for each in commands if not each.is_ruled_out and is_a_program(each.argv)]
    with_text = {each.line for each in candidates if each.nested}
    return [each for each in candidates if each.nested or each.line not in with_text]


def tidy(word: str) -> str:
    """Return a word without what Windows adds to a table, which the shell passes on and nobody means."""
    return word.replace("\r", "").replace("\ufeff", "")


def _of_a_file(command: Command) -> Call:
    argv = _own_words(command)
    starts = (n + 1 for n, word in enumerate(argv) if PROGRAM.fullmatch(word) or argv[n - 1 : n] == ("-m",))
    start = max(list(starts)[:2], key=lambda n: argv[n - 1].endswith(".py"), default=0)
    return Call(command, argv[start - 1], argv[start:]) if start else Call(command)


def _own_words(command: Command) -> tuple[str, ...]:
    argv = read_options(command.argv[1:], "srun")[1] if command.program == "srun" else command.argv
    return tuple(tidy(word) for word in argv if tidy(word) or not word)
