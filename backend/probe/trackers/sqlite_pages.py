"""The committed pages of an SQLite file, read without any lock, so that its writer is never held up.

SQLite's own reader would take a lock, or with `immutable` miss the write-ahead log and see half of a commit.
The layouts are those of https://www.sqlite.org/fileformat2.html.
"""

import os
import struct
import time
from contextlib import suppress
from typing import Callable, Dict, Iterable, Iterator, Tuple, TypeVar

from svigil.backend.probe.host.files import open_regular

T = TypeVar("T")
Pages = Callable[[int], bytes]

TRIES = 40
LARGEST_LOG = 256 << 20
MALFORMED = (ValueError, IndexError, KeyError, struct.error)
_JOURNAL_MAGIC = bytes.fromhex("d9d505f920a163d7")


class BusyError(OSError):
    """The pages changed during each try."""


def read_committed(path: str, read: Callable[[Pages, int], T]) -> T:
    """Return what `read` makes of one committed state. It is also given the number of its try, to ask for less.

    It is right if the pages that it was given are the same when they are read again. Raises ValueError for a file
    that is damaged, and BusyError.
    """
    for attempt in range(TRIES):
        given: Dict[int, bytes] = {}
        outcome = []
        with _View(path) as view, suppress(*MALFORMED):
            outcome.append(read(view.noting_in(given), attempt))
        with _View(path) as later:
            is_steady = later.only_adds_to(view, given) or all(later.page(n) == page for n, page in given.items())
        if is_steady and outcome:
            return outcome[0]
        if is_steady and attempt > 2:
            raise ValueError(path)
        time.sleep(0.001)
    raise BusyError(path)


class _View:
    """The file as of its last commit. It is opened anew each time, since NFS shows a change only then."""

    def __init__(self, path: str) -> None:
        self._file = open_regular(path)
        self._size = int.from_bytes(os.pread(self._file.fileno(), 2, 16), "big")
        self._size = 1 << 16 if self._size == 1 else self._size
        real = os.path.realpath(path)
        self._instead = dict(_before_the_open_transaction(_whole(real + "-journal"), self._size))
        self._log = _committed(_whole(real + "-wal"), self._size)
        starts = range(32, len(self._log), self._size + 24)
        places = {struct.unpack_from(">I", self._log, at)[0]: at + 24 for at in starts}
        self._instead.update((number, self._log[at : at + self._size]) for number, at in places.items())

    def __enter__(self) -> "_View":
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()

    def page(self, number: int) -> bytes:
        if number in self._instead:
            return bytes(self._instead[number])
        return os.pread(self._file.fileno(), self._size, (number - 1) * self._size) if number else b""

    def only_adds_to(self, earlier: "_View", numbers: Iterable[int]) -> bool:
        """Whether the write-ahead log has grown in a way that cannot have reached what was read of those pages."""
        is_same_log = bool(earlier._log) and self._log[: len(earlier._log)].tobytes() == earlier._log.tobytes()
        return is_same_log and all(number in earlier._instead or number not in self._instead for number in numbers)

    def noting_in(self, given: Dict[int, bytes]) -> Pages:
        def page(number: int) -> bytes:
            if number not in given:
                given[number] = self.page(number)
            return given[number]

        return page


def _whole(path: str) -> memoryview:
    with suppress(FileNotFoundError), open_regular(path) as file:
        return memoryview(os.pread(file.fileno(), min(os.fstat(file.fileno()).st_size, LARGEST_LOG), 0))
    return memoryview(b"")


def _before_the_open_transaction(journal: memoryview, size: int) -> Iterator[Tuple[int, memoryview]]:
    """A rollback journal has the old content of each page that its transaction may have overwritten."""
    at = 0
    while journal[at : at + 8] == _JOURNAL_MAGIC and at + 28 <= len(journal):
        count, nonce, _, sector = struct.unpack_from(">4I", journal, at + 8)
        at += max(sector, 32)
        for _ in range(count):
            page = journal[at + 4 : at + 4 + size]
            checksum = (nonce + sum(page[size - 200 : 0 : -200])) & 0xFFFFFFFF
            if journal[at + 4 + size : at + 8 + size] != checksum.to_bytes(4, "big"):
                return
            yield int.from_bytes(journal[at : at + 4], "big"), page
            at += size + 8
        at += -at % max(sector, 32)


def _committed(log: memoryview, size: int) -> memoryview:
    """Return a write-ahead log up to its last commit. Its frames hold pages that are newer than the file's."""
    ends = [0]
    salt = log[16:24].tobytes()
    for at in range(32, len(log) - size - 23, size + 24):
        is_commit, own_salt = struct.unpack_from(">I8s", log, at + 4)
        if own_salt != salt:  # a frame from before the log was begun afresh
            break
        if is_commit:
            ends.append(at + 24 + size)
    if ends[-1] and not _is_whole(log, ends[-1] - size - 24, size):  # only the last can be half written
        ends.pop()
    return log[: ends[-1]]


def _is_whole(log: memoryview, at: int, size: int) -> bool:
    """A frame's checksum goes on from that of the frame before it."""
    first, second = struct.unpack_from(">II", log, 24 if at == 32 else at - size - 8)
    content = log[at : at + 8].tobytes() + log[at + 24 : at + 24 + size].tobytes()
    for one, other in struct.iter_unpack(">II" if log[3] & 1 else "<II", content):
        first = (first + one + second) & 0xFFFFFFFF
        second = (second + other + first) & 0xFFFFFFFF
    return (first, second) == struct.unpack_from(">II", log, at + 16)
