"""One query whose answer serves all of a user's instances. Whoever first finds it too old asks for the rest."""

import asyncio
import zlib
from collections.abc import Awaitable, Callable
from contextlib import suppress

from msgspec import Struct, structs

from svigil.backend.errors import HostError, NoSlurmError, SlurmError
from svigil.backend.probe.runtime.wire import raw, unraw
from svigil.backend.probe.secrets import mask
from svigil.backend.slurm.values import SEPARATOR
from svigil.backend.store import Store

TURN = 20  # seconds that an instance may take over a query before another one tries


class Answer(Struct, frozen=True):
    """A query's last good output, and how the latest attempt went."""

    asked_at: float  # of a failure, when it failed: a slow controller gets a full pause before the next try
    stdout: str = ""
    answered_at: float | None = None  # the output is at least as new as this
    failure: tuple[str, str] | None = None

    @property
    def error(self) -> SlurmError | None:
        return SlurmError(*self.failure) if self.failure else None

    def checked(self) -> str:
        if error := self.error:
            raise error
        return self.stdout


class Stored(Struct, frozen=True):
    """An Answer as it is written at each poll. A large queue's text shrinks to a thirtieth."""

    answer: Answer  # without its output
    deflated: bytes


class SharedQuery:
    def __init__(self, store: Store, key: str, ask: Callable[[], Awaitable[str]]) -> None:
        self.latest = Answer(0)
        self.problem: HostError | None = None  # why this instance had to ask for itself
        self._store = store
        self._key = key
        self._stamp = f"{key}-time"  # a small record that saves reading a large one in vain
        self._ask = ask
        self._one_at_a_time = asyncio.Lock()

    async def answer(self, max_age: float) -> Answer:
        """With `max_age` 0 no other answer will do, not even one that another's clock calls newer."""
        async with self._one_at_a_time:
            return await self._answer(max_age)

    async def _answer(self, max_age: float) -> Answer:
        wanted_since = self._store.link.now() - max_age
        if max_age and self._is_newer(self.latest.asked_at, wanted_since):
            return self.latest
        if not max_age:
            await self._refresh()
        try:
            await (self._take_turns(wanted_since) if max_age else self._publish())
            self.problem = None
        except HostError as problem:
            self.problem = problem
            if max_age and not self._is_newer(self.latest.asked_at, wanted_since):
                await self._refresh()
        return self.latest

    async def _take_turns(self, wanted_since: float) -> None:
        while not await self._adopted(wanted_since):
            async with self._store.lease(self._key, TURN) as ours:
                if ours:
                    if not await self._adopted(wanted_since):
                        await self._refresh()
                        await self._publish()
                    return
            await asyncio.sleep(0.25)

    def _is_newer(self, moment: float, than: float) -> bool:
        """A time in the future comes from a clock that was wrong, and is newer than nothing."""
        horizon = self._store.link.now() + TURN
        return moment <= horizon and (moment > than or than > horizon)

    async def _adopted(self, wanted_since: float) -> bool:
        if not self.latest.asked_at or await self._has_newer_stamp():
            stored = await self._stored()
            if stored and self._is_newer(stored.asked_at, self.latest.asked_at):
                self.latest = stored
        return self._is_newer(self.latest.asked_at, wanted_since)

    async def _has_newer_stamp(self) -> bool:
        stamp = (await self._store.read("polls", float, [self._stamp])).get(self._stamp, 0)
        return self._is_newer(stamp, self.latest.asked_at)

    async def _refresh(self) -> None:
        began = self._store.link.now()
        try:
            self.latest = Answer(began, await self._ask(), began)
        except NoSlurmError:
            raise  # a fault of this instance's set-up, which others need not share
        except (SlurmError, HostError) as error:
            failure = (error.message, error.hint)
            self.latest = structs.replace(self.latest, asked_at=self._store.link.now(), failure=failure)

    async def _publish(self) -> None:
        # A failure must not wipe the last good output that others stored.
        if self.latest.answered_at is None and (stored := await self._stored()):
            self.latest = structs.replace(self.latest, stdout=stored.stdout, answered_at=stored.answered_at)
        record = Stored(structs.replace(self.latest, stdout=""), zlib.compress(raw(_masked(self.latest.stdout)), 1))
        await self._store.write("polls", {self._key: record, self._stamp: self.latest.asked_at})

    async def _stored(self) -> Answer | None:
        if record := (await self._store.read("polls", Stored, [self._key])).get(self._key):
            with suppress(zlib.error):
                return structs.replace(record.answer, stdout=unraw(zlib.decompress(record.deflated)))
        return None


def _masked(output: str) -> str:
    """Mask a query's output field by field. Most fields repeat from row to row, so each value is looked at once."""
    fields = output.split(SEPARATOR)
    changed = {field: safe for field in set(fields) if (safe := mask(field)) != field}
    return SEPARATOR.join(changed.get(field, field) for field in fields) if changed else output
