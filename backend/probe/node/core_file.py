"""Writes a moment of a process as a small core file, which eu-stack and gdb read without touching the process."""

import os
import struct
from contextlib import suppress
from typing import Dict, List, NamedTuple, Optional, Set, Tuple

from svigil.backend.probe.node.pause import GENERAL_REGISTERS, UNREADABLE, Moment, memory
from svigil.backend.probe.node.processes import PAGE, read
from svigil.backend.probe.node.stacks import NoStackError
from svigil.backend.probe.runtime.wire import raw, unraw

VDSO = "[vdso]"  # the kernel's own library, which is in no file
_DELETED = " (deleted)"
_ELF_64 = b"\x7fELF\x02"
_FIXED_ADDRESS, _CORE = 2, 4  # kinds of ELF file
_LOAD, _NOTE = 1, 4  # kinds of segment
_PROCESS, _AUXV, _FILES = 3, 6, 0x46494C45  # kinds of note
_HEADER, _SEGMENT = struct.Struct("=16sHHIQQQIHHHHHH"), struct.Struct("=IIQQQQQQ")


class Binary(NamedTuple):
    name: str  # its path, as the process knows it
    path: str  # where to open it, even if it is in a container or is a program that has been built again
    start: int
    end: int
    head: bytes  # its first page, or all of it if it is in no file

    @property
    def shift(self) -> int:
        """How far it lies from the addresses that its file gives."""
        return 0 if _HEADER.unpack_from(self.head)[1] == _FIXED_ADDRESS else self.start


def binaries_in(pid: str, moment: Moment) -> List[Binary]:
    """Return the program, and then the libraries that the registers or the stack point into. Others only cost time."""
    program = unraw(os.readlink(raw("/proc/{}/exe".format(pid))))
    pages = {address // PAGE for address in addresses_in(moment.registers[GENERAL_REGISTERS] + moment.stack)}
    found = []
    for name, (start, end) in _code_ranges(pid).items():
        if name == program or any(start <= page * PAGE < end for page in pages):
            path = "/proc/{}/exe".format(pid) if name == program else "/proc/{}/root{}".format(pid, name)
            with suppress(OSError):
                head = memory(pid, start, end - start if name == VDSO else PAGE)
                if head.startswith(_ELF_64):
                    found.append(Binary(name.replace(_DELETED, ""), path, start, end, head))
    if not found:
        raise NoStackError(UNREADABLE)
    return sorted(found, key=lambda binary: binary.name != program.replace(_DELETED, ""))


def addresses_in(data: bytes) -> Set[int]:
    """Return each word, counted from the end, without the signature that Arm keeps in a pointer's top bits."""
    return {word & (1 << 48) - 1 for (word,) in struct.iter_unpack("=Q", data[len(data) % 8 :])}


def binary_at(address: int, binaries: List[Binary]) -> Optional[Binary]:
    return next((binary for binary in binaries if binary.start <= address < binary.end), None)


def core_of(pid: str, moment: Moment, binaries: List[Binary]) -> bytes:
    notes = _notes(pid, moment, [binary for binary in binaries if binary.name != VDSO])
    loads = sorted([(moment.start, moment.stack), *((binary.start, binary.head) for binary in binaries)])
    identity, _, machine, *_ = _HEADER.unpack_from(binaries[0].head)
    count = 1 + len(loads)
    table = _HEADER.pack(
        identity, _CORE, machine, 1, 0, _HEADER.size, 0, 0, _HEADER.size, _SEGMENT.size, count, 0, 0, 0
    )
    offset = _HEADER.size + count * _SEGMENT.size
    table += _SEGMENT.pack(_NOTE, 0, offset, 0, 0, len(notes), 0, 4)
    offset += len(notes)
    for address, data in loads:
        table += _SEGMENT.pack(_LOAD, os.R_OK, offset, address, 0, len(data), len(data), 1)
        offset += len(data)
    return b"".join([table, notes, *(data for _, data in loads)])


def _code_ranges(pid: str) -> Dict[str, Tuple[int, int]]:
    """Return, for each mapped file with code, where it begins and where its code ends."""
    starts, ranges = {}, {}
    for line in unraw(read("/proc/{}/maps".format(pid))).split("\n"):
        fields = line.split(None, 5)
        if len(fields) == 6:
            span, permissions, offset, _, _, name = fields
            start, end = (int(address, 16) for address in span.split("-"))
            if int(offset, 16) == 0 and name not in ranges:
                starts[name] = start
            if "x" in permissions and name in starts and (name.startswith("/") or name == VDSO):
                ranges[name] = (starts[name], end)
    return ranges


def _notes(pid: str, moment: Moment, files: List[Binary]) -> bytes:
    # This is the kernel's `elf_prstatus`, which has the same layout around the registers on every 64-bit machine.
    status = struct.pack("=32xi76x", int(pid)) + moment.registers[GENERAL_REGISTERS] + bytes(8)
    listing = struct.pack("=QQ", len(files), PAGE)
    listing += b"".join(struct.pack("=QQQ", binary.start, binary.end, 0) for binary in files)
    listing += b"".join(raw(binary.path) + b"\0" for binary in files)
    return b"".join(
        [
            _note(b"CORE", GENERAL_REGISTERS, status),
            *(_note(b"LINUX", kind, data) for kind, data in moment.registers.items() if kind != GENERAL_REGISTERS),
            _note(b"CORE", _PROCESS, struct.pack("=24xi108x", int(pid))),
            _note(b"CORE", _AUXV, read("/proc/{}/auxv".format(pid))),
            _note(b"CORE", _FILES, listing),
        ]
    )


def _note(owner: bytes, kind: int, data: bytes) -> bytes:
    return struct.pack("=III8s", len(owner) + 1, len(data), kind, owner) + data + bytes(-len(data) % 4)
