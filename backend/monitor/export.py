"""A snapshot as JSON. Keys may be added; none is ever removed or changed. Unknown is null, times are seconds."""

import json
import math
from collections.abc import Iterable
from typing import Any

from msgspec import to_builtins

from svigil.backend.forecast.finish import finish_of
from svigil.backend.model.jobs import Job, Phase, Task
from svigil.backend.model.progress import Forecast, Progress
from svigil.backend.model.silence import Silence
from svigil.backend.model.snapshot import Snapshot
from svigil.backend.slurm.reasons import why_waiting


def dumps(value: object) -> str:
    return json.dumps(to_builtins(value), allow_nan=False)


def progress_json(progress: Progress | None) -> dict[str, Any] | None:
    if not progress:
        return None
    return {
        "done": _number(progress.done),
        "total": _number(progress.total),
        "fraction": _number(progress.fraction),
        "rate": _number(progress.rate),
        "unit": progress.unit,
        "metrics": {name: _number(value) for name, value in progress.metrics.items()},
    }


def silence_json(silence: Silence | None) -> dict[str, Any] | None:
    if not silence:
        return None
    return {"seconds": round(silence.seconds), "reason": silence.reason, "evidence": silence.evidence}


def snapshot_json(snapshot: Snapshot, selection: Iterable[tuple[Job, Iterable[Task]]]) -> dict[str, Any]:
    queue = snapshot.queue
    return {
        "cluster": snapshot.cluster,
        "polled_at": queue.polled_at,
        "outage": queue.outage and str(queue.outage),
        "accounting_outage": queue.accounting_outage and str(queue.accounting_outage),
        "gpus_in_use": queue.gpus_in_use,
        "needs_you": [
            {"kind": concern.kind, "title": concern.title, "note": concern.note, "tasks": concern.task_ids}
            for concern in snapshot.concerns
        ],
        "jobs": [_job_json(snapshot, job, tasks) for job, tasks in selection],
    }


def _job_json(snapshot: Snapshot, job: Job, tasks: Iterable[Task]) -> dict[str, Any]:
    finish = finish_of(job.tasks, snapshot)
    return {
        "id": job.id,
        "name": job.name,
        "state": job.state,
        "campaign": snapshot.campaign_of[job.id].name if job.id in snapshot.campaign_of else None,
        "finish": finish and round(finish.seconds),
        "tasks": [_task_json(snapshot, task) for task in tasks],
    }


def _task_json(snapshot: Snapshot, task: Task) -> dict[str, Any]:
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
        "cause": reading.diagnosis and reading.diagnosis.cause,
        "evidence": reading.diagnosis and reading.diagnosis.evidence,
        "kind": reading.diagnosis and reading.diagnosis.kind,
        "blame": reading.diagnosis and reading.diagnosis.blame,
        "silence": silence_json(reading.silence),
        "progress": progress_json(reading.progress),
        "outlook": reading.outlook,
        "forecast": _forecast_json(reading.forecast),
        "wandb": reading.wandb and {"url": reading.wandb.url, "state": reading.wandb.state, "step": reading.wandb.step},
    }


def _forecast_json(forecast: Forecast | None) -> dict[str, Any] | None:
    if not forecast:
        return None
    return {
        "rate": _number(forecast.rate),
        "needed_rate": _number(forecast.needed_rate),
        "runtime": _number(forecast.runtime),
        "range": forecast.range and [_number(seconds) for seconds in forecast.range],
        "enough_limit": _number(forecast.enough_limit),
        "deadline": _number(forecast.deadline),
        "legs": forecast.legs,
        "estimate": forecast.estimate and {"rate": _number(forecast.estimate.rate), "source": forecast.estimate.source},
    }


def _number(value: float | None) -> float | None:
    if value is None or not math.isfinite(value):
        return None
    return int(value) if value == int(value) else value
