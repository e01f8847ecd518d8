"""What a watcher has reported. It is kept on this machine, since it is needed when the cluster is away."""

import hashlib
import os
import stat
import tempfile
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct, field

from svigil.backend import clock
from svigil.backend.local_store import FORMAT, local_state_dir, prune_beside, read_record, write_record


class Memory(Struct, kw_only=True):
    format: int = FORMAT
    saved_at: float = 0
    marks: dict[str, int] = field(default_factory=dict)
    indices: dict[str, str] = field(default_factory=dict)  # of each array, when it was first seen
    checked_in_at: float | None = None  # or else when the watch began; on the cluster's clock
    positions: dict[str, tuple[float | None, int | None]] = field(default_factory=dict)  # in the log and in W&B, then
    unreachable_at: float | None = None  # when the present outage was last reported


class MemoryFile:
    """A full home is a common reason for jobs to fail, so there is a second place in the temporary folder."""

    def __init__(self, *identity: str) -> None:
        self.problem = ""
        name = hashlib.sha256(ascii((str(local_state_dir()), *identity)).encode()).hexdigest()[:20]
        self._path = local_state_dir() / "watch" / f"{name}.json"
        self._spare = Path(tempfile.gettempdir(), f"svigil-{os.getuid()}", f"watch-{name}.json")

    def load(self) -> Memory:
        found = [Memory()]
        paths = [self._path, self._spare] if self._spare_is_ours() else [self._path]
        for path in paths:
            try:
                found.append(msgspec.convert(read_record(path), Memory))
            except (FileNotFoundError, NotADirectoryError):
                pass
            except (OSError, ValueError) as error:
                self.problem = f"Cannot use {path} ({error}), so earlier events may be reported again."
        return max(found, key=lambda memory: memory.saved_at)

    def save(self, memory: Memory) -> None:
        memory.saved_at = max(clock.now(), memory.saved_at + 1e-3)
        fields = msgspec.to_builtins(memory)
        try:
            write_record(self._path, fields)
        except OSError as error:
            with suppress(OSError):
                self._spare.parent.mkdir(0o700, exist_ok=True)
                if self._spare_is_ours():
                    return write_record(self._spare, fields)
            self.problem = f"Cannot write {self._path} ({error.strerror}), so these events will be reported again."

    def prune(self) -> None:
        prune_beside(self._path)

    def _spare_is_ours(self) -> bool:
        try:
            status = self._spare.parent.lstat()
        except OSError:
            return False
        return status.st_uid == os.getuid() and status.st_mode == stat.S_IFDIR | 0o700
