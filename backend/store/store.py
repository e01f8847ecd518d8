"""Typed records in the user's state folder on the cluster: `svigil/cluster-NAME/KIND/KEY.json`."""

import json
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping
from contextlib import asynccontextmanager, suppress
from typing import Any, Generic, ParamSpec, TypeVar
from urllib.parse import quote, unquote

import msgspec

from svigil.backend.errors import HostError, HostTimeoutError, SvigilError
from svigil.backend.link import Link
from svigil.backend.model.jobs import Job
from svigil.backend.model.units import DAY
from svigil.backend.probe.host import records
from svigil.backend.store.kinds import Kind

log = logging.getLogger(__name__)
T = TypeVar("T")
P = ParamSpec("P")

FORMAT = 1
KEEP_FOR = 60 * DAY
PATIENCE = 10  # seconds; a home that is slower than this counts as hung
REST = 60  # for which a hung home is then left alone, since each try costs a wait and may strand a process


class Store:
    """Every method raises HostError when the folder is full or hung, and LinkError when the host is away."""

    def __init__(self, link: Link, name: Callable[[], Awaitable[str]]) -> None:
        self.link = link
        self._name = name
        self._hung: list[tuple[float, HostTimeoutError]] = []  # the latest timeout, shared with `beside`

    def beside(self, name: Callable[[], Awaitable[str]]) -> "Store":
        """Another folder in the same home."""
        other = Store(self.link, name)
        other._hung = self._hung
        return other

    async def root(self) -> str:
        return f"{(await self.link.host()).state_home}/svigil/{quote(await self._name(), safe='')}"

    async def folder(self, kind: Kind, *within: str) -> str:
        return "/".join([await self.root(), kind, *within])

    async def read(self, kind: Kind, shape: type[T], keys: Iterable[str] | None = None) -> dict[str, T]:
        """The records with those keys, or all. One that is corrupt, or from a later release, counts as absent."""
        names = None if keys is None else [_file_name(key) for key in keys]
        if names == []:
            return {}
        files = await self._call(records.read, folder=await self.folder(kind), names=names)
        found = {}
        for name, data in files.items():
            try:
                envelope = json.loads(data)
                if envelope["format"] == FORMAT:
                    found[unquote(name.removesuffix(".json"))] = msgspec.convert(envelope["data"], shape, str_keys=True)
            except (ValueError, KeyError, TypeError, RecursionError, msgspec.ValidationError) as error:
                log.warning("ignoring the corrupt record %s/%s: %s", kind, name, error)
        return found

    async def write(self, kind: Kind, values: Mapping[str, object | None]) -> None:
        """None removes a record."""
        if values:
            files = {_file_name(key): _encode(record) for key, record in values.items()}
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
            if time.monotonic() < since + REST:
                raise HostTimeoutError(problem.message, problem.hint)
        try:
            return await self.link.remote(function, within=PATIENCE)(*ordered, **named)
        except HostTimeoutError as problem:
            self._hung[:] = [(time.monotonic(), problem)]
            raise


class JobRecord(msgspec.Struct, frozen=True):
    submitted: float
    value: Any


class JobShelf(Generic[T]):
    """One record of a kind for each job. Ids are reused, so a record also holds its job's submit time."""

    def __init__(self, kind: Kind, shape: type[T]) -> None:
        self._kind = kind
        self._shape = shape

    async def read(self, store: Store, jobs: Iterable[Job]) -> dict[str, T]:
        """By job id."""
        by_id = {job.id: job for job in jobs}
        values = {}
        for job_id, record in (await store.read(self._kind, JobRecord, by_id)).items():
            if by_id[job_id].was_submitted_at(record.submitted):
                with suppress(msgspec.ValidationError):
                    values[job_id] = msgspec.convert(record.value, self._shape, str_keys=True)
        return values

    async def write(self, store: Store, values: Iterable[tuple[Job, T]]) -> None:
        await store.write(self._kind, {job.id: JobRecord(job.submitted, value) for job, value in values})

    async def write_new(self, store: Store, job_id: str, value: T) -> None:
        """For a job that has just been submitted and is in no snapshot yet."""
        await store.write(self._kind, {job_id: JobRecord(store.link.now() + 60, value)})  # slack for clock skew


def _file_name(key: str) -> str:
    name = quote(key, safe="+")
    return f"%2E{name[1:]}.json" if name.startswith(".") else f"{name}.json"  # a leading dot marks a draft


def _encode(record: object | None) -> bytes | None:
    # The standard encoder, because a path that is not UTF-8 holds surrogates, which msgspec's refuses.
    if record is None:
        return None
    return json.dumps({"format": FORMAT, "data": msgspec.to_builtins(record, str_keys=True)}).encode()
