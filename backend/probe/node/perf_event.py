"""The kernel's perf_event_open, as far as an ordinary user may go: one's own threads, in user mode."""

import errno
import os
import struct
from contextlib import suppress
from typing import NamedTuple

from svigil.backend.probe.node.cpu_events import Event
from svigil.backend.probe.node.processes import read

_SYSTEM_CALL = {"x86_64": 298, "aarch64": 241, "ppc64le": 319}.get(os.uname().machine)
_ATTRIBUTES = struct.Struct("=IIQ16xQQ16x")  # the first perf_event_attr: type, size, config, read_format and flags
_WITH_TIMES = 0b11
_EXCLUDE_KERNEL_AND_HYPERVISOR = 0b11 << 5
_CLOSE_ON_EXEC = 8


class Count(NamedTuple):
    value: int = 0
    enabled: int = 0  # nanoseconds that the thread has run
    running: int = 0  # and those in which the event had one of the CPU's few counters


class Perf:
    def __init__(self) -> None:
        import ctypes  # which not every Python is built with

        self._ctypes = ctypes
        self._call = ctypes.CDLL(None, use_errno=True).syscall
        self._call.argtypes = [ctypes.c_long, ctypes.c_char_p, *[ctypes.c_long] * 4]

    def open(self, event: Event, thread: int) -> int:
        """A descriptor that counts from now on. It is not inherited, so the job's forks cost no more than before."""
        if not _SYSTEM_CALL:
            raise OSError(errno.ENOSYS, "unknown architecture")
        attributes = _ATTRIBUTES.pack(
            event.kind, _ATTRIBUTES.size, event.code, _WITH_TIMES, _EXCLUDE_KERNEL_AND_HYPERVISOR
        )
        descriptor: int = self._call(_SYSTEM_CALL, attributes, thread, -1, -1, _CLOSE_ON_EXEC)
        if descriptor < 0:
            code = self._ctypes.get_errno()
            raise OSError(code, os.strerror(code))
        return descriptor

    def count(self, descriptor: int) -> Count:
        return Count(*struct.unpack("=3Q", os.read(descriptor, 24)))


def refusal(error: OSError, root: str = "") -> str:
    """Why an event could not be opened on one's own thread."""
    if error.errno in (errno.EACCES, errno.EPERM):
        with suppress(OSError, ValueError):
            level = int(read(root + "/proc/sys/kernel/perf_event_paranoid"))
            if level > 2:
                return "CPU counters are forbidden: kernel.perf_event_paranoid is {}".format(level)
        return "CPU counters are forbidden by the node's security policy"
    if error.errno == errno.ENOSYS:
        return "no CPU counters in this kernel"
    if error.errno in (errno.ENOENT, errno.EOPNOTSUPP, errno.ENODEV, errno.EINVAL):
        return "no such CPU counter in this hardware or virtual machine"
    return "CPU counters failed: {}".format(error.strerror)
