"""Remembers the versions of a table or a program, to tell which of them a task began with."""

import hashlib
import math
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress

import msgspec
from msgspec import Struct, structs

from svigil.backend.cluster import Cluster
from svigil.backend.errors import HostError
from svigil.backend.probe.host import files
from svigil.backend.probe.secrets import mask
from svigil.backend.store.kinds import RecordKind

LARGEST = 2 << 20  # bytes
LARGEST_KEPT = 256 << 10
MOST_VERSIONS = 8
AT_ONCE = 200


class Version(Struct, frozen=True):
    changed_at: float = 0  # when the file took this content, or was moved into place
    written_at: float = 0  # the date that `ls` shows, which a copy may have brought along
    seen_at: float = 0  # when the file was last known to have this content
    checksum: int = 0
    text: str | None = None
    problem: str = ""  # why there is no text, as what follows the file's name in a sentence

    def was_there_at(self, start: float) -> bool:
        """Slurm gives a start in whole seconds."""
        return self.changed_at < start + 1


class FileVersions:
    def __init__(self, cluster: Cluster, kind: RecordKind, *, with_text: bool) -> None:
        self._cluster = cluster
        self._kind = kind
        self._with_text = with_text
        self._versions: dict[str, list[Version]] = {}

    def of(self, path: str) -> Sequence[Version]:
        """Return the versions that have been seen, oldest first. The last is the file as it was at the last look."""
        return self._versions.get(path, ())

    def seen_at(self, path: str) -> float:
        return self._versions[path][-1].seen_at if path in self._versions else -math.inf

    def forget_all_but(self, paths: Iterable[str]) -> None:
        self._versions = {path: self._versions[path] for path in paths if path in self._versions}

    async def look(self, paths: Sequence[str]) -> None:
        """Add what the files are now to what this and other instances have seen of them."""
        for first in range(0, len(paths), AT_ONCE):
            await self._look(paths[first : first + AT_ONCE])

    async def _look(self, paths: Sequence[str]) -> None:
        stored: Mapping[str, list[Version]] = {}
        with suppress(HostError):
            unknown = [_key(path) for path in paths if path not in self._versions]
            stored = await self._cluster.store.read(self._kind, list[Version], unknown)
        earlier = {path: self._versions.get(path) or stored.get(_key(path), []) for path in paths}
        known = {path: own[-1].checksum if own and own[-1].text is not None else None for path, own in earlier.items()}
        now = self._cluster.link.now()
        try:
            found = await self._cluster.link.remote(files.versions)(known, LARGEST, self._with_text)
        except HostError as error:
            found = {path: {"problem": f"cannot be read: {error.message}"} for path in paths}
        news = {}
        for path in paths:
            current = structs.replace(msgspec.convert(found[path], Version), seen_at=now)
            self._versions[path] = _with(earlier[path], current)
            if not current.problem:
                news[_key(path)] = [*map(_fit_to_keep, self._versions[path])]
        with suppress(HostError):
            await self._cluster.store.write(self._kind, news)


def _with(earlier: Sequence[Version], current: Version) -> list[Version]:
    """A file with the same content and a later date is another version, since it may have been another meanwhile."""
    versions = [each for each in earlier if not each.problem]
    if versions and not current.problem and versions[-1].checksum == current.checksum:
        current = structs.replace(current, text=versions[-1].text if current.text is None else current.text)
        if versions[-1].changed_at == current.changed_at:
            versions.pop()
    return [*versions, current][-MOST_VERSIONS:]


def _fit_to_keep(version: Version) -> Version:
    """A table that the store would mask would come back with other values."""
    text = version.text or ""
    return version if len(text) <= LARGEST_KEPT and mask(text) == text else structs.replace(version, text=None)


def _key(path: str) -> str:
    return hashlib.sha256(path.encode("utf-8", "surrogateescape")).hexdigest()[:24]
