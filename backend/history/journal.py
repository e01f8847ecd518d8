"""What was done to the user's jobs, by whom, and how it turned out."""

from typing import Final

from msgspec import Struct

from svigil.backend.store import Store

KIND: Final = "journal"


class Result(Struct, frozen=True):
    """What Slurm showed afterwards, for tasks that fared alike."""

    subject: str  # 812_[3,9]
    ok: bool
    words: str  # requeued, pending

    def __str__(self) -> str:
        return f"{self.subject}: {self.words}" if self.subject else self.words


class Entry(Struct, frozen=True, kw_only=True):
    id: str
    at: float
    title: str
    by: str  # monitor, command or recovery
    effects: tuple[str, ...] = ()
    commands: tuple[str, ...] = ()  # without their secrets
    results: tuple[Result, ...] | None = None  # None until they have been checked
    complaints: tuple[str, ...] = ()  # what Slurm's commands said
    new_jobs: tuple[str, ...] = ()
    denied: bool = False  # for want of a privilege

    @property
    def ok(self) -> bool:
        return self.results is not None and all(result.ok for result in self.results)

    @property
    def summary(self) -> str:
        if self.results is None:
            return "begun, and not yet checked"
        return "; ".join([*map(str, self.results), *(() if self.ok else self.complaints)])


async def read_journal(store: Store) -> list[Entry]:
    """Newest first."""
    return sorted((await store.read(KIND, Entry)).values(), key=lambda entry: -entry.at)


async def write_entry(store: Store, entry: Entry) -> None:
    await store.write(KIND, {entry.id: entry})
