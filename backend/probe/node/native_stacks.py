"""The stacks of compiled code, and which of their calls do not return for as long as they are watched."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import Dict, Iterator, List, Set

from svigil.backend.probe.node import core_file, pause, stacks, unwinders
from svigil.backend.probe.node.core_file import Binary
from svigil.backend.probe.node.pause import Moment
from svigil.backend.probe.node.stacks import NativeFrame, NoStackError

WATCH = 2.0  # seconds for which a call has to last
GLIMPSES = 50  # reads of each stack in that time
SPY_GLIMPSES = 4  # Each of py-spy's is a pause.
BEGIN_WITHIN = 20  # seconds after which no further process is paused or unwound
RANKS_FOR_EACH_TOOL = 16
ROOM = 256 << 20  # bytes of the job's memory that the tools can need
SAVED_REGISTERS = 48  # bytes under a return address, where a caller's loop counter lies while it waits for the call


class NativeStacks:
    def __init__(self, folders: List[str]) -> None:
        self.problems: Set[str] = set()
        self.has_paused = False
        self._unwinder = unwinders.find_unwinder(folders)
        self._py_spy = stacks.find_program("py-spy", folders)
        self._deadline = time.monotonic() + BEGIN_WITHIN

    def of(self, pids: List[str], pythons: List[str]) -> Dict[str, List[NativeFrame]]:
        """Return the stacks by pid. `problems` then says why any is missing."""
        if self._unwinder:
            return self._unwound(self._unwinder, pids)
        if not self._py_spy or len(pythons) < len(pids):
            self.problems.add(unwinders.NOT_INSTALLED)
        return self._spied(self._py_spy, pythons) if self._py_spy and pythons else {}

    def _unwound(self, program: str, pids: List[str]) -> Dict[str, List[NativeFrame]]:
        moments: Dict[str, Moment] = {}
        for pid in pids:
            with self._noting_problems():
                self._check_time()
                moments[pid] = pause.moment_of(pid)
                self.has_paused = True
        unchanged = _watch(moments)
        found = {}

        def unwind(pid: str) -> None:
            with self._noting_problems():
                self._check_time()
                binaries = core_file.binaries_in(pid, moments[pid])
                frames = unwinders.unwind(program, core_file.core_of(pid, moments[pid], binaries), binaries)
                found[pid] = _located(frames, binaries, unchanged[pid])

        with ThreadPoolExecutor(max(2, len(pids) // RANKS_FOR_EACH_TOOL)) as pool:
            list(pool.map(unwind, moments))
        return found

    def _spied(self, py_spy: str, pids: List[str]) -> Dict[str, List[NativeFrame]]:
        found: Dict[str, List[NativeFrame]] = {}
        for glimpse in range(SPY_GLIMPSES):
            time.sleep(WATCH / (SPY_GLIMPSES - 1) if glimpse else 0)
            earlier, found = found, {}
            for pid in earlier if glimpse else pids:
                with self._noting_problems():
                    self._check_time()
                    frames = stacks.native_stack(py_spy, pid)
                    self.has_paused = True
                    found[pid] = [frame._replace(stays=frame in earlier.get(pid, frames)) for frame in frames]
        return found

    def _check_time(self) -> None:
        if time.monotonic() > self._deadline:
            raise NoStackError(stacks.NO_TIME)

    @contextmanager
    def _noting_problems(self) -> Iterator[None]:
        try:
            yield
        except NoStackError as why:
            self.problems.add(str(why))
        except OSError:
            self.problems.add(pause.UNREADABLE)


def _watch(moments: Dict[str, Moment]) -> Dict[str, bytes]:
    """Return the outer part of each stack that stays as it is while the process runs on.

    Two stacks that look alike cannot tell a call that waits from one that is made again and again. The memory can,
    since the caller's variables change, and each other call that it makes overwrites the return address.
    """
    changed = dict.fromkeys(moments, 0)  # how many bytes, from the innermost end
    until = time.monotonic() + WATCH
    while moments and time.monotonic() < until:
        time.sleep(WATCH / GLIMPSES)
        for pid, moment in moments.items():
            now = b""
            with suppress(OSError):
                now = pause.memory(pid, moment.start, len(moment.stack))
            difference = int.from_bytes(now, "little") ^ int.from_bytes(moment.stack, "little")
            changed[pid] = max(changed[pid], (difference.bit_length() + 7) // 8)
    return {pid: moment.stack[changed[pid] + SAVED_REGISTERS :] for pid, moment in moments.items()}


def _located(frames: List[unwinders.Unwound], binaries: List[Binary], unchanged: bytes) -> List[NativeFrame]:
    return_addresses = core_file.addresses_in(unchanged)
    located = []
    for address, function, file, line in frames:
        binary = core_file.binary_at(address, binaries)
        if binary:
            place = file or "{}+{:#x}".format(binary.name, address - binary.shift)
            located.append(NativeFrame(function, place, line, binary.name, address in return_addresses))
    return located
