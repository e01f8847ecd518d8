"""A note on this machine of each submission under way. One that outlives its process is taken up by the next."""

import fcntl
import hashlib
import json
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO, NamedTuple

from svigil.backend.config.load import local_state_dir
from svigil.backend.errors import InputError
from svigil.backend.model.units import DAY

FORMAT = 1
KEEP_FOR = DAY


class Pending(NamedTuple):
    ticket: str
    directory: str


class PendingSubmissions:
    """Those of one command line. A live process holds a lock on its own, so two at once make two jobs, as asked."""

    def __init__(self, *what: object) -> None:
        self._folder = local_state_dir() / "submitting"
        self._prefix = hashlib.sha256(ascii(what).encode()).hexdigest()[:24]
        self._file: IO[str] | None = None

    def abandoned(self) -> Pending | None:
        """Takes it over. Raises InputError if its note cannot be read, since its job may exist."""
        for path in self._folder.glob("*.json"):
            with suppress(OSError):
                if time.time() - path.stat().st_mtime > KEEP_FOR:
                    path.unlink()
                elif path.name.startswith(self._prefix):
                    file = path.open("r+")
                    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    if path.stat().st_size:  # sbatch is run only after the note has been written
                        self._file = file
                        return _read(file)
        return None

    @contextmanager
    def noted(self, intent: Pending) -> Iterator[None]:
        """The note stays unless `settle` is called inside. A machine that cannot keep one still submits."""
        with suppress(OSError):
            if not self._file:
                self._folder.mkdir(parents=True, exist_ok=True, mode=0o700)
                self._file = (self._folder / f"{self._prefix}-{intent.ticket}.json").open("w")
                fcntl.flock(self._file, fcntl.LOCK_EX)
                self._file.write(json.dumps({"format": FORMAT, **intent._asdict()}))
                self._file.flush()
        try:
            yield
        finally:
            if self._file:
                with suppress(OSError):
                    self._file.close()

    def settle(self) -> None:
        if self._file:
            with suppress(OSError):
                os.unlink(self._file.name)


def _read(file: IO[str]) -> Pending:
    with suppress(ValueError, KeyError, TypeError):
        if (note := json.load(file))["format"] == FORMAT:
            return Pending(note["ticket"], note["directory"])
    raise InputError(
        f"An earlier try at this submission may have made a job, and its note {file.name} cannot be read",
        "Look at `svigil jobs`. If the job is not there, remove that file and submit again.",
    )
