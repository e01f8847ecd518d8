"""A note on this machine of each submission whose command has not ended. The next run finds one that was cut short."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

import msgspec
from msgspec import Struct

from svigil.backend.errors import InputError
from svigil.backend.local_store import FORMAT, decode, encode, is_expired, local_state_dir
from svigil.backend.submit.inputs import Inputs, fingerprint, salted


class Note(Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    ticket: str
    directory: str  # where sbatch is run
    command: str = ""  # the digest of its command line
    inputs: Inputs | None = None  # salted with the ticket

    def is_of(self, inputs: Inputs) -> bool:
        return self.inputs == salted(inputs, self.ticket)


class PendingSubmissions:
    """Those of one command. A live process holds a lock on its own, so two at once make two jobs, as asked."""

    def __init__(self, *what: object, command: object = None) -> None:
        """A note is this command's if it was filed under the same `what`, or has the same `command` in it.

        `what` includes the script's text, and `command` does not, so that an edit does not hide the earlier job.
        """
        self._folder = local_state_dir() / "submitting"
        self._prefix = fingerprint(what)
        self._command = fingerprint(command)
        self._held: IO[str] | None = None

    def abandoned(self, inputs: Inputs) -> list[Note]:
        """The one with these inputs, which this process then holds, or else all the others.

        Raises InputError if a note cannot be read, since its job may exist.
        """
        others = []
        with suppress(OSError), self._turn():
            for path in sorted(self._folder.glob("*.json")):
                with suppress(OSError):
                    if is_expired(path):
                        path.unlink()
                    elif note := self._read(path):
                        file = _locked(path, "r+")
                        if note.is_of(inputs):
                            self._held = file
                            return [note]
                        file.close()
                        others.append(note)
        return others

    def begin(self, ticket: str, directory: str, inputs: Inputs) -> None:
        """Call it before sbatch. A machine that cannot keep a note still submits."""
        self.release()
        note = Note(ticket=ticket, directory=directory, command=self._command, inputs=salted(inputs, ticket))
        with suppress(OSError), self._turn():
            self._held = _locked(self._folder / f"{self._prefix}-{ticket}.json", "w")
            self._held.write(encode(msgspec.to_builtins(note)))
            self._held.flush()

    def forget(self, ticket: str) -> None:
        with suppress(OSError), self._turn():
            for path in self._folder.glob(f"*-{ticket}.json"):
                path.unlink()

    def release(self) -> None:
        """From now on, a note that was not forgotten counts as abandoned."""
        if self._held:
            with suppress(OSError):
                self._held.close()
            self._held = None

    @contextmanager
    def _turn(self) -> Iterator[None]:
        """Testing a note's lock takes it for a moment, which must not make it look live to another process."""
        self._folder.mkdir(parents=True, exist_ok=True, mode=0o700)
        with (self._folder / "turn").open("w") as turn:
            fcntl.flock(turn, fcntl.LOCK_EX)
            yield

    def _read(self, path: Path) -> Note | None:
        """None for another command's, and for an empty one: sbatch is run only after the note has been written."""
        is_filed_here = path.name.startswith(self._prefix)
        data = path.read_bytes()
        with suppress(ValueError, msgspec.ValidationError):
            note = msgspec.convert(decode(data), Note)
            return note if is_filed_here or note.command == self._command else None
        if data and is_filed_here:
            raise InputError(
                f"An earlier try at this submission may have made a job, and its note {path} cannot be read",
                "Look at `svigil jobs`. If the job is not there, remove that file and submit again.",
            )
        return None


def _locked(path: Path, mode: str) -> IO[str]:
    """Raises OSError if a live process holds it."""
    file = path.open(mode)
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        file.close()
        raise
    return file
