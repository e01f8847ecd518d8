"""Finds the files, folders and programs that must exist before a script starts."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from svigil.backend.model.setup import is_known
from svigil.backend.script.commands import Command
from svigil.backend.script.syntax import SHELLS
from svigil.backend.submit.check.invocations import invocation_of, sees_other_files

Use = Literal["run", "execute", "source", "enter", "write", "find"]
MOST_NEEDS = 64
# These make no file, other than by a redirection.
_HARMLESS = re.compile(
    r"echo|printf|cat|date|hostname|pwd|which|whoami|env|printenv|set|shopt|ulimit|umask|sleep|true|:|ls|cd|pushd|exit"
    r"|module|ml|nvidia-smi|rocm-smi|lscpu|free|df|scontrol|squeue|grep|head|tail|wc|tee|deactivate"
)
_UNPACKERS = re.compile(r"git|tar|unzip|wget|curl|c?make|jupyter|jupytext|ssh|sbatch")
_COPIERS = re.compile(r"cp|mv|ln|rsync|scp")
_ENVIRONMENT_FILE = re.compile(r"(?:^|/)(?:activate|(?:conda|mamba|lmod|modules)\.sh|\.bashrc|\.?(?:bash_)?profile)$")
_CHANGES_PATH = ("source", ".", "module", "ml", "conda", "mamba", "micromamba", "spack", "pyenv")


class Need(NamedTuple):
    use: Use
    path: str  # absolute; for "find", a name on the PATH
    line: int
    certain: bool  # nothing that runs before it could make it
    searched: bool = False  # the shell also looks for its name on the PATH


def needs_of(commands: Sequence[Command]) -> list[Need]:
    needs: dict[str, Need] = {}
    made: set[str] = set()  # or named by a program that may make it
    certain = True
    path_is_the_logins = True
    for command in commands:
        for use, path in () if command.conditional or command.nested else _uses(command, path_is_the_logins):
            is_made = any(is_within(path, other) or is_within(other, path) for other in made)
            searched = command.program in ("source", ".", *SHELLS) and posixpath.basename(path) in command.argv
            # Programs often make folders and binaries for those that follow, but seldom source files.
            if is_known(path) and not re.search(r"[*?\[{]", path) and not is_made and (certain or use == "run"):
                needs.setdefault(path, Need(use, path, command.line, certain, searched))
        moves_unseen = command.conditional and command.program in ("cd", "pushd")
        if moves_unseen or _may_make_anything(command) or len(needs) >= MOST_NEEDS:
            break
        made.update(command.outputs.stdout)
        path_is_the_logins = path_is_the_logins and command.program not in _CHANGES_PATH
        if not _is_harmless(command):
            made.update(_named(command))
            certain = certain and command.program == "mkdir" and all(map(is_known, command.argv))
    return list(needs.values())


def is_within(path: str, folder: str) -> bool:
    return f"{path}/".startswith(f"{folder.rstrip('/')}/")


def located(command: Command, path: str) -> str:
    """Return the path as seen from the command's folder. `..` is kept, since a symbolic link can redirect it."""
    path = posixpath.join(command.folder, path)
    return path if ".." in path else posixpath.normpath(path)


def _uses(command: Command, path_is_the_logins: bool) -> Iterator[tuple[Use, str]]:
    for file in dict.fromkeys((*command.outputs.stdout, *command.outputs.stderr)):
        if file.startswith("/") and not file.startswith(("/dev/", "/proc/")):
            yield "write", posixpath.dirname(file)
    match command.argv:
        case ["cd" | "pushd", folder] if not folder.startswith(("-", "+")):
            yield "enter", located(command, folder)
        case ["source" | ".", file, *_] if "/" in file or ("." in file and path_is_the_logins):
            yield "source", located(command, file)
    run = invocation_of(command.argv)
    if not run.argv or (run.srun and (sees_other_files(run.srun) or "chdir" in run.srun)):
        return
    if re.fullmatch(r"[^=\s-][^=\s]*", run.argv[0]) and "/" in run.argv[0]:
        yield "execute", located(command, run.argv[0])
    elif run.is_interpreter and path_is_the_logins and not {"uv", "poetry", "pixi"} & set(command.argv):
        yield "find", run.argv[0]
    if run.source and ("/" in run.source or run.program not in SHELLS or path_is_the_logins):
        yield "run", located(command, run.source)


def _may_make_anything(command: Command) -> bool:
    program = invocation_of(command.argv).program
    if _COPIERS.fullmatch(program):
        return is_within(command.folder, posixpath.normpath(located(command, command.argv[-1])))
    return bool(_UNPACKERS.fullmatch(program)) and not _is_harmless(command)


def _is_harmless(command: Command) -> bool:
    match command.argv:
        case ["source" | ".", file, *_]:
            return bool(_ENVIRONMENT_FILE.search(file))
        case ["conda" | "mamba" | "micromamba", "activate" | "deactivate" | "init", *_] | [_, "--version" | "-V"]:
            return True
        case ["git", "status" | "log" | "diff" | "rev-parse" | "describe", *_]:
            return True
    return bool(_HARMLESS.fullmatch(command.program))


def _named(command: Command) -> Iterator[str]:
    paths = (located(command, word.rpartition("=")[2]) for word in command.argv[1:])
    return (path for path in paths if not is_within(command.folder, path))
