"""Pauses a process's main thread just long enough to copy its registers and its stack.

A debugger attaches with SIGSTOP, which outlives it if it is killed at the wrong moment. PTRACE_SEIZE sends no signal,
and its pause ends with the thread that asked for it. So the kernel resumes the process, whatever befalls svigil.
"""

import ctypes
import errno
import os
import threading
import time
from contextlib import suppress
from typing import Dict, List, NamedTuple

from svigil.backend.probe.node.processes import PAGE, read
from svigil.backend.probe.node.stacks import NOT_ALLOWED, NoStackError

PATIENCE = 1.0  # seconds; a process that waits for a disk does not pause until that has answered
MOST_STACK = 256 << 10  # bytes
RED_ZONE = 128  # bytes below the stack pointer that a function may use
GENERAL_REGISTERS = 1
_SIGNED_POINTER_MASKS = 0x406  # Arm signs its return addresses, and an unwinder needs these to read them.
_GETREGSET, _SEIZE, _INTERRUPT = 0x4204, 0x4206, 0x4207
TRACED = "another debugger is attached"
IN_KERNEL = "a process is blocked in the kernel"
UNREADABLE = "a process has ended or cannot be read"


class Moment(NamedTuple):
    registers: Dict[int, bytes]  # by the number of their set
    start: int  # the address of the first byte of `stack`
    stack: bytes


def moment_of(pid: str) -> Moment:
    """Return a copy of the main thread's state. A process that was stopped before stays stopped."""
    moments: List[Moment] = []
    problems: List[str] = []

    def hold() -> None:
        try:
            moments.append(_seize_and_copy(pid))
        except NoStackError as why:
            problems.append(str(why))
        except (OSError, ValueError, IndexError):
            problems.append(UNREADABLE)

    holder = threading.Thread(target=hold, daemon=True)
    holder.start()
    holder.join(2 * PATIENCE)
    if not moments:
        raise NoStackError(problems[0] if problems else IN_KERNEL)
    return moments[0]


def memory(pid: str, start: int, length: int) -> bytes:
    """Return that much of a process's memory, or less where its mapping ends sooner."""
    with open("/proc/{}/mem".format(pid), "rb", buffering=0) as file:
        return os.pread(file.fileno(), length, start)


def _seize_and_copy(pid: str) -> Moment:
    """The process stays paused until the calling thread ends. A signal that came meanwhile is then delivered."""
    try:
        _ptrace(_SEIZE, pid)
    except PermissionError:
        status = read("/proc/{}/status".format(pid))
        if b"\nState:\tZ" in status:
            raise NoStackError(UNREADABLE) from None
        raise NoStackError(NOT_ALLOWED if b"\nTracerPid:\t0\n" in status else TRACED) from None
    _ptrace(_INTERRUPT, pid)
    registers = {GENERAL_REGISTERS: _registers_once_paused(pid)}
    with suppress(OSError):
        registers[_SIGNED_POINTER_MASKS] = _registers(pid, _SIGNED_POINTER_MASKS)
    stack_pointer = int(read("/proc/{}/syscall".format(pid)).split()[-2], 16)
    start = (stack_pointer - RED_ZONE) // PAGE * PAGE  # eu-stack misreads memory that does not begin with a page.
    return Moment(registers, start, memory(pid, start, MOST_STACK))


def _registers_once_paused(pid: str) -> bytes:
    deadline = time.monotonic() + PATIENCE
    while time.monotonic() < deadline:
        with suppress(ProcessLookupError):
            return _registers(pid, GENERAL_REGISTERS)
        time.sleep(0.0005)
    raise NoStackError(IN_KERNEL)


def _registers(pid: str, which: int) -> bytes:
    values = ctypes.create_string_buffer(1024)
    vector = (ctypes.c_size_t * 2)(ctypes.addressof(values), len(values))
    _ptrace(_GETREGSET, pid, which, ctypes.addressof(vector))
    return values.raw[: vector[1]]


def _ptrace(request: int, pid: str, address: int = 0, data: int = 0) -> None:
    arguments = map(ctypes.c_long, (request, int(pid), address, data))
    if ctypes.CDLL(None, use_errno=True).ptrace(*arguments) == -1:
        raise OSError(ctypes.get_errno() or errno.EIO, "ptrace")
