"""Finds fixed words in a part of a file, fast."""

import os
import subprocess
import threading
from collections import Counter
from contextlib import suppress
from functools import lru_cache
from typing import IO, FrozenSet, Iterator, List, Optional, Tuple

BLOCK = 1 << 18  # up to this size, starting grep costs more than it saves
END = 1 << 14  # the last bytes of a part, which are searched even for a word that has flooded it
OVERLAP = 64  # longer than any word
FLOOD = 200  # finds of one word in one part, after which it is no longer sought there
# grep races over bytes that begin no word, so each word is sought from the rarest letter that leaves enough of it.
_RARE_FIRST = (b"ABCDEFGHIJKLMNOPQRSTUVWXYZ()'", b"fxqwybvk", b"hu", b"rni")


def find(fd: int, start: int, end: int, words: Tuple[str, ...]) -> List[int]:
    """Offsets inside the words' occurrences, and perhaps a few more."""
    found: List[int] = []
    if end - start > BLOCK:
        with suppress(OSError):  # no grep, or no more processes allowed
            found = _with_grep(fd, start, end - END + OVERLAP, frozenset(_shortest(frozenset(map(_stem, words)))))
            start = end - END
    found += _without_grep(fd, start, end, _encoded(words))
    return sorted(found)


def _stem(word: str) -> bytes:
    data = word.encode()
    least = min(6, len(data.lstrip(b" =:-")))
    starts = (index for letters in _RARE_FIRST for index in range(len(data) - least + 1) if data[index] in letters)
    return data[next(starts, 0) :]


@lru_cache(8)
def _encoded(words: Tuple[str, ...]) -> List[bytes]:
    return _shortest(frozenset(word.encode() for word in words))


@lru_cache(8)
def _shortest(words: FrozenSet[bytes]) -> List[bytes]:
    return [word for word in words if not any(other != word and other in word for other in words)]


def _without_grep(fd: int, start: int, end: int, words: List[bytes]) -> Iterator[int]:
    for first in range(start, end, BLOCK):
        block = os.pread(fd, min(BLOCK + OVERLAP, end - first), first)
        for word in [word for word in words if word in block]:
            yield from (first + index for index in _occurrences(block, word))


def _occurrences(block: bytes, word: bytes) -> Iterator[int]:
    """The first few and the last few."""
    index = -1
    for _ in range(FLOOD):
        index = block.find(word, index + 1)
        if index < 0:
            return
        yield index
    last = len(block)
    for _ in range(FLOOD):
        last = block.rfind(word, index + 1, last)
        if last < 0:
            return
        yield last


def _with_grep(fd: int, start: int, end: int, words: FrozenSet[bytes]) -> List[int]:
    """A word that floods the part is dropped, so that it neither takes long nor hides the others."""
    found: List[int] = []
    while words:
        flooding = _grep(fd, start, end, words, found)
        if flooding is None:
            break
        start = found[-1]
        words = words - {flooding}
    return found


def _grep(fd: int, start: int, end: int, words: FrozenSet[bytes], found: List[int]) -> Optional[bytes]:
    # Fed through a pipe, because grep cannot be told where to stop, and holds a whole line in memory.
    argv = [b"grep", b"-a", b"-b", b"-o", b"-F", b"-e", b"\n".join(words)]
    env = {"PATH": os.environ.get("PATH", os.defpath), "LC_ALL": "C"}
    counts: Counter[bytes] = Counter()
    pipe = subprocess.PIPE
    quiet = subprocess.DEVNULL
    with subprocess.Popen(argv, stdin=pipe, stdout=pipe, stderr=quiet, env=env) as grep:
        assert grep.stdout
        feeder = threading.Thread(target=_feed, args=(fd, start, end, grep.stdin), daemon=True)
        feeder.start()
        try:
            for row in grep.stdout:
                offset, _, word = row[:-1].partition(b":")
                found.append(start + int(offset))
                counts[word] += 1
                if counts[word] >= FLOOD // 2:
                    return word
            if grep.wait() not in (0, 1):
                raise OSError("grep failed")
        finally:
            grep.kill()
            feeder.join()
    return None


def _feed(fd: int, start: int, end: int, pipe: IO[bytes]) -> None:
    with suppress(OSError), pipe:
        with suppress(OSError, ImportError):
            import fcntl

            fcntl.fcntl(pipe, 1031, 1 << 20)  # F_SETPIPE_SZ on Linux: fewer turns between the two processes
        with suppress(OSError):  # only Linux sends a file to a pipe, and not from every filesystem
            sent = 1
            while start < end and sent:
                sent = os.sendfile(pipe.fileno(), fd, start, end - start)
                start += sent
        for first in range(start, end, BLOCK):
            pipe.write(os.pread(fd, min(BLOCK, end - first), first))
