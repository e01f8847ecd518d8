"""A snapshot as JSON. Keys may be added; none is ever removed or changed. Unknown is null, times are seconds."""

import math
from collections.abc import Iterable, Sequence
from typing import cast

from svigil.backend.forecast.finish import finish_of
from svigil.backend.model.jobs import Job, Phase, Task
from svigil.backend.model.progress import Forecast, Progress
from svigil.backend.model.reading import Reading
from svigil.backend.model.roles import Service
from svigil.backend.model.silence import Silence
from svigil.backend.model.snapshot import Snapshot
from svigil.backend.model.verdict import Outcome, Verdict
from svigil.backend.model.work import work_of
from svigil.backend.model.workflows import Workflow
from svigil.backend.monitor.documents import (
    ClusterJson,
    DiagnosisJson,
    ForecastJson,
    JobJson,
    NotFinite,
    ProgressJson,
    ReadingJson,
    ServiceJson,
    SilenceJson,
    SnapshotJson,
    TaskJson,
    WorkflowJson,
)
from svigil.backend.slurm.reasons import why_waiting


def _progress_json(progress: Progress | None) -> ProgressJson | None:
    if not progress:
        return None
    return {
        "done": _number(progress.done),
        "total": _number(progress.total),
        "fraction": _number(progress.fraction),
        "rate": _number(progress.rate),
        "unit": progress.unit,
        "epoch": _number(progress.epoch),
        "epochs": _number(progress.epochs),
        "metrics": {name: _number(value) for name, value in progress.metrics.items()},
        "not_finite": {
            name: cast("NotFinite", str(value)) for name, value in progress.metrics.items() if not math.isfinite(value)
        },
    }


def _silence_json(silence: Silence | None) -> SilenceJson | None:
    if not silence:
        return None
    return {"seconds": round(silence.seconds), "reason": silence.reason, "evidence": silence.evidence}


def snapshot_json(snapshot: Snapshot, selection: Iterable[tuple[Job, Iterable[Task]]]) -> SnapshotJson:
    queue = snapshot.queue
    cluster: ClusterJson = {
        "cluster": snapshot.cluster,
        "polled_at": queue.polled_at,
        "outage": str(queue.outage) if queue.outage else None,
        "accounting_outage": str(queue.accounting_outage) if queue.accounting_outage else None,
        "gpus_in_use": queue.gpus_in_use,
    }
    return {
        **cluster,
        "clusters": [cluster],
        "needs_you": [
            {
                "cluster": snapshot.cluster,
                "project": concern.project or None,
                "kind": concern.kind,
                "title": concern.title,
                "note": concern.note,
                "tasks": concern.task_ids,
            }
            for concern in snapshot.concerns
        ],
        "jobs": [_job_json(snapshot, job, tasks) for job, tasks in selection],
    }


def clusters_json(each: Sequence[SnapshotJson]) -> SnapshotJson:
    """Several in the shape of one. `clusters` has what each says of itself."""

    def joined(outages: Iterable[tuple[str, str | None]]) -> str | None:
        return " ".join(f"{cluster}: {outage}" for cluster, outage in outages if outage) or None

    return {
        "cluster": ",".join(own["cluster"] for own in each),
        "polled_at": min((own["polled_at"] for own in each if own["polled_at"]), default=None),
        "outage": joined((own["cluster"], own["outage"]) for own in each),
        "accounting_outage": joined((own["cluster"], own["accounting_outage"]) for own in each),
        "gpus_in_use": sum(own["gpus_in_use"] for own in each),
        "clusters": [cluster for own in each for cluster in own["clusters"]],
        "needs_you": [concern for own in each for concern in own["needs_you"]],
        "jobs": [job for own in each for job in own["jobs"]],
    }


def _job_json(snapshot: Snapshot, job: Job, tasks: Iterable[Task]) -> JobJson:
    finish = finish_of(job.tasks, snapshot)
    return {
        "id": job.id,
        "cluster": snapshot.cluster,
        "user": job.tasks[0].owner or None,
        "name": job.name,
        "state": job.state,
        "project": job.project or None,
        "campaign": snapshot.campaign_of[job.id].name if job.id in snapshot.campaign_of else None,
        "workflow": _workflow_json(snapshot, workflow) if (workflow := snapshot.workflow_of(job.id)) else None,
        "finish": finish and round(finish.seconds),
        "counts": dict(snapshot.tally(job)),
        "tasks": [_task_json(snapshot, task) for task in tasks],
    }


