"""The last snapshot in one line. tmux asks for it every few seconds, so reading it imports next to nothing."""

from __future__ import annotations

import os
import threading
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from svigil.backend import clock
from svigil.backend.local_store import local_state_dir, read_record, write_record
from svigil.backend.model.text import plain
from svigil.backend.model.units import format_duration

if TYPE_CHECKING:
    from svigil.backend.model.snapshot import Snapshot

PRECEDENCE = 150  # seconds for which a line about all jobs is not replaced by one about a single job
MOST_IDS = 200
_storing: dict[str | None, threading.Lock] = {}  # by cluster


def summary_of(snapshot: Snapshot) -> dict[str, Any]:
    tally = {outcome.value: count for outcome, count in snapshot.total.items()}
    return {
        **{name: tally.get(name, 0) for name in ("running", "pending", "failed", "doubtful", "unchecked", "cancelled")},
        "completed": tally.get("succeeded", 0),
        "needs_you": len(snapshot.concerns),
        "outage": snapshot.queue.outage and plain(snapshot.queue.outage.message),
    }


def store(snapshot: Snapshot, label: str | None, only_job: str | None = None) -> None:
    """`label` is the cluster's. A line that cannot be written is no reason to disturb anything."""
    if snapshot.queue.polled_at is None or (only_job and not snapshot.jobs):
        return
    known = _read(_path(label))
    if only_job and known and not known["job"] and clock.now() - known["polled_at"] < PRECEDENCE:
        return
    polled_at = clock.now() - (snapshot.taken_at - snapshot.queue.polled_at)  # on this machine's clock
    record = {"cluster": label, "job": only_job, "polled_at": polled_at, **summary_of(snapshot)}
    with suppress(OSError):
        write_record(_path(label), record)
        if not only_job:
            newest = sorted(snapshot.jobs, key=lambda job: (job.active, job.submitted))[-MOST_IDS:]
            if (names := {job.id: plain(job.name) for job in newest}) != known_jobs(label):
                write_record(_path(label, "job-ids"), {"jobs": names})


def store_aside(snapshot: Snapshot, label: str | None, only_job: str | None = None) -> None:
    """Like `store`, on a thread that nothing waits for: this folder too may be on a home that hangs."""

    storing = _storing.setdefault(label, threading.Lock())

    def work() -> None:
        try:
            store(snapshot, label, only_job)
        finally:
            storing.release()

    if storing.acquire(blocking=False):
        threading.Thread(target=work, daemon=True).start()


def load() -> list[dict[str, Any]]:
    """One for each cluster, the one that was polled last first."""
    records = filter(None, map(_read, _path(None).parent.glob("[!.]*.json")))
    return sorted(records, key=lambda record: record["polled_at"], reverse=True)


def known_jobs(label: str | None) -> dict[str, str]:
    """The names of the last poll's jobs, by id."""
    with suppress(OSError, ValueError, KeyError, TypeError, AttributeError):
        names = read_record(_path(label, "job-ids"))["jobs"]
        return {plain(job_id): plain(name) for job_id, name in names.items()}
    return {}


def words(summary: dict[str, Any]) -> str:
    """`13 running, 8 pending, 4 failed, 2 need you`. What has ended quietly shows only if there is nothing else."""

    def counts(*names: str) -> list[str]:
        return [f"{summary[name]:,} {name}" for name in names if summary[name]]

    parts = counts("running", "pending", "failed", "doubtful") or counts("completed", "unchecked", "cancelled")
    if needs := summary["needs_you"]:
        parts.append(f"{needs:,} {'needs' if needs == 1 else 'need'} you")
    return ", ".join(parts) or "no jobs"


def line(record: dict[str, Any] | None, now: float, label: str = "svigil") -> str:
    if not record:
        return f"{plain(label)}: no snapshot yet"
    about = " ".join(filter(None, (record["cluster"], record["job"] and f"job {record['job']}")))
    age = f"{format_duration(now - record['polled_at'])} ago" + (", no answer since" if record["outage"] else "")
    return plain(f"{about + ': ' if about else ''}{words(record)} ({age})").replace("#", "##")  # tmux's escape


def _path(label: str | None, kind: str = "status") -> Path:
    return local_state_dir() / kind / f"cluster-{os.fsencode(label or '').hex()[:200]}.json"


def _read(path: Path) -> dict[str, Any] | None:
    with suppress(OSError, ValueError, KeyError, TypeError, OverflowError):
        record: dict[str, Any] = {"doubtful": 0, "unchecked": 0} | read_record(path)
        if line(record, 0):  # which fails if a field is amiss
            return record
    return None
