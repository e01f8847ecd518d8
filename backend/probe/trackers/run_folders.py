"""Finds the folders that hold a run's metrics, with a bounded number of calls to the filesystem."""

import os
import re
import time
from collections import deque
from contextlib import suppress
from typing import Any, Dict, List, Optional, Tuple

from svigil.backend.probe.host import files
from svigil.backend.probe.runtime.wire import raw, unraw

DEEPEST = 7
SECONDS = 10
LONGEST_NOTE = 64 << 10
LOG_HEAD = 32 << 10
_EVENTS = re.compile(r"events\.out\.tfevents\.(\d+)\.([^.]*)")
_CHECKPOINT = re.compile(r"checkpoint-(\d+)")
_NEVER = re.compile(r"\..*|wandb|__pycache__|site-packages|node_modules|.*conda\d*|.*forge\d*|v?envs?|artifacts")
_LIKELY = re.compile(
    r"(?i)run|log|out|result|exp|tb|tensorboard|sweep|version|checkpoint|ckpt|save|\d{4}-\d\d-\d\d|^\d{1,18}$"
)
_PATH = re.compile(r"[\w.=+@~-]*(?:/[\w.=+@,~-]+)+")


def find(roots: List[str], since: float, budget: int) -> Dict[str, Any]:
    """The runs that have changed since then, whether the search came to its end, and how many names it listed."""
    runs: List[Dict[str, Any]] = []
    waiting = deque((root, 0) for root in roots)
    seen = set()
    cost = 0
    deadline = time.monotonic() + SECONDS
    while waiting and cost < budget and time.monotonic() < deadline:
        folder, depth = waiting.popleft()
        if folder in seen:
            continue
        seen.add(folder)
        names, folders = _listing(folder, budget - cost)
        cost += 1 + len(names) + len(folders)
        here = _runs_in(folder, names, folders, since)
        runs += here
        if depth < DEEPEST and not any(run["format"] == "mlflow" for run in here):
            for name in folders:
                if _is_worth_a_look(folder, name, depth, since):
                    waiting.append((os.path.join(folder, name), depth + 1))
    return {"runs": runs, "is_whole": not waiting and cost < budget, "cost": cost}


def notes(paths: List[str]) -> Dict[str, str]:
    """The text of small files of parameters. A folder stands for its files."""
    found = {}
    for path in paths:
        for each in [os.path.join(os.path.dirname(path), name) for name in _files_under(*os.path.split(path))] or [
            path
        ]:
            with suppress(OSError):
                found[each] = unraw(files.read(each, 0, LONGEST_NOTE)["data"])
    return found


def paths_in(logs: List[str]) -> Dict[str, List[str]]:
    """What looks like a path, at the start of each log."""
    found = {}
    for log in logs:
        with suppress(OSError):
            text = unraw(files.read(log, 0, LOG_HEAD)["data"])
            found[log] = sorted({path.rstrip(".,") for path in _PATH.findall(text) if re.search("[a-z]{2}", path)})[:50]
    return found


def _is_worth_a_look(parent: str, name: str, depth: int, since: float) -> bool:
    """A data set has many folders, but old ones with other names."""
    if _NEVER.fullmatch(name) or _CHECKPOINT.fullmatch(name):
        return False
    if depth < 1 or (depth < 3 and _LIKELY.search(name) and not name.startswith("version_")):
        return True
    return (_changed_at(os.path.join(parent, name)) or 0) >= since


def _runs_in(folder: str, names: List[str], folders: List[str], since: float) -> List[Dict[str, Any]]:
    def run(kind: str, own: List[str], began: Optional[float] = None, host: str = "", noted: str = "") -> None:
        timed = [(path, _changed_at(path) or 0) for path in (os.path.join(folder, name) for name in own)]
        if any(at >= since for _, at in timed):
            note = os.path.join(folder, noted) if noted in names or noted in folders else ""
            found.append({"folder": folder, "format": kind, "files": timed, "began": began, "host": host, "note": note})

    found: List[Dict[str, Any]] = []
    for events in filter(None, map(_EVENTS.match, names)):
        run("tensorboard", [events.string], float(events.group(1)), events.group(2), "hparams.yaml")
    if "metrics.csv" in names:
        run("csv", ["metrics.csv"], _changed_at(os.path.join(folder, "hparams.yaml")), noted="hparams.yaml")
    saved = sorted((int(each.group(1)), each.string) for each in map(_CHECKPOINT.fullmatch, folders) if each)
    states = [name + "/trainer_state.json" for _, name in saved[-2:]]
    states += [name for name in names if name == "trainer_state.json"]
    newest = max(((_changed_at(os.path.join(folder, name)) or 0, name) for name in states), default=None)
    if newest:
        run("trainer_state", [newest[1]])
    if "meta.yaml" in names and "metrics" in folders:
        meta = os.path.join(folder, "meta.yaml")
        began = re.search(r"(?m)^start_time: (\d+)", notes([meta]).get(meta, ""))
        run("mlflow", _files_under(folder, "metrics"), int(began.group(1)) / 1000 if began else None, noted="params")
    return found


def _files_under(folder: str, name: str) -> List[str]:
    names, folders = _listing(os.path.join(folder, name), 500)
    below = folders if name.count("/") < 2 else []
    return [name + "/" + each for each in names] + [
        f for each in below for f in _files_under(folder, name + "/" + each)
    ]


def _listing(folder: str, most: int) -> Tuple[List[str], List[str]]:
    """Its files and its folders."""
    names: List[str] = []
    folders: List[str] = []
    with suppress(OSError, ValueError), os.scandir(raw(folder)) as entries:
        for _, entry in zip(range(most), entries):
            (folders if entry.is_dir() else names).append(unraw(entry.name))
    return sorted(names), sorted(folders)


def _changed_at(path: str) -> Optional[float]:
    try:
        return os.stat(raw(path)).st_mtime
    except (OSError, ValueError):
        return None
