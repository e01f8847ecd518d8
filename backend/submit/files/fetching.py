"""Brings a job's artefacts back. Each file is either as it was or complete, and none lands outside the target."""

import asyncio
import errno
import posixpath
import secrets
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from svigil.backend import clock
from svigil.backend.cluster import Cluster
from svigil.backend.errors import HostError, InputError, LinkError, SvigilError
from svigil.backend.probe.host import staging
from svigil.backend.submit.files.destination import Destination, Landed, stays_inside
from svigil.backend.submit.files.staging import MOST_FILES, on_storage_host
from svigil.backend.submit.files.transfer import Carrier, Copied, Item, Meter, carrier_for, copy_all


class Fetched(NamedTuple):
    files: dict[Item, Landed]
    missing: list[str]  # patterns that never matched
    skipped: list[str]  # links that lead elsewhere, and what is no file


def artefact_patterns(paths: Sequence[str]) -> tuple[str, ...]:
    for path in paths:
        if not stays_inside(path):
            raise InputError(f"Cannot get {path!r}: it is outside the job's folder", "Give a path relative to that.")
    return tuple(map(posixpath.normpath, paths))


async def fetch(
    cluster: Cluster, directory: str, patterns: Sequence[str], destination: Destination, meter: Meter
) -> Fetched:
    """Copy the job's files that match the patterns to this machine.

    While a file is missing or the link is down, it tries again for as long as NFS may be late.
    """
    deadline = clock.monotonic() + cluster.profile.staging.late_files
    fetched: dict[Item, Landed] = {}
    while True:
        before = {item.name for item in fetched}
        try:
            found = await cluster.link.remote(staging.find, within=300)(
                directory=directory, patterns=list(patterns), most=MOST_FILES
            )
            items = [Item(name, size, mode) for name, (size, mode) in found["files"].items()]
            if new := [item for item in items if item not in fetched]:
                source = await on_storage_host(cluster, directory)
                async with carrier_for(cluster) as carrier:
                    await copy_all(new, partial(_receive, carrier, source, destination, fetched), meter)
            if not found["missing"] or clock.monotonic() > deadline:
                return Fetched({item: fetched[item] for item in items}, found["missing"], found["skipped"])
        except SvigilError as error:
            passing = isinstance(error, LinkError) or (isinstance(error, HostError) and error.errno == errno.ENOENT)
            got_further = any(item.name not in before for item in fetched)
            if not passing or cluster.link.refused or (clock.monotonic() > deadline and not got_further):
                raise
        finally:
            destination.remember()
        await asyncio.sleep(2)


async def _receive(
    carrier: Carrier, source: str, destination: Destination, fetched: dict[Item, Landed], item: Item, copied: Copied
) -> None:
    path = destination.path_for(item.name)
    draft = path.with_name(f".svigil-{secrets.token_hex(4)}.part")
    try:
        await carrier.receive(f"{source}/{item.name}", str(draft), copied)
        if draft.stat().st_size != item.size:
            raise FileNotFoundError(errno.ENOENT, "its size keeps changing")
        draft.chmod(draft.stat().st_mode & (item.mode | 0o600) | item.mode & 0o111)
        fetched[item] = await destination.land(draft, path, lambda: copied(item.size))
    finally:
        draft.unlink(missing_ok=True)
