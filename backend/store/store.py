"""Typed records in the user's state folder on the cluster: `svigil/cluster-NAME/KIND/KEY.json`."""

import json
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping
from contextlib import asynccontextmanager, suppress
from typing import Generic, ParamSpec, TypeVar
from urllib.parse import quote, unquote

import msgspec

from svigil.backend import clock
from svigil.backend.errors import HostError, HostTimeoutError, SvigilError
from svigil.backend.link import Link
from svigil.backend.local_store import KEEP_FOR
from svigil.backend.model.jobs import Job
from svigil.backend.model.units import DAY
from svigil.backend.probe.host import records
from svigil.backend.probe.secrets import masked
from svigil.backend.store.kinds import DISPOSABLE, RecordKind

log = logging.getLogger(__name__)
T = TypeVar("T")
P = ParamSpec("P")

FORMAT = 1
PATIENCE = 10  # seconds; a home that is slower than this counts as hung
REST = 60  # for which a hung home is then left alone, since each try costs a wait and may strand a process


class Unreadable(msgspec.Struct, frozen=True):
    """A record that exists, but is corrupt or from a later release. Its file is left as it is."""

    kind: RecordKind
    key: str
    path: str
    why: str

    def __str__(self) -> str:
        return f"{self.path} {self.why}"


class Store:
    """Every method raises HostError when the folder is full or hung, and LinkError when the host is away."""

    def __init__(self, link: Link, name: Callable[[], Awaitable[str]]) -> None:
        self.link = link
        self.unreadable: dict[tuple[RecordKind, str], Unreadable] = {}  # as of the latest read of each
        self._name = name
        self._hung: list[tuple[float, HostTimeoutError]] = []  # the latest timeout, shared with `beside`

    def beside(self, name: Callable[[], Awaitable[str]]) -> "Store":
        """Another folder in the same home."""
        other = Store(self.link, name)
        other._hung = self._hung
        return other

    async def root(self) -> str:
        return f"{(await self.link.host()).state_home}/svigil/{quote(await self._name(), safe='')}"

    async def folder(self, kind: RecordKind, *within: str) -> str:
        return "/".join([await self.root(), kind, *within])

    async def read(self, kind: RecordKind, shape: type[T], keys: Iterable[str] | None = None) -> dict[str, T]:
        """The records with those keys, or all. One that cannot be used is left out, and entered in `unreadable`."""
        wanted = None if keys is None else set(keys)
        if wanted == set():
            return {}
        folder = await self.folder(kind)
        names = None if wanted is None else [_file_name(key) for key in wanted]
        files = await self._call(records.read, folder=folder, names=names)
        for known in list(self.unreadable.values()):
            if known.kind == kind and (wanted is None or known.key in wanted):
                del self.unreadable[kind, known.key]
        found = {}
        for name, data in files.items():
            key = unquote(name.removesuffix(".json"))
            try:
                found[key] = _decode(data, shape)
            except ValueError as why:
                log.warning("the record %s/%s %s", kind, name, why)
                if kind not in DISPOSABLE and name.endswith(".json"):
                    self.unreadable[kind, key] = Unreadable(kind, key, f"{folder}/{name}", str(why))
        return found

    async def write(self, kind: RecordKind, values: Mapping[str, object | None]) -> None:
        """None removes a record. One that was found unreadable is not touched."""
        files = {_file_name(k): _encode(record) for k, record in values.items() if (kind, k) not in self.unreadable}
        if files:
            await self._call(records.write, folder=await self.folder(kind), files=files)

    @asynccontextmanager
    async def lease(self, name: str, seconds: float, *, keep: bool = False) -> AsyncIterator[bool]:
        """Whether this instance is the one, of all the user's, that may go ahead.

        A holder that dies is replaced after `seconds`. With `keep`, nobody else gets the lease before then.
        """
        folder = await self.folder("leases", quote(name, safe=""))
        held = await self._call(records.lease, folder=folder, seconds=seconds)
        try:
            yield bool(held)
        finally:
            if held and not keep:
                with suppress(SvigilError):
                    await self._call(records.release, path=held)

    async def prune(self) -> None:
        with suppress(HostError):
            async with self.lease("prune", DAY, keep=True) as ours:
                if ours:
                    await self.link.remote(records.prune, within=120)(folder=await self.root(), age=KEEP_FOR)

    async def _call(self, function: Callable[P, T], /, *ordered: P.args, **named: P.kwargs) -> T:
        for since, problem in self._hung:
            if clock.monotonic() < since + REST:
                raise HostTimeoutError(problem.message, problem.hint)
        try:
            return await self.link.remote(function, within=PATIENCE)(*ordered, **named)
        except HostTimeoutError as problem:
            self._hung[:] = [(clock.monotonic(), problem)]
            raise


class JobRecord(msgspec.Struct, Generic[T], frozen=True):
    submitted: float
    value: T


class JobShelf(Generic[T]):
    """One record of a kind for each job. Ids are reused, so a record also holds its job's submit time."""

    def __init__(self, kind: RecordKind, shape: type[T]) -> None:
        self._kind = kind
        self._shape: type[JobRecord[T]] = JobRecord[shape]  # type: ignore[valid-type]

    async def read(self, store: Store, jobs: Iterable[Job]) -> dict[str, T]:
        """By job id."""
        by_id = {job.id: job for job in jobs}
        stored = await store.read(self._kind, self._shape, by_id)
        return {job_id: each.value for job_id, each in stored.items() if by_id[job_id].was_submitted_at(each.submitted)}

    async def write(self, store: Store, values: Iterable[tuple[Job, T]]) -> None:
        await store.write(self._kind, {job.id: JobRecord(job.submitted, value) for job, value in values})

    async def write_new(self, store: Store, job_id: str, value: T) -> None:
        """For a job that has just been submitted and is in no snapshot yet."""
        await store.write(self._kind, {job_id: JobRecord(store.link.now() + 60, value)})  # slack for clock skew


def _file_name(key: str) -> str:
    name = quote(key, safe="+")
    return f"%2E{name[1:]}.json" if name.startswith(".") else f"{name}.json"  # a leading dot marks a draft


def _decode(data: bytes, shape: type[T]) -> T:
    """Raises ValueError, with what is wrong with the record."""
    try:
        envelope = json.loads(data)
        if envelope["format"] == FORMAT:
            return msgspec.convert(envelope["data"], shape, str_keys=True)
        is_later = envelope["format"] > FORMAT
    except (ValueError, KeyError, TypeError, RecursionError, msgspec.ValidationError):
        is_later = False
    raise ValueError("was written by a later svigil" if is_later else "is corrupt")


def _encode(record: object | None) -> bytes | None:
    if record is None:
        return None
    # Bytes become base64 only after the masking, which could take that for a token.
    data = masked(msgspec.to_builtins(record, str_keys=True, builtin_types=(bytes,)))
    # The standard encoder, because a path that is not UTF-8 holds surrogates, which msgspec's refuses.
    return json.dumps({"format": FORMAT, "data": msgspec.to_builtins(data)}).encode()
