"""Finds the program that a command really runs, behind launchers such as srun."""

import posixpath
import re
from collections.abc import Sequence
from typing import NamedTuple

from svigil.backend.script.setup import PYTHON
from svigil.backend.script.syntax import SHELLS
from svigil.backend.slurm.batch.options import read_options

_TORCHRUN = re.compile(r"torch\.distributed\.(?:run|launch)")
_SOURCES = {"Rscript": (".R", ".r"), "julia": (".jl",), **dict.fromkeys(SHELLS, (".sh", ".bash"))}
_LAUNCHERS = ("torchrun", "accelerate", "deepspeed")
_ELSEWHERE = ("container", "environment", "uenv", "image", "bcast", "multi-prog")


class Invocation(NamedTuple):
    argv: Sequence[str]
    srun: dict[str, str] | None = None  # the options of the srun that starts it
    is_spread: bool = False  # over the job's nodes, by srun or mpirun

    @property
    def program(self) -> str:
        if len(self.argv) > 2 and self.argv[1] in ("-m", "-u") and any(map(_TORCHRUN.fullmatch, self.argv[2:4])):
            return "torchrun"
        return posixpath.basename(self.argv[0]) if self.argv else ""

    @property
    def is_interpreter(self) -> bool:
        return bool(PYTHON.fullmatch(self.program)) or self.program in (*_SOURCES, *_LAUNCHERS)

    @property
    def source(self) -> str | None:
        """Return the file that an interpreter is given to run, if there is one."""
        words = self.argv[1:]
        if self.program in _LAUNCHERS:
            if {"--module", "--no-python", "--no_python"} & set(words):
                return None
            return next((word for word in words if word.endswith(".py") and "=" not in word), None)
        endings = (".py",) if PYTHON.fullmatch(self.program) else _SOURCES.get(self.program, ())
        for word in words:
            if not word.startswith("-") or re.fullmatch(r"-[a-z]*[mc]|-e", word):
                return word if word.endswith(endings) else None
        return None


def invocation_of(argv: Sequence[str]) -> Invocation:
    match [posixpath.basename(argv[0]), *argv[1:]] if argv else []:
        case ["srun", *rest]:
            options, inner = read_options(rest, "srun")
            return invocation_of(inner)._replace(srun=options, is_spread=True)
        case ["mpirun" | "mpiexec", "-n" | "-np", _, *inner] | ["mpirun" | "mpiexec", *inner]:
            return invocation_of(inner)._replace(is_spread=True)
        case ["timeout", _, *inner] | ["uv" | "poetry" | "pixi", "run", *inner]:
            return invocation_of(inner)
    return Invocation(argv)


def sees_other_files(options: dict[str, str]) -> bool:
    """Return whether these options of srun or sbatch can make a path mean another file than on the login host."""
    return any(name.startswith(_ELSEWHERE) for name in options)


def hides_options(srun: Sequence[str]) -> bool:
    """Return whether a variable follows srun's options, in which case it may hold more of them."""
    return "".join(read_options(srun[1:], "srun")[1][:1]).startswith("$")
