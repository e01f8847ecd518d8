"""Reads a native stack: which MPI or NCCL call it is in, and which of its frames are the user's."""

import posixpath
import re
from collections.abc import Sequence
from itertools import takewhile

from msgspec import structs

from svigil.backend.inspection.processes import Frame, Process
from svigil.backend.probe.node.stacks import NativeFrame

DEEPEST = 40
_LIBRARY = re.compile(
    r"^/(?:usr/)?(?:lib|include)|^/opt/(?:cray|intel|nvidia|rocm)|/include/c\+\+/|/(?:site|dist)-packages/"
    r"|/(?:lib)?python[\d.]*(?:\.so[\d.]*)?$|/lib(?:c|m|pthread|gomp|gfortran|stdc\+\+)[.-][^/]*$"
)
_MPI_LIBRARY = re.compile(r"/libmpi[^/]*$")
_MPI_ENTRY = re.compile(r"P?MPI_[A-Z][a-z]")  # The standard reserves these names, so they hold in a static program too.
# Fortran's bindings and Open MPI's inner functions spell the same call in other ways.
_MPI_NAME = re.compile(r"(?i)(?:ompi_mpi|p?mpi|ompi(?=_\w+_f(?:08)?$))_([a-z]\w*?)(?:_f|_f08|_f08ts|_c)?_*")
_GPU_CALL = re.compile(r"p?(nccl[A-Z]\w*|(?:cu|cuda|hip)[A-Z]\w*Synchronize)(?:_\w+)?")
_INTERPRETER = re.compile(r"_?Py[A-Z_]")


def with_native_stack(process: Process, frames: Sequence[NativeFrame]) -> Process:
    """Return a copy whose compiled frames begin at the call that the program made, since MPI's own keep changing."""
    call, start = _outermost_call(frames)
    kept = list(frames[start:])
    lasts = len(kept) > 1 and kept[1].stays and not process.has_moved
    if call:
        kept[0] = kept[0]._replace(function=call)
    if process.stack:  # The Python frames tell the rest.
        kept = list(takewhile(lambda frame: frame.binary and not _INTERPRETER.match(frame.function), kept))
    names = [frame.function for frame in kept]
    if "main" in names:
        del kept[names.index("main") + 1 :]
    compiled = [
        Frame(frame.function or "?", frame.file, frame.line, _is_library(frame) or (bool(call) and frame is kept[0]))
        for frame in kept[:DEEPEST]
    ]
    return structs.replace(process, compiled=tuple(compiled), call=call if lasts else "")


def _outermost_call(frames: Sequence[NativeFrame]) -> tuple[str, int]:
    """Return the call's name, as C spells it, and the index of its frame. MPI calls itself, so the outermost counts."""
    for index, frame in reversed(list(enumerate(frames))):
        if _MPI_LIBRARY.search(frame.binary) or _MPI_ENTRY.match(frame.function):
            names = (_MPI_NAME.fullmatch(inner.function) for inner in frames[index::-1])
            return next((f"MPI_{name[1].capitalize()}" for name in names if name), "MPI"), index
        if name := _GPU_CALL.fullmatch(frame.function):
            return name[1], index
    return "", 0


def _is_library(frame: NativeFrame) -> bool:
    """A shared library counts as the user's if it was built with its lines, and lies among no system's."""
    is_shared = bool(re.search(r"\.so\b|^\[", posixpath.basename(frame.binary)))
    return bool(_LIBRARY.search(frame.binary) or _LIBRARY.search(frame.file)) or (is_shared and not frame.line)
