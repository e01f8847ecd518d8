"""Carries out an action's steps in one go, so that a broken link leaves nothing half done."""

import json
import re
import time
from contextlib import suppress
from typing import Any, Dict, List, Set

from svigil.backend.probe.host import commands, receipts, records
from svigil.backend.probe.logs import archive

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


def _record(folder: str, progress: Dict[str, Any]) -> None:
    progress["at"] = time.time()
    if folder:
        with suppress(OSError):
            records.write(folder, {PROGRESS: json.dumps(progress).encode()})


def _perform(step: Step, jobs: Dict[str, str], options: Dict[str, Any]) -> str:
    """What went wrong, or nothing."""
    if step["type"] == "KeepLogs":
        return "\n".join(archive.keep(step["logs"], step["movable"]))
    if step["type"] == "AwaitStop":
        _await_stop(step["argv"], set(step["task_ids"]), options)
        return ""
    if step["type"] == "Launch":
        output = receipts.run_once(**step["order"])
        found = _JOB_ID.search(output["stdout"])
        if found:
            jobs[step["name"]] = found.group(1)
        return "" if found else output["stderr"] or "sbatch printed nothing"
    words = [step["stdin"], *step["argv"]]
    for name, job_id in jobs.items():
        words = [word.replace(name, job_id) for word in words]
    output = commands.run(words[1:], COMMAND_TIMEOUT, words[0], **options)
    return "" if output["status"] == 0 else output["stderr"] or "exit status {}".format(output["status"])


def _await_stop(argv: List[str], task_ids: Set[str], options: Dict[str, Any]) -> None:
    deadline = time.monotonic() + STOPPING_TIMEOUT
    pause = 0.5
    while time.monotonic() < deadline:
        time.sleep(pause)
        output = commands.run(argv, 20, **options)
        if output["status"] == 0 and not task_ids.intersection(output["stdout"].split()):
            return
        pause = min(2 * pause, 15)
