"""The rules on whether the files and programs that a script names exist."""

import posixpath
import re
import shlex
from collections.abc import Iterator

from svigil.backend.script.syntax import SHELLS, shebang_of
from svigil.backend.submit.check.check_context import JOB_FOLDER, CheckContext
from svigil.backend.submit.check.needs import Need, is_within
from svigil.backend.submit.check.preflight import File
from svigil.backend.submit.check.rules import ERROR, WARNING, Fault

_ON_EACH_NODE = re.compile(r"/(?:tmp|var/tmp|dev|run|mnt|raid|nvme\w*|l?ssd|[\w-]*local[\w-]*|lscratch)(?:/|$)")
_INTERPRETER = re.compile(rf"{'|'.join(SHELLS)}|t?csh|fish|perl|python[\d.]*|Rscript|julia")
_WANTS = {"run": "runs", "execute": "runs", "source": "sources", "enter": "changes to", "write": "writes into"}


def missing_file(at: CheckContext) -> Iterator[Fault]:
    if not at.preflight:
        return
    yield from _interpreter(at, at.preflight.files, at.preflight.absent)
    told: list[str] = []
    for need in at.needs:
        file = at.preflight.files.get(need.path, File())
        if need.searched and posixpath.basename(need.path) not in at.preflight.absent:
            continue
        if need.path in at.preflight.absent:
            message = f"The login host has no {need.path} on its PATH, and the script loads nothing before this."
            yield Fault(WARNING, message, f"Load the module or environment that has {need.path}.", need.line)
        elif need.use == "execute" and file.executable is False and need.certain:
            path = _shown(at, need.path)
            yield Fault(ERROR, f"{path} is not executable.", f"chmod +x {shlex.quote(path)}", need.line)
        elif file.missing and not any(is_within(need.path, path) for path in told):
            told.append(need.path)
            yield from _missing(at, need, file)


def _missing(at: CheckContext, need: Need, file: File) -> Iterator[Fault]:
    """Yield the fault for a file that the login host lacks.

    A compute node has disks of its own, so only the user's own folders are sure to be the same there.
    """
    is_shared = file.own or any(is_within(need.path, folder) for folder in (at.start_folder, at.home) if folder)
    if not is_shared and _ON_EACH_NODE.match(need.path):
        return
    is_placed = at.inputs is not None or not is_within(need.path, JOB_FOLDER)
    waits = at.script.options.keys() & {"dependency", "hold", "begin"}
    certain = need.certain and is_shared and is_placed and not waits and not at.profile.staging.preamble
    path = _shown(at, need.path)
    if not is_within(need.path, JOB_FOLDER):
        absence = "which does not exist" if is_shared else "which the login host does not have"
    else:
        absence = "which the job's new folder will not have" if is_placed else "which is not in this folder"
    if file.likely:
        fix = f"Did you mean {_shown(at, file.likely)}?"
    elif need.use == "write":
        fix = f"mkdir -p {shlex.quote(path)}"
    else:
        fix = "Correct the path."
    yield Fault(ERROR if certain else WARNING, f"The script {_WANTS[need.use]} {path}, {absence}.", fix, need.line)


def _interpreter(at: CheckContext, files: dict[str, File], absent: list[str]) -> Iterator[Fault]:
    for path in shebang_of(at.script.runnable)[:1]:
        if path in absent or files.get(path, File()).missing:
            name = posixpath.basename(path)
            usual = bool(_INTERPRETER.fullmatch(name))  # which the nodes may have
            message = f"The first line names {path}, which the login host does not have."
            certain = not usual or files.get(path, File()).own
            yield Fault(ERROR if certain else WARNING, message, f"#!/usr/bin/env {name if usual else 'bash'}", 1)


def _shown(at: CheckContext, path: str) -> str:
    return path.removeprefix(f"{at.start_folder}/")
