"""How a failure differs from the last job of its script that worked. Fields are JSON keys."""

from msgspec import Struct


class Difference(Struct, frozen=True):
    what: str
    before: str | None  # None: there was none
    after: str | None

    def __str__(self) -> str:
        return f"{self.what}{':' if ' ' in self.what else ''} {self.before or 'none'} → {self.after or 'none'}"


class Changes(Struct, frozen=True):
    since: str  # the job that worked
    items: tuple[Difference, ...]  # the most telling first. What is not known of both jobs is left out.
