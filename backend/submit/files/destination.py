"""Where each fetched file lands. The user's own files stay as they are, and the job's version goes beside them."""

import os
import stat
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import NamedTuple

from svigil.backend.errors import InputError
from svigil.backend.submit.files.copies import Copies, digest_of, place_of


class Landed(NamedTuple):
    path: str  # relative to the target
    replaced: bool = False  # an earlier version, as svigil had sent or fetched it, was there


class Destination:
    """The folder on this machine that one job's files are fetched to. Call `remember` when done."""

    def __init__(self, target: Path, cluster_name: str, job_id: str) -> None:
        self._target = target
        self._suffix = f".job-{job_id}"
        self._fetched = Copies.fetched_to(target)
        self._earlier = Copies.sent_with(cluster_name, job_id).read(), self._fetched.read()
        self._written: dict[str, str] = {}

    def path_for(self, name: str) -> Path:
        """Make the folders for a fetched file, and return its path.

        If one of the user's files has a folder's name, the folder is made beside it under another name.
        """
        if not stays_inside(name):
            raise InputError(f"{name} would land outside {self._target}")
        *folders, file = name.split("/")
        folder = self._target
        folder.mkdir(parents=True, exist_ok=True)
        for part in folders:
            folder = next(path for path in self._choices(folder / part) if path.is_dir() or not os.path.lexists(path))
            if not folder.resolve().is_relative_to(self._target.resolve()):
                raise InputError(
                    f"{self._target / name} would land outside {self._target}",
                    "A folder on the way is a link; choose another --to.",
                )
            folder.mkdir(exist_ok=True)
        return folder / file

    async def land(self, draft: Path, wanted: Path, still_working: Callable[[], None]) -> Landed:
        """Move a complete download to the first place that is free, or that holds only what svigil put there.

        `still_working` is called while large files are compared, so that this does not pass for a stalled transfer.
        """
        digest = await digest_of(draft, still_working)
        for path in self._choices(wanted):
            name = str(path.relative_to(self._target))
            present = await _settled_digest(path, still_working)
            if present == digest:
                return Landed(name)
            if self._is_free(path, present):
                os.replace(draft, path)
                self._written[place_of(path)] = digest
                return Landed(name, replaced=bool(present))
        raise AssertionError("the choices have no end")

    def remember(self) -> None:
        self._fetched.add(self._written)

    def _is_free(self, path: Path, digest: str | None) -> bool:
        """Return whether the path is unused, or holds a file that is just as svigil sent or fetched it."""
        if not digest or path.is_symlink():
            return not os.path.lexists(path)
        place = place_of(path)
        return any(known.get(place) == digest for known in (self._written, *self._earlier))

    def _choices(self, path: Path) -> Iterator[Path]:
        """Yield the names to try for a file: `model.pt`, `model.job-12.pt`, `model.job-12-2.pt` and so on."""
        yield path
        for number in count(1):
            yield path.with_name(f"{path.stem}{self._suffix}{f'-{number}' if number > 1 else ''}{path.suffix}")


def stays_inside(path: str) -> bool:
    return bool(path) and not path.startswith(("/", "~")) and ".." not in path.split("/")


async def _settled_digest(path: Path, after_block: Callable[[], None]) -> str | None:
    """Return the digest of a plain file, or None if it is not one, cannot be read, or changed meanwhile."""
    with suppress(OSError):
        before = os.stat(path)
        if stat.S_ISREG(before.st_mode):
            digest = await digest_of(path, after_block)
            after = os.stat(path)
            return digest if (before.st_ino, before.st_ctime_ns) == (after.st_ino, after.st_ctime_ns) else None
    return None
