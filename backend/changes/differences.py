"""Holds a failure against a success of the same script. Pure."""

import difflib
import re
import time
from collections.abc import Iterator, Mapping
from itertools import islice, zip_longest
from typing import NamedTuple

from svigil.backend.model.changes import Difference
from svigil.backend.model.jobs import Task
from svigil.backend.model.parameters import spelled
from svigil.backend.model.text import plain
from svigil.backend.model.units import format_duration, format_size
from svigil.backend.probe.secrets import mask_words
from svigil.backend.slurm.batch.options import read_directives, read_submit_line

MOST_OF_A_KIND = 12
LONGEST = 200  # characters of a value
# Slurm's record has these, or they have no bearing on whether a job works.
_PASSED_OVER = re.compile(
    r"job-name|output|error|array|dependency|parsable|wait|hold|begin|comment|mail-.*|wrap|chdir"
    r"|time|mem|partition|qos|account|nodes|gpus"
)
_OF_A_LOGIN = re.compile(
    r"_.*|SSH_.*|TMUX.*|STY|WINDOW.*|(?:COLOR)?TERM.*|(?:OLD)?PWD|SHLVL|DISPLAY|XDG_SESSION.*|DBUS_.*|LS_COLORS"
    r"|COLUMNS|LINES|VSCODE_.*|KRB5CCNAME|GPG_TTY|MOTD_SHOWN|HOSTNAME|BASH_FUNC_.*|.*_modshare"
)


class Side(NamedTuple):
    """What is known of one of the two. None is unknown."""

    task: Task
    script: str | None = None
    environment: Mapping[str, str] | None = None  # without its secrets
    commit: str | None = None


def differences(good: Side, bad: Side, program_written_at: float | None) -> tuple[Difference, ...]:
    kinds = (
        _between(_parameters(good), _parameters(bad)),
        _arguments(good, bad),
        _script_lines(good.script, bad.script),
        _code(good, bad, program_written_at),
        _between(_request(good.task), _request(bad.task)),
        _between(_options(good), _options(bad)),
        map(_entries_alone, _between(_variables(good), _variables(bad))),
        _between({"nodes": good.task.nodes}, {"nodes": bad.task.nodes}),
    )
    return tuple(
        Difference(plain(what), before and plain(before)[:LONGEST], after and plain(after)[:LONGEST])
        for kind in kinds
        for what, before, after in islice(kind, MOST_OF_A_KIND)
    )


Found = tuple[str, str | None, str | None]


def _between(before: Mapping[str, str] | None, after: Mapping[str, str] | None) -> Iterator[Found]:
    if before is not None and after is not None:
        for name in dict.fromkeys([*after, *before]):
            if before.get(name) != after.get(name):
                yield name, before.get(name), after.get(name)


def _parameters(side: Side) -> dict[str, str] | None:
    setup = side.task.setup
    if not setup.flow.is_known or setup.parameters_note:
        return None
    # A script's $1 is among its arguments.
    return {name: spelled(value) for name, value in setup.parameters if not re.fullmatch(r"\$\d+", name)}


def _arguments(good: Side, bad: Side) -> Iterator[Found]:
    if good.task.submit_line and bad.task.submit_line:
        before, after = (mask_words(read_submit_line(t.submit_line, t.name)[1][1:]) for t in (good.task, bad.task))
        if before != after:
            yield "arguments", " ".join(before) or None, " ".join(after) or None


def _script_lines(before: str | None, after: str | None) -> Iterator[Found]:
    if before is None or after is None:
        return
    old, new = _commands(before), _commands(after)
    matcher = difflib.SequenceMatcher(None, [text for _, text in old], [text for _, text in new])
    for tag, old_start, old_end, start, end in matcher.get_opcodes():
        for was, now in zip_longest(old[old_start:old_end], new[start:end]) if tag != "equal" else ():
            yield f"script line {(now or was)[0]}", was[1] if was else None, now[1] if now else None


def _commands(script: str) -> list[tuple[int, str]]:
    """Return the lines that are no comments, with their numbers. Directives are compared as options."""
    lines = enumerate(map(str.strip, script.splitlines()[:5000]), 1)
    return [(number, text) for number, text in lines if text and not text.startswith("#")]


def _code(good: Side, bad: Side, written_at: float | None) -> Iterator[Found]:
    if good.commit and bad.commit and good.commit != bad.commit:
        yield "git commit", good.commit, bad.commit
    # A later edit hides whether there was one in between.
    if written_at and (good.task.started or 0) + 1 <= written_at < (bad.task.started or 0) + 1:
        name = bad.task.setup.program.rpartition("/")[2]
        yield name, "older", f"edited {time.strftime('%d %b %H:%M', time.localtime(written_at))}"


def _request(task: Task) -> dict[str, str]:
    return {
        "memory": format_size(task.memory or 0),
        "time limit": format_duration(task.time_limit) if task.time_limit else "none",
        "GPUs": str(task.gpus),
        "CPUs": str(task.cpus),
        "node count": str(task.node_count),
        "partition": task.partition,
        "QOS": task.qos,
        "account": task.account,
    }


def _options(side: Side) -> dict[str, str] | None:
    if side.script is None or not side.task.submit_line:
        return None
    options = read_directives(side.script) | read_submit_line(side.task.submit_line, side.task.name, side.script)[0]
    return {f"--{name}": value or "given" for name, value in options.items() if not _PASSED_OVER.fullmatch(name)}


def _variables(side: Side) -> dict[str, str] | None:
    if side.environment is None:
        return None
    return {f"${name}": value for name, value in sorted(side.environment.items()) if not _OF_A_LOGIN.fullmatch(name)}


def _entries_alone(found: Found) -> Found:
    """Of a list such as PATH, keep the entries that only one side has."""
    name, before, after = found
    if not (before and after and name.endswith(("PATH", "MODULES"))):
        return found
    old, new = before.split(":"), after.split(":")
    gone, come = [each for each in old if each not in new], [each for each in new if each not in old]
    return (name, ":".join(gone) or None, ":".join(come) or None) if gone or come else found
