"""Where LAMMPS and GROMACS write their own logs, and what LAMMPS is given to read, by their command lines."""

import posixpath
import re
from collections.abc import Iterator

from svigil.backend.model.setup import ANY, UNKNOWN, UTILITIES, LammpsCall, LogPattern
from svigil.backend.script.commands import Command

LAMMPS_LOG = "log.lammps"
_LAMMPS = re.compile(r"(?:lmp|lammps)(?:[_-][\w.+-]*|\.exe)?")
_OWN_OPTIONS = {"-i", "-in", "-log", "-screen", "-var", "-deffnm"}
_MDRUN = re.compile(r"mdrun(?:_\w+)?")


def simulation_logs(command: Command) -> Iterator[LogPattern]:
    if lammps := _lammps(command):
        screen = lammps.option("-sc(?:reen)?")
        names = [lammps.option("-l(?:og)?") or (LAMMPS_LOG if screen == "none" else ""), screen]
        yield from (LogPattern(_path(command, name)) for name in names if name not in ("", "none"))
    elif mdrun := _from_program(command, _MDRUN):
        stem = mdrun.option("-g").removesuffix(".log") or mdrun.option("-deffnm") or "md"
        part = f".part{ANY}" if "-noappend" in mdrun.argv else ""
        yield LogPattern(_path(command, f"{stem}{part}.log"))


def lammps_call(command: Command) -> LammpsCall | None:
    if not (lammps := _lammps(command)):
        return None
    argv = lammps.argv
    variables = tuple(
        (argv[index + 1], argv[index + 2]) for index, word in enumerate(argv[:-2]) if word in ("-v", "-var")
    )
    given = lammps.option("-in?")
    path = _path(command, given) if given else command.stdin
    return LammpsCall(path, command.folder, variables, names_log=bool(lammps.option("-l(?:og)?")))


def _lammps(command: Command) -> Command | None:
    """A module often gives the program's name in a variable, and then its option tells it."""
    named = _from_program(command, _LAMMPS)
    if named and (named.option("-in?") or command.stdin):
        return named
    unnamed = _from_program(command, re.compile(UNKNOWN))
    return unnamed if unnamed and "-in" in unnamed.argv else None


def _from_program(command: Command, name: re.Pattern[str]) -> Command | None:
    """Return the command without its launchers, whose options look like the program's."""
    if UTILITIES.fullmatch(command.program):
        return None
    starts = (index for index, word in enumerate(command.argv) if name.fullmatch(posixpath.basename(word)))
    # A job may be named after the program, and so may the program's files, which follow options of its own.
    own = [index for index in starts if _OWN_OPTIONS.isdisjoint(command.argv[:index])]
    return command._replace(argv=command.argv[own[-1] :]) if own else None


def _path(command: Command, name: str) -> str:
    return posixpath.normpath(posixpath.join(command.folder, name))
