"""Gives a submission a folder of its own on the cluster, with its inputs in it."""

import asyncio
import os
import posixpath
import stat
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from fnmatch import fnmatch

from svigil.backend import clock
from svigil.backend.cluster import Cluster
from svigil.backend.errors import HostError, InputError, LinkError, SvigilError
from svigil.backend.model.text import listed
from svigil.backend.probe.host import staging
from svigil.backend.submit.files.transfer import Item, Meter, carrier_for, copy_all

MOST_FILES = 100_000
FOLDER = "svigil-jobs"


def collect(paths: Sequence[str], exclude: Sequence[str]) -> list[Item]:
    """List the files and folders to send. A folder has the size -1.

    A path under the current folder keeps its place in the job's folder, and any other lands at the top.
    """
    items: dict[str, Item] = {}
    try:
        for path in paths:
            relative = os.path.relpath(path)
            name = os.path.basename(os.path.abspath(path)) if relative.split("/")[0] == ".." else relative
            for item in _walk(os.path.abspath(path), name, exclude, ()):
                if (other := items.setdefault(item.name, item)).local != item.local:
                    raise InputError(f"{other.local} and {item.local} would both be {item.name}", "Rename one.")
                if len(items) > MOST_FILES:
                    raise InputError(f"--put names more than {MOST_FILES:,} files", "Put an archive of them.")
    except OSError as error:
        raise InputError(f"Cannot put {error.filename}: {error.strerror}", "Check the path after --put.") from None
    return list(items.values())


async def staging_root(cluster: Cluster) -> str:
    profile = cluster.profile
    usual = [posixpath.join(space, FOLDER) for space in (profile.scratch, "~") if space]
    try:
        root = await cluster.link.remote(staging.root)(choices=[d] if (d := profile.staging.directory) else usual)
    except HostError as error:
        raise HostError(f"Cannot stage in {error.message}", "Set `directory` in the profile's staging table.") from None
    return root


async def on_storage_host(cluster: Cluster, path: str) -> str:
    """Translate a path on the login host into the same place on the host that transfers go through."""
    settings = cluster.profile.staging
    if not (settings.storage_directory and cluster.link.transport.remote):
        return path
    root = await staging_root(cluster)
    return settings.storage_directory + path.removeprefix(root) if path.startswith(f"{root}/") else path


async def stage(cluster: Cluster, directory: str, items: Sequence[Item], folders: Iterable[str], meter: Meter) -> None:
    """Copy the items into the job's new folder, and wait until the login host sees every file whole.

    After a failure the folder is removed, if the link allows.
    """
    files = [item for item in items if item.size >= 0]
    target = await on_storage_host(cluster, directory)
    needed = [*folders, *(item.name if item.size < 0 else posixpath.dirname(item.name) for item in items)]
    parts = (posixpath.normpath(folder).split("/") for folder in needed)
    nested = {
        "/".join(names[: depth + 1]) for names in parts for depth in range(len(names)) if names[0] not in (".", "..")
    }
    try:
        async with carrier_for(cluster) as carrier:
            await carrier.make_folder(target, 0o700)
            for folder in sorted(nested):
                await carrier.make_folder(f"{target}/{folder}")
            await copy_all(files, lambda i, copied: carrier.send(i.local, f"{target}/{i.name}", i.mode, copied), meter)
        await _until_seen(cluster, directory, {item.name: item.size for item in files})
    except LinkError as error:
        await discard(cluster, directory)
        raise LinkError(error.message, error.hint or "Nothing was submitted; run the same command again.") from None
    except BaseException:
        await discard(cluster, directory)
        raise


async def discard(cluster: Cluster, directory: str) -> None:
    """Remove a folder that `stage` has just made. Never call it once a job uses the folder."""
    with suppress(SvigilError):
        await cluster.link.remote(staging.discard, within=30)(directory=directory)


async def _until_seen(cluster: Cluster, directory: str, sizes: dict[str, int]) -> None:
    deadline = clock.monotonic() + cluster.profile.staging.late_files
    while unseen := await cluster.link.remote(staging.unseen, within=120)(directory=directory, sizes=sizes):
        if clock.monotonic() > deadline:
            storage = "If the storage host mounts that folder elsewhere, set `storage_directory`."
            hint = storage if cluster.profile.staging.storage_host else "Did a file change while it was copied?"
            raise HostError(f"The login host does not see {listed(unseen)} as sent, in {directory}", hint)
        sizes = {name: sizes[name] for name in unseen}
        await asyncio.sleep(1)


def _walk(path: str, name: str, exclude: Sequence[str], above: tuple[tuple[int, int], ...]) -> Iterator[Item]:
    """Yield the path and everything under it. Links are followed, since their targets are not on the cluster."""
    if above and not os.path.exists(path):
        return  # a link to nothing
    status = os.stat(path)
    if stat.S_ISREG(status.st_mode):
        yield Item(name, status.st_size, stat.S_IMODE(status.st_mode) & 0o777, path)
    elif stat.S_ISDIR(status.st_mode) and (identity := (status.st_dev, status.st_ino)) not in above:
        yield Item(name, -1, 0, path)
        for entry in sorted(os.listdir(path)):
            if not any(fnmatch(entry, pattern) for pattern in exclude):
                inner = posixpath.normpath(f"{name}/{entry}")
                yield from _walk(os.path.join(path, entry), inner, exclude, (*above, identity))
    elif not above:
        raise InputError(f"Cannot put {path}: it is neither a file nor a folder")