def _workflow_json(snapshot: Snapshot, workflow: Workflow) -> WorkflowJson:
    return {
        "manager": workflow.manager,
        "outcome": snapshot.outcome_of(workflow).published,
        "head": workflow.head.id if workflow.head else None,
        "finish": None if workflow.seconds_to_go is None else round(workflow.seconds_to_go),
        "rules": [
            {
                "name": r.name,
                "done": r.done,
                "running": r.running,
                "pending": r.pending,
                "failed": r.failed,
                "total": r.total,
            }
            for r in workflow.rules
        ],
    }


def _task_json(snapshot: Snapshot, task: Task) -> TaskJson:
    work = work_of(task)
    reading = snapshot.reading(task)
    return {
        "id": task.id,
        "name": task.name,
        "state": task.state,
        "count": task.count,
        "reason": why_waiting(task) if task.phase is Phase.PENDING else None,
        "submitted": _number(task.submitted),
        "expected_start": _number(task.expected_start),
        "started": _number(task.started),
        "ended": _number(task.ended),
        "time_limit": _number(task.time_limit),
        "exit_code": task.exit_code,
        "signal": task.signal,
        "nodes": task.nodes or None,
        "gpus": task.gpus,
        "log": task.stdout,
        "stderr": task.stderr,
        "logs": [{"path": log.path, "label": log.label} for log in task.logs],
        "parameters": snapshot.parameters(task.id),
        "rule": work.rule if work else None,
        "sample": (work and work.sample) or None,
        **_reading_json(reading, snapshot.verdict(task)),
        "wandb": {"url": reading.wandb.url, "state": reading.wandb.state, "step": reading.wandb.step}
        if reading.wandb
        else None,
    }


def diagnosis_json(reading: Reading, verdict: Verdict, log: str | None) -> DiagnosisJson:
    """`log` is the file with the evidence, or else the one that tells the most."""
    diagnosis = verdict.problem
    culprit = verdict.culprit
    return {
        **_reading_json(reading, verdict),
        "rerun_helps": diagnosis.rerun_helps if diagnosis else None,
        "frame": diagnosis.finding.frame or None if diagnosis and diagnosis.finding else None,
        "unusual": [finding.line for finding in diagnosis.unusual] if diagnosis else [],
        "warning": reading.warning or None,
        "culprit": {"rank": culprit.rank, "node": culprit.node} if culprit else None,
        "log": log,
        "advice": verdict.advice or None,
        "errors": reading.error_count,
        "problem": reading.problem or None,
    }


def _reading_json(reading: Reading, verdict: Verdict) -> ReadingJson:
    diagnosis = verdict.problem
    remedy = verdict.remedy
    hang = verdict.hang
    service = reading.service
    return {
        "outcome": verdict.outcome.published,
        "remedy": {"verb": remedy.verb, "change": remedy.change, "command": remedy.command} if remedy else None,
        "successor": verdict.successor,
        "waits_for": reading.awaited,
        "role": verdict.role,
        "service": service_json(service) if service else None,
        "cause": diagnosis.cause if diagnosis else None,
        "kind": diagnosis.kind if diagnosis else None,
        "blame": diagnosis.blame if diagnosis else None,
        "evidence": diagnosis.evidence if diagnosis else None,
        "last_wrote": _number(reading.moved_at) if verdict.outcome is Outcome.RUNNING else None,
        "silence": _silence_json(reading.silence),
        "hang": {"place": hang.place or None, "seconds": round(hang.seconds), "is_exact": hang.is_exact}
        if hang
        else None,
        "progress": _progress_json(reading.progress),
        "outlook": reading.outlook,
        "forecast": _forecast_json(reading.forecast),
    }


def _forecast_json(forecast: Forecast | None) -> ForecastJson | None:
    if not forecast:
        return None
    return {
        "rate": _number(forecast.rate),
        "needed_rate": _number(forecast.needed_rate),
        "runtime": _number(forecast.runtime),
        "range": [_number(seconds) for seconds in forecast.range] if forecast.range else None,
        "enough_limit": _number(forecast.enough_limit),
        "deadline": _number(forecast.deadline),
        "legs": forecast.legs,
        "estimate": {"rate": _number(forecast.estimate.rate), "source": forecast.estimate.source}
        if forecast.estimate
        else None,
    }


def _number(value: float | None) -> float | None:
    if value is None or not math.isfinite(value):
        return None
    return int(value) if value == int(value) else value


def service_json(service: Service) -> ServiceJson:
    return {"kind": service.kind, "node": service.node, "port": service.port}
