"""The rows of `programs.toml`, which know a program by its command, its job's name or a line of its log."""

import re
from collections.abc import Iterable
from functools import cache
from importlib.resources import files

import msgspec

from svigil.backend.logs.rules import compiled
from svigil.backend.model.roles import Role

ANY_SERVER = "server"  # the name of the row for the servers that have none of their own
_LAUNCHER = re.compile(
    r"(?:srun|mpirun|mpiexec|singularity|apptainer|shifter|podman\S*|enroot|conda|mamba|micromamba|uvx?|pixi|poetry"
    r"|pipenv|python[\d.]*|java|timeout|stdbuf|nice|setsid|xvfb-run) "
)
# A word that follows one of these is an argument of another program, whatever it spells.
_ANOTHER_PROGRAM = re.compile(r"\.(?:py|jl|R|lua|sh)\b|\bpython[\d.]* (?:-\S+ )*-[mc] \S| (?:install|train) ")
_INTERPRETER = re.compile(r" (?:python[\d.]*|torchrun|Rscript|julia|bash) ")


class Program(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    name: str
    role: Role
    commands: tuple[str, ...] = ()
    job_names: tuple[str, ...] = ()
    words: tuple[str, ...] = ()
    lines: tuple[str, ...] = ()
    unless: str = "(?!)"
    ports: tuple[str, ...] = ()
    deaths: tuple[str, ...] = ()
    submitted_as: str = "(?!)"
    is_dashboard: bool = False
    examples: tuple[str, ...]

    def is_started_by(self, command: str) -> bool:
        found = _search((f"(?<!\\S)(?:{pattern})" for pattern in self.commands), command)
        if not found or compiled(self.unless).search(command, found.start()):
            return False
        if not (before := command[: found.start()]):
            return True
        # An environment or a job may have a program's name, as in `conda run -n snakemake python count.py`.
        is_launched = _LAUNCHER.match(before) and not _INTERPRETER.search(command, found.start())
        return bool(is_launched) and not _ANOTHER_PROGRAM.search(before)

    def names(self, job_name: str) -> bool:
        return any(compiled(pattern).fullmatch(job_name) for pattern in self.job_names)

    def wrote(self, line: str) -> re.Match[str] | None:
        found = _search(self.lines, line)
        return None if not found or compiled(self.unless).search(line) else found

    def died_in(self, line: str) -> bool:
        return bool(_search(self.deaths, line))

    def port_in(self, text: str) -> int | None:
        found = _search(self.ports, text)
        return port_number(found["port"]) if found else None


class _Table(msgspec.Struct, frozen=True):
    programs: tuple[Program, ...]


@cache
def programs() -> tuple[Program, ...]:
    return msgspec.toml.decode((files(__package__) / "programs.toml").read_bytes(), type=_Table).programs


def log_words() -> tuple[str, ...]:
    """Return the words of which each line that tells of a role holds one."""
    return tuple(word for program in programs() for word in program.words)


def port_number(digits: str) -> int | None:
    return int(digits) if len(digits) <= 5 and 0 < int(digits) < 1 << 16 else None


def _search(patterns: Iterable[str], text: str) -> re.Match[str] | None:
    return next(filter(None, (compiled(pattern).search(text) for pattern in patterns)), None)
