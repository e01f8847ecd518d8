"""The types of the JSON about jobs. Their schemas are published, so keys may only be added."""

from collections.abc import Mapping, Sequence
from typing import Literal, NotRequired, TypedDict

from svigil.backend.model.changes import Changes
from svigil.backend.model.findings import Blame, Cause
from svigil.backend.model.progress import Outlook, Parameter
from svigil.backend.model.roles import Role
from svigil.backend.model.silence import Reason
from svigil.backend.model.verdict import Change, Outcome, Verb
from svigil.backend.model.work import Manager

NotFinite = Literal["nan", "inf", "-inf"]


class ProgressJson(TypedDict):
    done: float | None
    total: float | None
    fraction: float | None
    rate: float | None
    unit: str
    epoch: float | None
    epochs: float | None
    metrics: dict[str, float | None]
    not_finite: dict[str, NotFinite]  # the metrics that are null for this reason


class SilenceJson(TypedDict):
    seconds: int
    reason: Reason
    evidence: str


class HangJson(TypedDict):
    place: str | None
    seconds: int
    is_exact: bool  # otherwise it is worked out from the CPU time


class ExpectedJson(TypedDict):
    rate: float | None
    source: str


class ForecastJson(TypedDict):
    rate: float | None
    needed_rate: float | None
    runtime: float | None
    range: list[float | None] | None
    enough_limit: float | None
    deadline: float | None
    legs: int | None
    estimate: ExpectedJson | None


class LogJson(TypedDict):
    path: str
    label: str


class WandbJson(TypedDict):
    url: str | None
    state: str | None
    step: int | None


class RemedyJson(TypedDict):
    verb: Verb
    change: Change | None
    command: str


class ServiceJson(TypedDict):
    kind: str
    node: str
    port: int


class ReadingJson(TypedDict):
    outcome: Outcome | None  # null only for a FILE
    remedy: RemedyJson | None
    successor: str | None  # the job that carries its work on
    waits_for: Sequence[str]  # the jobs of its workflow that a head waits for
    role: Role
    service: ServiceJson | None
    cause: Cause | None
    kind: str | None
    blame: Blame | None
    evidence: str | None
    last_wrote: float | None  # null once it has ended
    silence: SilenceJson | None
    hang: HangJson | None
    progress: ProgressJson | None
    outlook: Outlook | None
    forecast: ForecastJson | None


class TaskJson(ReadingJson):
    id: str
    name: str
    state: str
    count: int
    reason: str | None
    submitted: float | None
    expected_start: float | None
    started: float | None
    ended: float | None
    time_limit: float | None
    exit_code: int | None
    signal: int | None
    nodes: str | None
    gpus: int
    log: str | None
    stderr: str | None
    logs: list[LogJson]
    parameters: Mapping[str, Parameter] | None
    rule: str | None
    sample: str | None
    wandb: WandbJson | None


class RuleJson(TypedDict):
    name: str
    done: int
    running: int
    pending: int
    failed: int
    total: int


class WorkflowJson(TypedDict):
    manager: Manager
    outcome: Outcome
    head: str | None
    finish: int | None
    rules: list[RuleJson]


class JobJson(TypedDict):
    id: str
    cluster: str
    user: str | None
    name: str
    state: str
    project: str | None
    campaign: str | None
    workflow: WorkflowJson | None
    finish: int | None
    counts: dict[Outcome, int]  # of its tasks
    tasks: list[TaskJson]


class ConcernJson(TypedDict):
    cluster: str
    project: str | None  # null for a fault that several share
    kind: str
    title: str
    note: str
    tasks: Sequence[str]


class ClusterJson(TypedDict):
    cluster: str
    polled_at: float | None
    outage: str | None
    accounting_outage: str | None
    gpus_in_use: int


class SnapshotJson(ClusterJson):
    clusters: list[ClusterJson]
    needs_you: list[ConcernJson]
    jobs: list[JobJson]


class CulpritJson(TypedDict):
    rank: int
    node: str | None


class DiagnosisJson(ReadingJson):
    rerun_helps: bool | None
    frame: str | None
    unusual: list[str]
    warning: str | None
    culprit: CulpritJson | None
    log: str | None
    advice: str | None
    errors: int
    problem: str | None


class TaskDiagnosisJson(DiagnosisJson):
    changes: Changes | None
    id: str
    state: str
    reason: str | None


class VerdictJson(DiagnosisJson):
    """The worst task's, and every task's. A FILE has none of these keys."""

    id: NotRequired[str]
    state: NotRequired[str]
    reason: NotRequired[str | None]
    changes: NotRequired[Changes | None]
    tasks: NotRequired[list[TaskDiagnosisJson]]


class StatusJson(TypedDict):
    format: int
    cluster: str | None
    job: str | None
    polled_at: float
    running: int
    pending: int
    failed: int
    doubtful: int
    unchecked: int
    completed: int  # those that succeeded
    cancelled: int
    needs_you: int
    outage: str | None


LastStatusJson = StatusJson | list[StatusJson | None] | None  # a list for several clusters
