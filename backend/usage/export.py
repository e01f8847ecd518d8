"""A report as JSON or CSV, a piece at a time. Keys may be added; none is ever removed or changed."""

import csv
import io
import json
import shlex
from collections.abc import Iterator, Sequence
from typing import Any

from msgspec import structs

from svigil.backend.model.samples import GpuUse, Sampled
from svigil.backend.model.text import spreadsheet_cell
from svigil.backend.model.usage import AttemptUsage, JobUsage
from svigil.backend.probe.secrets import mask, masked
from svigil.backend.usage.figures import figures, next_request, spread
from svigil.backend.usage.flags import Flagger
from svigil.backend.usage.hardware_flags import ADVICE
from svigil.backend.usage.peers import Peers
from svigil.backend.usage.period import Period
from svigil.backend.usage.report import Report
from svigil.backend.usage.rules import RuleUsage, rules_of

# Scripts read these by position, so a new column goes at the end.
COLUMNS = """
    id name attempt partition account executable started state cpu_efficiency memory_efficiency time_efficiency
    gpu_use cpus gpus nodes elapsed time_limit memory memory_limit memory_per_core gpu_memory queue_wait cpu_hours
    gpu_hours billing_hours flags cpi stalled_share flops memory_traffic gpu_power gpu_energy least_gpu_use
    gpu_temperature gpu_uncorrected outlier_in outcome
""".split()  # noqa: SIM905


def json_pieces(report: Report, period: Period | None, peers: Peers | None = None) -> Iterator[str]:
    jobs = (_job(job, report.flagger) for job in report.jobs)
    document = {"jobs": jobs, "rules": list(map(_rule, rules_of(report))), "period": period and _period(period)}
    return _pieces(document | ({"peers": _peers(peers)} if peers else {}))


def csv_lines(report: Report, peers: Peers | None = None) -> Iterator[str]:
    """One row for each attempt of each task. An empty cell is unknown."""
    yield _csv_line(COLUMNS)
    for job in report.jobs:
        attempts: dict[str, int] = {}
        for run in job.every_run:
            attempts[run.task.id] = attempts.get(run.task.id, 0) + 1
            row = _run(run, report.flagger)
            row |= {"attempt": attempts[run.task.id], "flags": " ".join(row["flags"])}
            row |= _gpu_extremes(run.each_gpu)
            row["outlier_in"] = " ".join(peers.outlier_in(run.task.id)) if peers else None
            yield _csv_line([spreadsheet_cell(row[column]) for column in COLUMNS])


def _gpu_extremes(gpus: Sequence[GpuUse]) -> dict[str, float | None]:
    return {
        "least_gpu_use": _number(min((gpu.use for gpu in gpus if gpu.use is not None), default=None)),
        "gpu_temperature": _number(max((gpu.temperature for gpu in gpus if gpu.temperature), default=None)),
        "gpu_uncorrected": _number(max((gpu.uncorrected for gpu in gpus if gpu.uncorrected is not None), default=None)),
    }


def _job(job: JobUsage, flagger: Flagger) -> dict[str, Any]:
    entry = _entry(job, flagger) if job.is_array else _run(job.runs[0], flagger)
    entry["next_request"] = structs.asdict(next_request(job, flagger))
    if job.is_array:
        entry["spread"] = {name: found and _fields(found) for name, found in spread(job).items()}
        entry["tasks"] = (_run(run, flagger) for run in job.runs)
    entry["attempts"] = (_run(run, flagger) for run in job.attempts) if job.attempts else []
    return entry | (_fields(figures(job)) if job.attempts else {})


def _rule(rule: RuleUsage) -> dict[str, Any]:
    usage = rule.usage
    names = {"name": usage.id, "manager": rule.manager, "folder": rule.folder, "jobs": len(usage.every_run)}
    return {**names, **_fields(figures(usage)), "setting": rule.setting or None, "notes": rule.notes}


def _entry(job: JobUsage, flagger: Flagger) -> dict[str, Any]:
    flags = flagger.job_flags(job)
    flagged = {
        "flags": list(flags),
        "evidence": flags,
        "advice": {name: ADVICE[name] for name in flags if name in ADVICE},
    }
    return {"id": job.id, "name": mask(job.name), **_fields(figures(job)), **flagged}


def _run(run: AttemptUsage, flagger: Flagger) -> dict[str, Any]:
    task = run.task
    return _entry(JobUsage(task.id, (run,)), flagger) | {
        "partition": task.partition,
        "account": task.account or None,
        "executable": mask(run.executable) or None,
        "started": _number(task.started),
        "judged": flagger.is_long_enough(run),
        "sampled": run.sampled and _sampled(run.sampled),
        "jobstats": run.jobstats
        and {"nodes": list(map(_fields, run.jobstats.nodes)), "gpus": list(map(_fields, run.jobstats.gpus))},
    }


def _sampled(sampled: Sampled) -> dict[str, Any]:
    imbalance = sampled.imbalance
    crowding = sampled.crowding
    metadata = sampled.metadata
    return {
        "seconds": _number(sampled.seconds),
        "node_memory": _number(sampled.node_memory),
        "imbalance": imbalance and _number(imbalance.ratio),
        "slowest_node": imbalance and imbalance.node,
        "threads_per_core": crowding and _number(crowding.threads / crowding.cores),
        "metadata_rate": metadata and _number(metadata[1]),
        "absent": sampled.absent,
        "cache_misses": sampled.counted and _number(sampled.counted.misses),
        "gpus": list(map(_fields, sampled.gpus)),
        "processes": [_fields(each) | {"command": shlex.join(each.command)} for each in sampled.processes],
    }


def _peers(peers: Peers) -> dict[str, Any]:
    boxes = {
        figure: _fields(box) | {"values": {task: _number(value) for task, value in box.values.items()}}
        for figure, box in peers.boxes.items()
    }
    return {"by": peers.by, "name": mask(peers.name), "seconds": _number(peers.seconds), "figures": boxes}


def _period(period: Period) -> dict[str, Any]:
    lists = {"names": period.names, "executables": period.executables, "lost": period.lost}
    head = {"seconds": _number(period.seconds), "cost_unit": period.unit, "total": _fields(period.total)}
    return head | {key: map(masked, map(_fields, rows)) for key, rows in lists.items()}


def _pieces(value: Any) -> Iterator[str]:
    """JSON in which an iterator stands for a list that is never held whole."""
    if isinstance(value, Iterator):
        yield "["
        for number, item in enumerate(value):
            yield ", " if number else ""
            yield from _pieces(item)
        yield "]"
    elif isinstance(value, dict) and any(hasattr(item, "__next__") for item in value.values()):
        for number, (key, item) in enumerate(value.items()):
            yield f"{', ' if number else '{'}{json.dumps(key)}: "
            yield from _pieces(item)
        yield "}"
    else:
        yield json.dumps(value, allow_nan=False)


def _fields(record: Any) -> dict[str, Any]:
    return {name: _number(value) if type(value) is float else value for name, value in structs.asdict(record).items()}


def _number(value: float | None) -> float | None:
    return None if value is None else int(value) if value >= 1e6 or value == int(value) else round(value, 6)


def _csv_line(cells: Any) -> str:
    line = io.StringIO()
    csv.writer(line, lineterminator="\n").writerow(cells)
    return line.getvalue()
