"""Job ids and array indices."""

import re
from collections.abc import Iterable
from itertools import groupby

from msgspec import Struct

from svigil.backend.errors import InputError

MAX_INDEX = 4_000_000  # Slurm's own ceiling
_SPAN = re.compile(r"(\d{1,7})(?:-(\d{1,7})(?::([1-9]\d{0,6}))?)?", re.ASCII)
_REF = re.compile(r"(\d{1,10}(?:\+\d+)?)(?:_(?:(\d+)|\[([^\]]+)\]))?(?:\.(\d+))?", re.ASCII)


def parse_indices(spec: str) -> tuple[range, ...]:
    """The spans of `1,3,7-9` or `0-90:10`. A `%throttle` at the end is ignored."""
    spans = []
    for part in spec.partition("%")[0].split(","):
        found = _SPAN.fullmatch(part.strip())
        if not found or not int(found[1]) <= int(found[2] or found[1]) <= MAX_INDEX:
            raise InputError(f"{part!r} is not an array index or range", "Write indices like 3, 0-23 or 1,5,8-12.")
        spans.append(range(int(found[1]), int(found[2] or found[1]) + 1, int(found[3] or 1)))
    return tuple(spans)


def format_indices(indices: Iterable[int]) -> str:
    """`1-3,5,6` for 1, 2, 3, 5 and 6."""
    if isinstance(indices, range) and indices.step == 1 and len(indices) > 2:
        return f"{indices[0]}-{indices[-1]}"  # without counting through millions
    parts: list[str] = []
    for _, pairs in groupby(enumerate(sorted(set(indices))), lambda pair: pair[1] - pair[0]):
        run = [index for _, index in pairs]
        parts += [f"{run[0]}-{run[-1]}"] if len(run) > 2 else map(str, run)
    return ",".join(parts)


def array_id(job_id: str, indices: Iterable[int]) -> str:
    """`812_3` for one index, `812_[3,9]` for several."""
    spec = format_indices(indices)
    return f"{job_id}_{spec}" if spec.isdigit() else f"{job_id}_[{spec}]"


def folded(ids: Iterable[str]) -> list[str]:
    """Return the ids with each array's tasks in one."""
    indices: dict[str, list[int]] = {}
    others = []
    for ref in map(JobRef.parse, dict.fromkeys(ids)):
        if ref.spans and ref.step is None:
            indices.setdefault(ref.job_id, []).extend(index for span in ref.spans for index in span)
        else:
            others.append(str(ref))
    return [*(array_id(job_id, own) for job_id, own in indices.items()), *others]


def leader_of(job_id: str) -> str:
    """`43` for the component `43+1`: the id under which Slurm finds every part of a job."""
    return job_id.partition("+")[0]


def component_of(job_id: str) -> int:
    """1 for `43+1`, and 0 for a job that has no components."""
    return int(job_id.partition("+")[2] or 0)


def job_of(task_id: str) -> str:
    """`812` for `812_3` or `812_3.0`."""
    return task_id.partition(".")[0].partition("_")[0]


def is_step(task_id: str) -> bool:
    return "." in task_id


class JobRef(Struct, frozen=True):
    """What a user means by JOB: `812`, `812_3`, `812_[3,9]`, `811.2` or `43+1`."""

    job_id: str
    spans: tuple[range, ...] | None = None
    step: int | None = None

    @classmethod
    def parse(cls, text: str) -> "JobRef":
        if not (found := _REF.fullmatch(text.strip())):
            raise InputError(f"{text!r} is not a job id", "Write it like 812, 812_3, 812_[3,9], 811.2 or 43+1.")
        job_id, index, spec, step = found.groups()
        return cls(job_id, parse_indices(index or spec) if index or spec else None, int(step) if step else None)

    @property
    def leader(self) -> str:
        return leader_of(self.job_id)

    def names_job(self, job_id: str) -> bool:
        return self.job_id in (job_id, leader_of(job_id))

    def __str__(self) -> str:
        whole = self.job_id if self.spans is None else array_id(self.job_id, (i for s in self.spans for i in s))
        return whole if self.step is None else f"{whole}.{self.step}"
