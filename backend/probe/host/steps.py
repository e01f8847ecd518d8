"""Carries out an action's steps in one go, so that a broken link leaves nothing half done."""

import json
import re
import time
from contextlib import suppress
from typing import Any, Dict, List, Optional, Set

from svigil.backend.probe.host import commands, receipts, records
from svigil.backend.probe.logs import archive
from svigil.backend.probe.secrets import masked

PROGRESS = "progress.json"
COMMAND_TIMEOUT = 90
STOPPING_TIMEOUT = 120  # Slurm gives a job 30 s to end, and then its epilog runs
_JOB_ID = re.compile(r"(?m)^(?:Submitted batch job )?(\d+)(?:;\S+| on cluster \S+)?$")

Step = Dict[str, Any]


def perform(steps: List[Step], folder: str, not_after: float, options: Dict[str, Any]) -> Dict[str, Any]:
    """The progress, which is also kept in `folder` for a client that is no longer listening.

    A step is left out if one that it `needs` has failed. A new job's id takes the place of its step's name.
    """
    progress: Dict[str, Any] = {"errors": [], "jobs": {}, "done": False}
    failed: Set[str] = set()
    in_time = time.time() < not_after  # by then, the client may have given this request up for lost
    for step in steps:
        _record(folder, progress)
        if not in_time or failed.intersection(step["needs"]):
            error = None
        else:
            try:
                error = _perform(step, progress["jobs"], options)
            except OSError as problem:
                error = str(problem)
        progress["errors"].append(error)
        if error != "":
            failed.add(step["name"])
    progress["done"] = True
    _record(folder, progress)
    return progress


def submitted(status: Optional[int], stdout: str) -> Optional[str]:
    """The job's id in what sbatch printed, which comes after whatever a site's filter has to say."""
    found = _JOB_ID.findall(stdout)
    return str(found[-1]) if found and (status or 0) <= 0 else None


def _record(folder: str, progress: Dict[str, Any]) -> None:
    progress["at"] = time.time()
    if folder:
        with suppress(OSError):
            records.write(folder, {PROGRESS: json.dumps(masked(progress)).encode()})


def _perform(step: Step, jobs: Dict[str, str], options: Dict[str, Any]) -> str:
    """What went wrong, or nothing."""
    if step["type"] == "KeepLogs":
        return "\n".join(archive.keep(step["logs"], step["movable"]))
    if step["type"] == "AwaitStop":
        _await_stop(step["argv"], set(step["task_ids"]), options)
        return ""
    if step["type"] == "Launch":
        argv = [_with_ids(word, jobs) if word.startswith("--dependency=") else word for word in step["order"]["argv"]]
        output = receipts.run_once(**{**step["order"], "argv": argv})
        job_id = submitted(output["status"], output["stdout"])
        if job_id:
            jobs[step["name"]] = job_id
        return "" if job_id else output["stderr"] or output["stdout"] or "sbatch printed nothing"
    argv = [_with_ids(word, jobs) for word in step["argv"]]
    output = commands.run(argv, COMMAND_TIMEOUT, _with_ids(step["stdin"], jobs), **options)
    return "" if output["status"] == 0 else output["stderr"] or "exit status {}".format(output["status"])


def _with_ids(text: str, jobs: Dict[str, str]) -> str:
    for name, job_id in jobs.items():
        text = text.replace(name, job_id)
    return text


def _await_stop(argv: List[str], task_ids: Set[str], options: Dict[str, Any]) -> None:
    deadline = time.monotonic() + STOPPING_TIMEOUT
    pause = 0.5
    while time.monotonic() < deadline:
        time.sleep(pause)
        output = commands.run(argv, 20, **options)
        if output["status"] == 0 and not task_ids.intersection(output["stdout"].split()):
            return
        pause = min(2 * pause, 15)
