"""Finds the folders that hold a run's metrics, with a bounded number of calls to the filesystem."""

import os
import re
import time
from collections import deque
from contextlib import suppress
from typing import Any, Deque, Dict, List, Optional, Tuple

from svigil.backend.probe.host import files
from svigil.backend.probe.host.files import status_of
from svigil.backend.probe.runtime.wire import raw, unraw
from svigil.backend.probe.trackers import mlflow_db
from svigil.backend.probe.trackers.sqlite_pages import MALFORMED

DEEPEST = 7
SECONDS = 10
OLD_SHARE = 0.2  # of the budget, for the folders whose dates are old
WIDEST_OLD = 200  # names; an old folder with more is taken for a data set
LONGEST_NOTE = 64 << 10
LOG_HEAD = 32 << 10
_EVENTS = re.compile(r"events\.out\.tfevents\.(\d+)\.([^.]*)")
_CHECKPOINT = re.compile(r"checkpoint-(\d+)")
_NEVER = re.compile(r"\..*|wandb|__pycache__|site-packages|node_modules|.*conda\d*|.*forge\d*|v?envs?|artifacts")
_LIKELY = re.compile(
    r"(?i)run|log|out|result|exp|tb|tensorboard|sweep|version|checkpoint|ckpt|save|\d{4}-\d\d-\d\d|^\d{1,18}$"
)
_PATH = re.compile(r"(?<![\w.=+@~-])[\w.=+@~-]*(?:/[\w.=+@,~-]+)+")


def find(roots: List[str], since: float, budget: int, stores: List[str]) -> Dict[str, Any]:
    """The runs that have changed since then, whether the search came to its end, and how many names it listed.

    `stores` are MLflow's SQLite files, where they are known. A folder's date tells only of the names right in it,
    so a new run may lie below old folders. Those are searched last, and only for a share of the budget.
    """
    runs: List[Dict[str, Any]] = []
    waiting = deque((root, 0) for root in roots)
    old: Deque[Tuple[str, int]] = deque()
    stores = list(stores)
    seen = set()
    cost = 0
    spare = budget * OLD_SHARE
    deadline = time.monotonic() + SECONDS
    while (waiting or (old and spare > 0)) and cost < budget and time.monotonic() < deadline:
        is_old = not waiting
        folder, depth = (waiting or old).popleft()
        if folder in seen:
            continue
        seen.add(folder)
        names, folders = _listing(folder, min(budget - cost, WIDEST_OLD if is_old else budget))
        cost += 1 + len(names) + len(folders)
        spare -= is_old * (1 + len(names) + len(folders))
        here = _runs_in(folder, names, folders, since)
        runs += here
        stores += [os.path.join(folder, name) for name in names if mlflow_db.FILE_NAME.fullmatch(name)]
        is_data = is_old and len(names) + len(folders) >= WIDEST_OLD
        if depth < DEEPEST and not is_data and not any(run["format"] == "mlflow" for run in here):
            for name in (name for name in folders if not _NEVER.fullmatch(name) and not _CHECKPOINT.fullmatch(name)):
                path = os.path.join(folder, name)
                status = None if _is_likely(name, depth) else status_of(path)
                if not status or status.st_mtime >= since:
                    waiting.append((path, depth + 1))
                elif _may_hide_a_run(name, status):
                    # What lies below a name like `outputs` goes first.
                    (old.appendleft if _is_below_an_output(path, depth + 1) else old.append)((path, depth + 1))
    of_stores, unread = _runs_in_stores(stores, since)
    return {"runs": runs + of_stores, "is_whole": not waiting and cost < budget, "cost": cost, "unread": unread}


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


def _is_likely(name: str, depth: int) -> bool:
    """Whether a folder is worth a look whatever its date. A data set has many folders, but with other names."""
    return depth < 1 or (depth < 3 and bool(_LIKELY.search(name)) and not name.startswith("version_"))


def _may_hide_a_run(name: str, status: os.stat_result) -> bool:
    """Whether an old folder may have a new one below it. On most filesystems, one with no folders has two links."""
    return status.st_nlink != 2 and not name.startswith("version_")


def _is_below_an_output(path: str, depth: int) -> bool:
    return any(_LIKELY.search(name) and not name.isdecimal() for name in path.split("/")[-depth:])


def _runs_in_stores(paths: List[str], since: float) -> Tuple[List[Dict[str, Any]], List[str]]:
    """Their runs, and the paths of those that cannot be read."""
    runs = []
    unread = []
    for path in {os.path.realpath(path): path for path in paths}.values():
        try:
            runs += mlflow_db.runs_in(path, since) if mlflow_db.changed_at(path) >= since else []
        except FileNotFoundError:
            pass  # the run has yet to make it
        except (OSError, *MALFORMED):
            unread.append(path)
    return runs, unread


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
    status = status_of(path)
    return status.st_mtime if status else None
