"""The types of a report's JSON, which `export` writes a piece at a time."""

from typing import NotRequired, TypedDict, get_type_hints

from svigil.backend.model.samples import GpuUse
from svigil.backend.model.usage import Jobstats
from svigil.backend.model.work import Manager
from svigil.backend.usage.figures import Figures, NextRequest, Spread
from svigil.backend.usage.peers import Box
from svigil.backend.usage.period import Hours

FiguresJson = TypedDict("FiguresJson", get_type_hints(Figures))  # type: ignore[misc]


class SampledProcessJson(TypedDict):
    node: str
    pid: int
    rank: int | None
    command: str
    cpu: float
    memory: float
    threads: int


class SampledJson(TypedDict):
    seconds: float
    node_memory: float | None
    imbalance: float | None
    slowest_node: str | None
    threads_per_core: float | None
    metadata_rate: float | None
    absent: dict[str, str]
    cache_misses: float | None
    gpus: list[GpuUse]
    processes: list[SampledProcessJson]


class UsageJson(FiguresJson):
    """A run, or an array, which has `tasks` and `spread` in place of a run's own keys."""

    id: str
    name: str
    flags: list[str]
    evidence: dict[str, str]
    advice: dict[str, str]
    partition: NotRequired[str]
    account: NotRequired[str | None]
    executable: NotRequired[str | None]
    started: NotRequired[float | None]
    judged: NotRequired[bool]
    sampled: NotRequired[SampledJson | None]
    jobstats: NotRequired[Jobstats | None]


class JobUsageJson(UsageJson):
    next_request: NextRequest
    attempts: list[UsageJson]
    tasks: NotRequired[list[UsageJson]]
    spread: NotRequired[dict[str, Spread | None]]


class RuleUsageJson(FiguresJson):
    name: str
    manager: Manager
    folder: str
    jobs: int
    setting: str | None
    notes: list[str]


class PeriodJson(TypedDict):
    seconds: float
    cost_unit: str
    total: Hours
    names: list[Hours]
    executables: list[Hours]
    lost: list[Hours]


class PeersJson(TypedDict):
    by: str
    name: str
    seconds: float
    figures: dict[str, Box]


class ReportJson(TypedDict):
    jobs: list[JobUsageJson]
    rules: list[RuleUsageJson]
    period: PeriodJson | None
    peers: NotRequired[PeersJson]
