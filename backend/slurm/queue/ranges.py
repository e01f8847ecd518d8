"""An array's tasks that have no record of their own, because they wait as one range or ended that way."""

from collections.abc import Collection, Iterator, Sequence
from itertools import chain

from msgspec import structs

from svigil.backend.model.jobs import Phase, Task
from svigil.backend.slurm.queue.task_records import lost


class Ranges:
    def __init__(self) -> None:
        self.waiting: set[int] = set()
        self._live: Sequence[Task] = ()
        self._ended: dict[str, Task] = {}
        self._vanished: list[Task] = []
        self._accounted: Task | None = None  # the pending range as accounting last gave it
        self._narrowed: dict[Task, Task] = {}

    def __bool__(self) -> bool:
        return bool(self._live or self._ended or self._vanished or self._accounted)

    def set_live(self, rows: Sequence[Task], present: Collection[int], cancelled_at: float | None) -> set[int]:
        """Take squeue's ranges, beside its single tasks in `present`. Gives the indices that began or ceased to wait.

        Tasks that are cancelled out of a range leave no record at all. `cancelled_at` is the time of this poll,
        unless the last one is so long ago that they could also have run and been forgotten.
        """
        if rows == self._live:
            return set()
        earlier = next((row for row in self._live if row.active), None)
        was_waiting = self.waiting
        self._live = rows
        self.waiting = set(chain.from_iterable(row.indices for row in rows if row.active))
        ended = [row for row in rows if not row.active]
        self._ended |= {row.id: structs.replace(row, queued=False) for row in ended}
        if earlier and (gone := (was_waiting - self.waiting).difference(present, *(row.indices for row in ended))):
            task = lost(earlier.narrowed(list(gone)))
            if cancelled_at:
                task = structs.replace(task, state="CANCELLED", phase=Phase.CANCELLED, ended=cancelled_at)
            self._vanished.append(task)
        return was_waiting ^ self.waiting

    def note(self, record: Task) -> bool:
        """Take a range from accounting, and tell whether it is news."""
        if record.active:
            known = self._accounted
            self._accounted = record
            return known != record
        return self._ended.setdefault(record.id, record) is record

    def tasks(self, singles: Collection[int], remainder: Task | None, queued: bool) -> Iterator[Task]:
        """The ranges, without the indices in `singles`.

        An array whose waiting tasks were all cancelled by their indices keeps a `remainder`: a plain job with its id.
        """
        records = [*self._ended.values(), *reversed(self._vanished)]
        if self._accounted and remainder:
            end = {"state": remainder.state, "phase": remainder.phase, "ended": remainder.ended}
            records.append(structs.replace(self._accounted, **end))
        elif self._accounted and not queued:
            records.append(lost(self._accounted))
        yield from self._live
        if not records:
            return
        covered = self.waiting.union(singles, *(row.indices for row in self._live if not row.active))
        earlier = self._narrowed
        self._narrowed = {}
        for record in records:
            if left := set(record.indices) - covered:
                covered |= left
                known = earlier.get(record, record)
                fits = known.count == len(left) and left.issuperset(known.indices)
                self._narrowed[record] = known if fits else record.narrowed(list(left))
                yield self._narrowed[record]
