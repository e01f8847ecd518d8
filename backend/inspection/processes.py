"""One process of a job, and what it is doing."""

import posixpath
import re
from enum import StrEnum
from typing import NamedTuple

from msgspec import Struct

BUSY = 0.15  # of a core. Ranks may outnumber the cores.
OFTEN = 5  # wakes between the two reads
_LIBRARY = re.compile(r"/(?:site|dist)-packages/|/lib(?:64)?/python\d|^<")
_COLLECTIVE_FILE = re.compile(r"/(?:torch/distributed|deepspeed/comm|horovod|mpi4py|jax/_src/distributed)")
_COLLECTIVE_CALL = re.compile(r"(?i)barrier|bcast|broadcast|reduce|gather|scatter|alltoall|scan|fence|finalize|init")
_CALL_THAT_MAY_WORK = re.compile(r"^MPI_File_|Synchronize$")
_COLLECTIVE = re.compile(r"(?i)barrier|all_?(?:reduce|gather|to_?all)|reduce_scatter|broadcast|rendezvous|_sync_")


class State(StrEnum):
    """In the order in which one rank that is so, beside one that is not, is the likelier to hold the other up."""

    GONE = "gone"
    STOPPED = "stopped"
    FILE = "blocked on a file"
    PIPE = "blocked on a pipe"
    SLEEPING = "sleeping"
    CHILD = "waiting for a child"
    COMPUTING = "computing"
    BUSY = "busy, which may be waiting"
    LOCK = "waiting on a lock"
    MESSAGE = "waiting for a message"
    WAITING = "waiting"
    POLLING = "polling"
    COLLECTIVE = "waiting in a collective"


class Frame(NamedTuple):
    function: str
    file: str
    line: int  # This is 0 in compiled code that has no debugging information.
    is_library: bool = False  # A Python file tells this by its path, but a source file does not.

    @property
    def is_own(self) -> bool:
        """The user's code, and no library's."""
        return not self.is_library and not _LIBRARY.search(self.file)

    @property
    def source(self) -> str:
        return f"{self.file}:{self.line}" if self.line else self.file

    @property
    def short_source(self) -> str:
        return posixpath.basename(self.source)

    @property
    def place(self) -> str:
        return f"{self.function} ({self.short_source})"

    def __str__(self) -> str:
        return f"{self.function} ({self.source})"


class Process(Struct, frozen=True, kw_only=True, omit_defaults=True):
    node: str = ""
    pid: int
    command: tuple[str, ...] = ()
    rank: int | None = None  # None for a launcher
    step: str = ""
    size: int | None = None  # how many ranks its launcher started
    leads: bool = False  # it does its rank's work
    states: str = "SS"  # the kernel's letter, at each read
    cpu: float = 0  # cores
    wakes: int = 0
    waits_in: str = ""  # a function of the kernel
    waits_on: str = ""  # a path, or the kernel's name for a pipe or socket
    spins_to_wait: bool = False  # CUDA and MPI keep a core busy while they wait.
    has_mpi: bool = False
    ports: tuple[int, ...] = ()  # on which it listens, unless that is for other ranks
    files: tuple[str, ...] = ()
    written: tuple[str, ...] = ()
    streams: tuple[str, ...] = ()  # what its stdout and stderr lead to
    stack: tuple[Frame, ...] = ()  # Python's frames, innermost first
    later_stack: tuple[Frame, ...] | None = None  # read only of a process that has run meanwhile
    compiled: tuple[Frame, ...] = ()  # the frames of compiled code, which lie within those of `stack`
    call: str = ""  # the call of MPI, NCCL or CUDA that it was in for as long as it was watched

    @property
    def whole_stack(self) -> tuple[Frame, ...]:
        return self.compiled + self.stack

    @property
    def has_moved(self) -> bool:
        """To another of the user's functions, or to another line of a caller."""
        return self.later_stack is not None and _whereabouts(self.later_stack) != _whereabouts(self.stack)

    @property
    def is_still(self) -> bool:
        """It has been at one thing throughout, be that a wait or a spin."""
        return not self.has_moved and (self.wakes == 0 or (self.states == "RR" and self.wakes < OFTEN))

    @property
    def where(self) -> tuple[object, ...]:
        """Equal for ranks that are at the same place in their program."""
        if self.has_moved:
            return ()
        if self.call:
            return self.call, *(frame for frame in self.whole_stack if frame.is_own)
        return _whereabouts(self.stack) if self.cpu >= BUSY or self.wakes else self.whole_stack

    @property
    def state(self) -> State:
        if self.states[-1] in "ZX":
            return State.GONE
        if self.states[-1] in "Tt":
            return State.STOPPED
        if self.states == "DD" or (self.waits_on.startswith("/") and self.is_still and "pipe" not in self.waits_in):
            return State.FILE
        if self._is_in_collective:
            return State.COLLECTIVE
        if _CALL_THAT_MAY_WORK.search(self.call):
            return State.BUSY
        if self.call:
            return State.COLLECTIVE if _COLLECTIVE_CALL.search(self.call) else State.MESSAGE
        if self.cpu >= BUSY or (self.states == "RR" and self.wakes < OFTEN):
            # A Python stack does not show a call of MPI.
            return State.BUSY if self.has_mpi and not self.compiled and not self.has_moved else State.COMPUTING
        if self.wakes >= OFTEN:
            return State.POLLING
        waits = {
            State.SLEEPING: "nanosleep|pause|sigsuspend",
            State.PIPE: "pipe|fifo|wait_for_partner",
            State.CHILD: "do_wait|wait4",
            State.LOCK: "futex|lock",
            State.MESSAGE: "poll|select|sk_wait|tcp|unix|inet|wait_woken",
        }
        return next((state for state, pattern in waits.items() if re.search(pattern, self.waits_in)), State.WAITING)

    @property
    def _is_in_collective(self) -> bool:
        if not self.stack or (self.later_stack or self.stack)[0][:2] != self.stack[0][:2]:
            return False
        inner = self.stack[0]
        # DistributedDataParallel exchanges gradients at the end of the backward pass.
        is_idle_in_backward = (
            inner.function in ("backward", "_engine_run_backward") and self.cpu < BUSY and not self.wakes
        )
        in_library = bool(_COLLECTIVE_FILE.search(inner.file)) and "/elastic/" not in inner.file
        return in_library or bool(_COLLECTIVE.search(inner.function)) or (is_idle_in_backward and (self.size or 1) > 1)


def _whereabouts(stack: tuple[Frame, ...]) -> tuple[object, ...]:
    own = [frame for frame in stack if frame.is_own] or stack
    return (*(frame[:2] for frame in own[:1]), *own[1:])
