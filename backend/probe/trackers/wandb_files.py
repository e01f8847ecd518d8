"""Finds wandb's run folders and follows their files."""

import json
import math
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
BUDGET = 8 << 20  # bytes in one call
ROWS = 100  # of one kind, in one call
MOST_METRICS = 40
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


def follow(offsets: Dict[str, int]) -> Dict[str, Dict[str, Any]]:
    """What each run's file holds from its offset on. Those that the budget does not reach are left out."""
    news = {}
    budget = BUDGET
    for run, offset in offsets.items():
        if budget > 0:
            try:
                news[run] = _read(run, offset)
                budget -= news[run]["offset"] - offset
            except OSError as error:
                news[run] = {"offset": offset, "problem": error.strerror or str(error)}
    return news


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


def row(values: Dict[str, Any]) -> Dict[str, float]:
    """Of very many metrics, the counters and losses."""
    found = numbers(values)
    names = sorted(found, key=lambda name: (not re.search("^_|step|iter|epoch", name), "loss" not in name, name))
    return {name: found[name] for name in names[:MOST_METRICS]}


def file_of(run: str) -> str:
    """Where its folder's name was taken, that has a number at its end, which the file's has not."""
    name = RUN_FOLDER.fullmatch(os.path.basename(run))
    run_id = name.group(2) if name else ""
    paths = ["{}/run-{}.wandb".format(run, each) for each in (run_id, re.sub(r"-\d+$", "", run_id))]
    return paths[1] if paths[0] != paths[1] and not os.path.exists(raw(paths[0])) else paths[0]


def files_of(runs: List[str]) -> List[str]:
    return [file_of(run) for run in runs]


def _read(run: str, offset: int) -> Dict[str, Any]:
    with open_regular(file_of(run)) as file:
        data = os.pread(file.fileno(), BUDGET, offset)
    news: Dict[str, Any] = {"offset": offset, "more": len(data) == BUDGET, "config": {}, "rows": []}
    news["in_blocks"] = (offset + len(data)) % wandb_format.BLOCK == 0
    if offset == 0:
        offset = len(wandb_format.MAGIC)
        if not wandb_format.MAGIC.startswith(data[:offset]):
            return {"offset": 0, "problem": "It is damaged, or in a format that svigil does not know"}
        data = data[offset:]
    # Decoding is the slow part, so history is thinned first. Length tells the rare kinds of row from the common.
    history: Dict[Tuple[int, bool], List[bytes]] = {}
    for record, news["offset"] in wandb_format.records(data, offset):
        news["damaged"] = news.get("damaged") or record is None
        try:
            kind, body = wandb_format.content(record or b"")
            if kind == "history":
                history.setdefault((int(6 * math.log2(len(body) + 1)), b"NaN" in body), []).append(body)
            elif kind == "run":
                facts = wandb_format.run(body)
                news["name"] = facts["name"]
                news["config"].update(parameters(facts["config"]))
            elif kind == "config":
                news["config"].update(parameters(wandb_format.items(body)))
            elif kind == "exit":
                news["exit_code"] = wandb_format.exit_code(body)
        except wandb_format.MALFORMED:
            news["damaged"] = True
    if news["more"] and news["offset"] <= offset:
        news["offset"] = (offset + BUDGET) // wandb_format.BLOCK * wandb_format.BLOCK  # past one huge record
    for bodies in history.values():
        for body in bodies[: -2 : 1 + len(bodies) // ROWS] + bodies[-2:]:
            with suppress(*wandb_format.MALFORMED):
                news["rows"].append(row(wandb_format.items(body)))
    return news
