"""What the user asks for. An intent names no job, and means the same from the screen and from a command."""

import os
import re
import shlex
import signal as signals
from contextlib import suppress
from typing import Literal

from msgspec import Struct, field

from svigil.backend.errors import InputError
from svigil.backend.model.checkpoints import PLACE
from svigil.backend.model.units import MINUTE, parse_duration, parse_size
from svigil.backend.slurm.batch.environments import read_file
from svigil.backend.slurm.control import Change, minutes
from svigil.backend.slurm.values import hosts

How = Literal["in-place", "follow-on", "restart", "request"]
_NAME = r"[\w.-]+"


class GivenEnvironment(Struct, frozen=True):
    name: str  # `current`, a file's, or none for variables that were given one by one
    variables: dict[str, str] | None = None

    @property
    def is_whole(self) -> bool:
        """Otherwise it is laid over the job's own."""
        return self.variables is None or self.variables.keys() >= {"HOME", "PATH"}


class Resume(Struct, frozen=True):
    """Go on from the latest checkpoint."""

    words: tuple[str, ...] = ()  # for the program, with PLACE for the checkpoint; by default those that it declares
    is_required: bool = True  # otherwise a task that cannot be resumed starts from its top, with a warning


class Intent(Struct, frozen=True, kw_only=True):
    @property
    def verb(self) -> str:
        """Its entry in the table of verbs."""
        return type(self).__name__.lower()

    @property
    def is_filter(self) -> bool:
        """Whether it means only some of the named tasks, so that one which is missing is no fault."""
        return False


class Cancel(Intent, frozen=True, kw_only=True):
    pending_only: bool = False
    signal: str | None = None
    aim: str | None = None  # who gets the signal: script, steps or all. None: whoever is ready for it.
    reasons: tuple[str, ...] = ()  # sentences on why svigil chose these tasks

    @property
    def verb(self) -> str:
        return "signal" if self.signal else "cancel"

    @property
    def is_filter(self) -> bool:
        return self.pending_only or bool(self.reasons)


class Requeue(Intent, frozen=True, kw_only=True):
    failed_only: bool = False
    change: Change = Change()  # for every task; the nodes in it are excluded as well as any that already are
    declined: frozenset[str] = frozenset()  # the fields of Change that are not to be suggested from the cause
    edited: bool = False  # run the file as it is now
    siblings: bool = False  # so do the array's tasks that have yet to start
    arguments: str | None = None  # quoted as for a shell, like the next
    line: str | None = None  # all that follows `sbatch`
    scripts: dict[str, str] = field(default_factory=dict)  # by step or job id, as the user has edited them
    over_cap: bool = False
    settings: dict[str, str] = field(default_factory=dict)  # arguments to change, by name
    new: bool = False  # as a new job, even where Slurm could requeue it
    environment: GivenEnvironment | None = None
    again: bool = False  # although it may have been rerun already
    resume: Resume | None = None

    @property
    def is_filter(self) -> bool:
        return self.failed_only


class Extend(Intent, frozen=True, kw_only=True):
    by: float | None = None
    to: float | None = None  # with neither, the forecast decides
    how: How = "in-place"
    arguments: str | None = None
    line: str | None = None
    environment: GivenEnvironment | None = None
    resume: Resume | None = None
    from_zero: bool = False  # a follow-on otherwise resumes where it can


class Hold(Intent, frozen=True):
    pass


class Release(Intent, frozen=True):
    pass


class Update(Intent, frozen=True, kw_only=True):
    throttle: int | None = None  # 0 removes it
    dependency: str | None = None
    replace: bool = False  # the dependency, instead of adding to it
    partition: str | None = None
    time_limit: float | None = None
    gpus: int | None = None


NO_SUGGESTIONS = frozenset(Change.__struct_fields__)


def parse_limit(text: str) -> float:
    """As for sbatch's --time, a number alone counts minutes."""
    return parse_time(text, MINUTE)


