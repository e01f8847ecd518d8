"""Gives a task its role, from its script, its name and its logs. In doubt it is a run, of which the most is asked."""

import re
from collections.abc import Sequence
from itertools import takewhile
from typing import NamedTuple

from svigil.backend.logs.log import Log
from svigil.backend.logs.progress.tick import Purpose
from svigil.backend.logs.rules import compiled
from svigil.backend.model.jobs import Task
from svigil.backend.model.roles import Role, Service
from svigil.backend.roles.announcements import announced_by
from svigil.backend.roles.table import ANY_SERVER, Program, programs
from svigil.backend.slurm.values import hosts

_THIS_HOST = ("", "localhost", "127.0.0.1", "0.0.0.0", "[::]", "[::1]")
_NAME_OF_A_RUN = re.compile(r"(?i)train|fine.?tun|(?<![a-z])(?:eval|bench|sweep|tune|sft|[dgp]r?po|fit(?![a-z]))")


class Part(NamedTuple):
    """The part that a task plays."""

    role: Role = Role.RUN
    program: str = ""  # the one that gives it that role
    service: Service | None = None  # a run may have one too


def part_of(task: Task, logs: Sequence[Log] = (), *, is_tracked: bool = False) -> Part:
    """`is_tracked` says that it has a run in an experiment tracker."""
    own_lines = compiled(task.setup.flow.own_lines or "(?!)")
    lines = [line for log in logs for line in log.hints if not own_lines.fullmatch(line)]
    started = _started(task)
    server, service = _server(task, logs, lines, started)
    if manager := _manager(lines, started):
        return Part(Role.MANAGER, manager.name, service)
    if started and _does_nothing_else(task, logs):
        # A server that is not up yet can hang or fail like any run.
        if started[0].role is Role.PILOT:
            return Part(Role.PILOT, started[0].name)
        return Part(Role.SERVICE, service.kind, service) if service else Part()
    if server and service and server not in started and not server.is_dashboard and not is_tracked:
        return Part(service=service) if _may_be_a_run(task, logs) else Part(Role.SERVICE, server.name, service)
    return Part(service=service)


def _started(task: Task) -> list[Program]:
    """Return the programs that its script starts. Where that shows none, the job's name stands in."""
    rows = sorted({start.row for start in task.setup.starts if start.row is not None})
    if rows:
        return [programs()[row] for row in rows]
    return [] if task.setup.starts else [program for program in programs() if program.names(task.name)]


def _manager(lines: Sequence[str], started: Sequence[Program]) -> Program | None:
    managers = (program for program in programs() if program.role is Role.MANAGER)
    return next((each for each in managers if (each in started if started else any(map(each.wrote, lines)))), None)


def _server(
    task: Task, logs: Sequence[Log], lines: Sequence[str], started: Sequence[Program]
) -> tuple[Program, Service] | tuple[None, None]:
    nodes = hosts(task.nodes) if lines or started else []
    for row, program in enumerate(programs() if nodes else ()):
        for address in reversed(announced_by(program, lines)):
            node = next((node for node in nodes if node.partition(".")[0] == address.host.partition(".")[0]), None)
            if node or address.host in _THIS_HOST or program.name != ANY_SERVER:
                return program, Service(program.name, node or nodes[0], address.port)
        if program in started:
            ports = [start.port for start in task.setup.starts if start.row == row]
            ports += [program.port_in(line) for log in logs for line in log.hints]
            if port := next(filter(None, ports), None):
                return program, Service(program.name, nodes[0], port)
    return None, None


def _does_nothing_else(task: Task, logs: Sequence[Log]) -> bool:
    """Whether any work of the script's own only prepares for the table's programs, and has gone well."""
    starts = task.setup.starts
    if not starts:
        return not _trains(logs)
    before = [*takewhile(lambda start: start.row is None and not start.is_background, starts)]
    if any(start.row is None for start in starts[len(before) :]):
        return False
    has_died = any(mark.entry in task.setup.flow.hidden_files for log in logs for mark in log.marks.kept)
    return not before or not (has_died or _trains(logs) or _NAME_OF_A_RUN.search(_file_name(task)))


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
