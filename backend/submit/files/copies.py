"""Remembers the files on this machine that svigil has sent or fetched, since a fetch may replace only those."""

import asyncio
import hashlib
import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

import msgspec

from svigil.backend.local_store import local_state_dir, prune_beside, read_record, write_record
from svigil.backend.submit.files.transfer import BLOCK


class Copies:
    """A record of each file's digest, keyed by `place_of`. If it is lost, a fetch simply keeps both versions."""

    def __init__(self, *identity: str) -> None:
        name = hashlib.sha256(ascii(identity).encode()).hexdigest()[:24]
        self._path = local_state_dir() / "copies" / f"{name}.json"

    @classmethod
    def sent_with(cls, cluster_name: str, job_id: str) -> "Copies":
        """Return the record of the files that were sent with one job.

        Each job has its own, so that fetching an older job never replaces code that was sent with a newer one.
        """
        return cls("sent", cluster_name, job_id)

    @classmethod
    def fetched_to(cls, target: Path) -> "Copies":
        return cls("fetched", os.path.realpath(target))

    def read(self) -> dict[str, str]:
        return self._stored() or {}

    def add(self, digests: Mapping[str, str]) -> None:
        if not digests or (known := self._stored()) is None:
            return
        with suppress(OSError):
            write_record(self._path, {"digests": {**known, **digests}})
            prune_beside(self._path)

    def _stored(self) -> dict[str, str] | None:
        """Return the stored digests, or None if the record is corrupt or from a later release and must be kept."""
        try:
            return msgspec.convert(read_record(self._path).get("digests"), dict[str, str])
        except FileNotFoundError:
            return {}
        except (OSError, ValueError, msgspec.ValidationError):
            return None


def place_of(path: str | Path) -> str:
    """Return a path for the file that is the same whichever linked folder it is reached through."""
    folder, name = os.path.split(path)
    return os.path.join(os.path.realpath(folder), name)


async def digest_of(path: str | Path, after_block: Callable[[], None] = lambda: None) -> str:
    """Return the file's SHA-256. It is read in blocks, so that Ctrl-C need not wait for the end of a large file."""
    digest = hashlib.sha256()
    with open(path, "rb") as file:  # noqa: ASYNC230
        while block := file.read(BLOCK):
            digest.update(block)
            after_block()
            await asyncio.sleep(0)
    return digest.hexdigest()