def parse_time(text: str, bare_unit: int | None = None) -> float:
    if not (seconds := parse_duration(text, bare_unit)):  # Slurm would take 0 for no limit at all
        raise InputError(f"{text!r} is no time at all", "Write it like 30m or 12:00:00.")
    return seconds


def spell_time(seconds: float) -> str:
    """`1h30m`: in whole minutes, as Slurm has it, and read back as the same."""
    hours, rest = divmod(minutes(seconds), 60)
    return "".join(f"{count}{unit}" for count, unit in ((hours, "h"), (rest, "m")) if count)


def parse_memory(text: str) -> int:
    if not (size := parse_size(text)):
        raise InputError(f"{text!r} would ask for all of a node's memory", "Write it like 512M or 64G.")
    return size


def parse_partitions(text: str) -> str:
    if not re.fullmatch(rf"\s*{_NAME}([\s,]+{_NAME})*\s*", text):
        raise InputError(f"{text!r} is not a list of partitions", "Write it like gpu or gpu,short.")
    return ",".join(dict.fromkeys(re.findall(_NAME, text)))


def parse_qos(text: str) -> str:
    if not re.fullmatch(_NAME, text.strip()):
        raise InputError(f"{text!r} is not the name of a QOS", "Write it like long.")
    return text.strip()


def parse_setting(text: str) -> tuple[str, str]:
    name, _, value = text.lstrip("-").partition("=")
    if not (name and value):
        raise InputError(f"{text!r} does not set an argument", "Write it like bs=32.")
    return name, value


def parse_resume(text: str) -> Resume:
    with suppress(ValueError):
        if words := tuple(word.replace("{}", PLACE) for word in shlex.split(text)):
            return Resume(words)
    raise InputError(f"{text!r} is not an option to resume with", "Write it like '--resume {}' or --continue.")


def parse_environment(text: str) -> GivenEnvironment:
    if text == "current":
        return GivenEnvironment(text)
    if not re.match(r"\w+=", text, re.ASCII) or os.path.exists(text):
        return GivenEnvironment(text, read_file(text))
    with suppress(ValueError):
        pairs = [word.partition("=") for word in shlex.split(text)]
        if all(equals and name.isidentifier() for name, equals, _ in pairs):
            return GivenEnvironment("", {name: value for name, _, value in pairs})
    raise InputError(f"{text!r} is not a list of variables", """Write it like "LR=0.3 TAG='a b'".""")


def parse_nodes(text: str) -> tuple[str, ...]:
    item = r"(?=\S)[\w.-]*(?:\[\d{1,5}(?:-\d{1,5})?(?:,\d{1,5}(?:-\d{1,5})?)*\][\w.-]*)?"
    spelled = re.sub(r"[\s,]+", ",", text.strip()).strip(",")
    if not re.fullmatch(rf"{item}(,{item})*", spelled) or not (nodes := hosts(spelled)):
        raise InputError(f"{text!r} is not a list of nodes", "Write it like node3 or gpu[01-04],gpu17.")
    return tuple(nodes)


def parse_signal(text: str) -> str:
    """Its name. Numbers are read as on Linux, whatever this machine is."""
    name = text.strip().upper().removeprefix("SIG")
    name = {"1": "HUP", "2": "INT", "3": "QUIT", "9": "KILL", "10": "USR1", "12": "USR2", "15": "TERM"}.get(name, name)
    if f"SIG{name}" not in signals.Signals.__members__:
        raise InputError(f"{text!r} is not a signal", "Write it like USR1, INT or TERM.")
    return name


def parse_throttle(text: str) -> int:
    if not re.fullmatch(r"%?\d{1,7}", text.strip()):
        raise InputError(f"{text!r} is not a number of tasks", "Write it like 8, or 0 for no throttle.")
    return int(text.strip().lstrip("%"))


def parse_gpus(text: str) -> int:
    if not re.fullmatch(r"[1-9]\d{0,5}", text.strip()):
        raise InputError(f"{text!r} is not a number of GPUs", "Write it like 2.")
    return int(text)
