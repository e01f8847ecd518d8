"""Finds wandb's run folders and their files."""

import json
import os
import re
import sys
import time
from contextlib import suppress
from typing import Any, Dict, List, Optional, Tuple

from svigil.backend.probe.host.files import open_regular
from svigil.backend.probe.runtime.wire import raw, unraw
from svigil.backend.probe.trackers import wandb_format

RUN_FOLDER = re.compile(r"(?:offline-)?run-(\d{8}_\d{6})-(.+)")
HEAD = 4 * wandb_format.BLOCK  # the run's name and environment come first
LONGEST_TEXT = 200  # of a parameter
DAY = 86400


def listings(folders: Dict[str, Optional[float]], since: float) -> Dict[str, Tuple[Optional[float], List[str]]]:
    """For each folder whose mtime is not the one given: its mtime, and its runs that may be newer than `since`."""
    oldest = time.strftime("%Y%m%d_%H%M%S", time.gmtime(max(0, since - DAY)))  # the names are in the job's time zone
    found = {}
    for folder, known in folders.items():
        with suppress(OSError, ValueError):
            path = os.path.expanduser(os.path.expandvars(raw(folder)))
            changed = os.stat(path).st_mtime
            if changed != known:
                names = (RUN_FOLDER.fullmatch(unraw(name)) for name in os.listdir(path))
                runs = [os.path.join(unraw(path), name.group()) for name in names if name and name.group(1) >= oldest]
                # Where times are in whole seconds, the folder can change again and keep its mtime.
                found[folder] = (changed if time.time() - changed > 2 else None, runs)
    return found


def identities(runs: List[str]) -> Dict[str, Dict[str, Any]]:
    """Each run's start and Slurm ids. One whose file may not have been flushed yet is left out."""
    found = {}
    for run in runs:
        ids: Dict[str, str] = {}
        started = None
        size = 0
        with suppress(OSError, *wandb_format.MALFORMED), open_regular(file_of(run)) as file:
            head = file.read(HEAD)
            size = len(head)
            for record, _ in wandb_format.records(head[len(wandb_format.MAGIC) :], len(wandb_format.MAGIC)):
                kind, body = wandb_format.content(record or b"")
                started = started or (wandb_format.run(body)["started"] if kind == "run" else None)
                ids = wandb_format.slurm(body) if kind == "environment" else {}
                if ids:
                    break
        if not ids:  # before 0.21, wandb had no environment record
            with suppress(OSError, KeyError, *wandb_format.MALFORMED):  # noqa: SIM117
                with open_regular(run + "/files/wandb-metadata.json") as file:
                    ids = dict(json.loads(file.read(1 << 20).decode())["slurm"])
        with suppress(OSError):
            created = os.stat(raw(run)).st_mtime
            if ids or size == HEAD or time.time() - created > (600 if started else DAY / 4):
                job, step, rank = (str(ids.get(key, "")) for key in ("job_id", "step_id", "procid"))
                found[run] = {"started": started or created, "job": job, "step": step, "rank": rank}
    return found


def executable(run: str) -> str:
    """The Python that ran it, if its files tell."""
    with suppress(OSError, *wandb_format.MALFORMED), open_regular(file_of(run)) as file:
        for record, _ in wandb_format.records(file.read(HEAD)[len(wandb_format.MAGIC) :], len(wandb_format.MAGIC)):
            kind, body = wandb_format.content(record or b"")
            if kind == "environment" and wandb_format.executable(body):
                return wandb_format.executable(body)
    with suppress(OSError, KeyError, *wandb_format.MALFORMED), open_regular(run + "/files/wandb-metadata.json") as file:
        return str(json.loads(file.read(1 << 20).decode())["executable"])
    return ""


def numbers(values: Dict[str, Any], prefix: str = "") -> Dict[str, float]:
    """The numbers in a history row, by dotted name. Histograms, images and tables are passed over."""
    found = {}
    media = tuple(name[: -len("_type")] for name in values if name.endswith("._type"))
    for name, value in values.items():
        if isinstance(value, dict):
            if "_type" not in value and prefix.count(".") < 4:
                found.update(numbers(value, prefix + name + "."))
        elif (type(value) in (int, float) or value in ("NaN", "Infinity", "-Infinity")) and not name.startswith(media):
            with suppress(OverflowError):
                found[prefix + name] = float(value)
    return found


def parameters(config: Dict[str, Any], prefix: str = "") -> Dict[str, Any]:
    """A config's numbers, booleans and short texts, by dotted name. `_wandb` holds wandb's own notes."""
    found: Dict[str, Any] = {}
    for name, value in config.items():
        if name.partition(".")[0] == "_wandb":
            continue
        if isinstance(value, dict) and "_type" not in value and prefix.count(".") < 4:
            found.update(parameters(value, prefix + name + "."))
        elif isinstance(value, str) and len(value) <= LONGEST_TEXT:
            found[prefix + name] = value.encode("utf-8", "replace").decode()  # JSON allows half a surrogate pair
        elif isinstance(value, (int, float)) and abs(value) <= sys.float_info.max:
            found[prefix + name] = value
    return found


def file_of(run: str) -> str:
    """Where its folder's name was taken, that has a number at its end, which the file's has not."""
    name = RUN_FOLDER.fullmatch(os.path.basename(run))
    run_id = name.group(2) if name else ""
    paths = ["{}/run-{}.wandb".format(run, each) for each in (run_id, re.sub(r"-\d+$", "", run_id))]
    return paths[1] if paths[0] != paths[1] and not os.path.exists(raw(paths[0])) else paths[0]


def files_of(runs: List[str]) -> List[str]:
    return [file_of(run) for run in runs]
