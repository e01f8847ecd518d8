"""Gives a task its role, from its script, its name and its logs. In doubt it is a run, of which the most is asked."""

import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import takewhile
from typing import NamedTuple

from msgspec import structs

from svigil.backend.logs.log import Log
from svigil.backend.logs.progress.tick import Purpose
from svigil.backend.logs.rules import compiled
from svigil.backend.model.jobs import Task
from svigil.backend.model.roles import Role, Service
from svigil.backend.model.setup import Start
from svigil.backend.roles.announcements import announced_by
from svigil.backend.roles.commands import starts_of
from svigil.backend.roles.table import ANY_SERVER, Program, programs
from svigil.backend.slurm.values import hosts

_THIS_HOST = ("", "localhost", "127.0.0.1", "0.0.0.0", "[::]", "[::1]")
_NAME_OF_A_RUN = re.compile(r"(?i)train|fine.?tun|(?<![a-z])(?:eval|bench|sweep|tune|sft|[dgp]r?po|fit(?![a-z]))")


class Part(NamedTuple):
    """The part that a task plays."""

    role: Role = Role.RUN
    program: str = ""  # the one that gives it that role
    service: Service | None = None  # a run may have one too


_A_RUN = Part()


def part_of(
    task: Task, logs: Sequence[Log] = (), listening: Service | None = None, *, is_tracked: bool = False
) -> Part:
    """`listening` is what a look inside has found. `is_tracked` says that it has a run in an experiment tracker."""
    starts = _starts(task)
    hints = [line for log in logs for line in log.hints]
    lines = [line for line in hints if not compiled(task.setup.flow.own_lines or "(?!)").fullmatch(line)]
    started = _started(task, starts, lines)
    if not (started or lines or listening):
        return _A_RUN
    service = _announced(task, lines) or _unannounced(task, starts, hints) or listening
    if manager := _manager(lines, started):
        return Part(Role.MANAGER, manager.name, service)
    names = [program.name for program in started]
    if started and _does_nothing_else(task, starts, logs):
        if started[0].role is Role.PILOT:
            return Part(Role.PILOT, started[0].name)
        # A server that is not up yet can hang or fail like any run.
        if not service or (service.kind not in names and _is_a_dashboard(service)):
            return Part(service=service)
        # It may be announced by a library that it is built on, as older releases of vLLM are by uvicorn.
        service = service if service.kind in names else structs.replace(service, kind=names[0])
        return Part(Role.SERVICE, service.kind, service)
    # The script's own program may be the server, unless that is one which the script or a run starts on the side.
    is_its_own = service and service.kind not in names and not _is_a_dashboard(service)
    if service and is_its_own and not is_tracked and not _may_be_a_run(task, logs):
        return Part(Role.SERVICE, service.kind, service)
    return Part(service=service)


def _starts(task: Task) -> tuple[Start, ...]:
    """A step, or a job that srun made, is its submit line where that names one of the table's programs."""
    if task.step is not None or not task.batch:
        own = starts_of([(task.submit_line.split(), False)])
        if own and own[0].row is not None:
            return own
    return task.setup.starts


def _started(task: Task, starts: Sequence[Start], lines: Sequence[str]) -> Sequence[Program]:
    """Return the programs that it starts, in the table's order. Where its script is not known, its record stands in."""
    if starts:
        return [programs()[row] for row in sorted({start.row for start in starts if start.row is not None})]
    submitted = (each for each in programs() if lines and compiled(each.submitted_as).search(task.submit_line))
    return _named(task.name) or [program for program in submitted if any(map(program.wrote, lines))]


@lru_cache(256)
def _named(job_name: str) -> Sequence[Program]:
    return [program for program in programs() if program.names(job_name)]


def _manager(lines: Sequence[str], started: Sequence[Program]) -> Program | None:
    managers = (program for program in programs() if program.role is Role.MANAGER)
    return next((each for each in managers if (each in started if started else any(map(each.wrote, lines)))), None)


def _announced(task: Task, lines: Sequence[str]) -> Service | None:
    for program in programs() if task.nodes else ():
        for address in reversed(announced_by(program, lines)):
            nodes = hosts(task.nodes)
            node = next((node for node in nodes if node.partition(".")[0] == address.host.partition(".")[0]), None)
            # Any program may speak of a server elsewhere. A known one may call its node by another name.
            if node or address.host in _THIS_HOST or program.name != ANY_SERVER:
                return Service(program.name, node or nodes[0], address.port)
    return None


def _unannounced(task: Task, starts: Sequence[Start], lines: Sequence[str]) -> Service | None:
    """Return a server that says nothing, with the port that its command has or that its script prints."""
    for start in starts if task.nodes else ():
        if start.row is not None:
            program = programs()[start.row]
            if port := start.port or next(filter(None, map(program.port_in, reversed(lines))), None):
                return Service(program.name, hosts(task.nodes)[0], port)
    return None


def _does_nothing_else(task: Task, starts: Sequence[Start], logs: Sequence[Log]) -> bool:
    """Whether any work of the script's own only prepares for the table's programs, and has gone well."""
    before = [*takewhile(lambda start: start.row is None and not start.is_background, starts)]
    if any(start.row is None for start in starts[len(before) :]):
        return False
    has_died = any(mark.entry in task.setup.flow.hidden_files for log in logs for mark in log.marks.kept)
    return not before or not (has_died or _trains(logs) or _NAME_OF_A_RUN.search(_file_name(task)))


def _is_a_dashboard(service: Service) -> bool:
    return any(program.is_dashboard for program in programs() if program.name == service.kind)


def _may_be_a_run(task: Task, logs: Sequence[Log]) -> bool:
    """Whether a program that has opened a port may have other work to do."""
    setup = task.setup
    has_company = any(start.is_background for start in setup.starts[:-1])
    is_named_so = _NAME_OF_A_RUN.search(f"{task.name} {_file_name(task)}")
    return bool(has_company or is_named_so or (setup.ranks or 0) > 1 or _trains(logs))


def _trains(logs: Sequence[Log]) -> bool:
    """Whether a log has a loop that reports results or is under way. A server's own bars run to their end."""
    loops = [loop for log in logs if (loop := log.progress.main)]
    return any(
        loop.has_results or not loop.ends_lap or loop.purpose not in (Purpose.PLAIN, Purpose.PREPARATION)
        for loop in loops
    )


def _file_name(task: Task) -> str:
    return task.setup.program.rpartition("/")[2]
