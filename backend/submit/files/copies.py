"""Which files on this machine svigil has sent or fetched, and what they held. A fetch may replace only those."""

import asyncio
import hashlib
import json
import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct

from svigil.backend import clock
from svigil.backend.config.files import write_atomically
from svigil.backend.config.load import local_state_dir
from svigil.backend.store.store import KEEP_FOR
from svigil.backend.submit.files.transfer import BLOCK

FORMAT = 1


class _Record(Struct, frozen=True):
    format: int
    digests: dict[str, str]


class Copies:
    """One record of digests, by `place_of` each file. Losing it is safe: a fetch then keeps both versions."""

    def __init__(self, *identity: str) -> None:
        name = hashlib.sha256(ascii(identity).encode()).hexdigest()[:24]
        self._path = local_state_dir() / "copies" / f"{name}.json"

    @classmethod
    def sent_with(cls, cluster_name: str, job_id: str) -> "Copies":
        """Each job has its own, so that fetching an older job never replaces code that was sent with a newer one."""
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
            write_atomically(self._path, json.dumps({"format": FORMAT, "digests": {**known, **digests}}).encode())
            for path in self._path.parent.iterdir():
                if path.stat().st_mtime < clock.now() - KEEP_FOR:
                    path.unlink()

    def _stored(self) -> dict[str, str] | None:
        """None for a record that is corrupt or from a later release, which is left as it is."""
        try:
            record = msgspec.convert(json.loads(self._path.read_bytes()), _Record)
        except FileNotFoundError:
            return {}
        except (OSError, ValueError, RecursionError, msgspec.ValidationError):
            return None
        return record.digests if record.format == FORMAT else None


def place_of(path: str | Path) -> str:
    """The one name of a file, whichever linked folder it is reached through."""
    folder, name = os.path.split(path)
    return os.path.join(os.path.realpath(folder), name)


async def digest_of(path: str | Path, after_block: Callable[[], None] = lambda: None) -> str:
    """Read block by block, so that Ctrl-C need not wait for the end of a large file."""
    digest = hashlib.sha256()
    with open(path, "rb") as file:  # noqa: ASYNC230
        while block := file.read(BLOCK):
            digest.update(block)
            after_block()
            await asyncio.sleep(0)
    return digest.hexdigest()
