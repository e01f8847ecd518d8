"""MLflow's SQLite store, which holds many runs. Each goes by the path of the file, a `#` and its id."""

import math
import os
import re
import sys
import time
import zlib
from collections import defaultdict
from contextlib import suppress
from typing import Any, Dict, List, Optional, Tuple

from svigil.backend.probe.runtime.wire import raw
from svigil.backend.probe.trackers import sqlite_rows
from svigil.backend.probe.trackers.log_pairs import metrics_first
from svigil.backend.probe.trackers.points import MOST_METRICS, Point, thinned
from svigil.backend.probe.trackers.sqlite_pages import MALFORMED, BusyError

FORMAT = "mlflow_db"
FILE_NAME = re.compile(r"(?i).*ml(?:flow|runs).*\.(?:db|sqlite3?)")
MOST_PARAMETERS = 500
LONGEST_VALUE = 200
SMALL_PAGE = 4096  # bytes; in a smaller one, the end of a metric's row may lie elsewhere
_HEX = re.compile(rb"[0-9a-f]{32,}")
_MADE_UP_NAME = re.compile(r"[a-z]+-[a-z]+-\d{1,3}")
_SLURM_ID = re.compile(r"(?i)(?:.*slurm[._/-]?)?(array[._-]?)?(job|task)[._-]?id")


def changed_at(path: str) -> float:
    return max(at for _, at in _stamp(path))


def runs_in(path: str, since: float) -> List[Dict[str, Any]]:
    """The runs that have logged a metric since then, as `run_folders.find` gives them."""
    tables = sqlite_rows.tables_of(path)
    logged: Dict[str, float] = {}
    for run, milliseconds in sqlite_rows.rows(tables["latest_metrics"], "run_uuid", "timestamp"):
        if (milliseconds or 0) / 1000 >= since:
            logged[run] = max(logged.get(run, 0), milliseconds / 1000)
    if not logged:
        return []
    parameters, tags = (_pairs(tables[name], logged) for name in ("params", "tags"))
    columns = "run_uuid", "name", "start_time", "lifecycle_stage"
    return [
        {
            # A name that the user chose may tell whose run it is, as that of a folder does.
            "folder": "/".join([path, run] + ([name.replace("/", "_")] if _is_chosen(name) else [])),
            "format": FORMAT,
            "files": [("{}#{}".format(path, run), logged[run])],
            "began": started / 1000 if started else None,
            "parameters": parameters[run],
            "task_id": _task_id({**parameters[run], **tags[run]}),
        }
        for run, name, started, stage in sqlite_rows.rows(tables["runs"], *columns)
        if run in logged and stage != "deleted"
    ]


def follow(wanted: List[Dict[str, Any]], until: Optional[float], deadline: float) -> Dict[str, Dict[str, Any]]:
    """What is new in each run, as `metric_files.follow` gives it. One pass over a store serves all of its runs."""
    stores: Dict[str, Dict[str, Dict[str, Any]]] = defaultdict(dict)
    for each in wanted:
        path, _, run = each["path"].rpartition("#")
        stores[path][run] = each["place"]
    news = {}
    for path, places in stores.items():
        try:
            found = _follow(path, places, math.inf if until is None else until, deadline)
        except (OSError, *MALFORMED) as error:
            found = {run: {"place": place, "problem": _problem(error)} for run, place in places.items()}
        news.update({"{}#{}".format(path, run): each for run, each in found.items()})
    return news


def _follow(path: str, places: Dict[str, Dict[str, Any]], until: float, deadline: float) -> Dict[str, Dict[str, Any]]:
    """A place is the id of the last row that has been dealt with, and that row's checksum."""
    stamp = _stamp(path)
    limit = until if until < math.inf else None
    news: Dict[str, Dict[str, Any]] = {
        run: {"place": place}
        for run, place in places.items()
        if place.get("stamp") == [stamp, limit if place.get("halted") else None]
    }
    rows = {run: tuple(place.get("row", (0, 0))) for run, place in places.items() if run not in news}
    if not rows:
        return news
    table = sqlite_rows.tables_of(path)["metrics"]
    # `mlflow gc` frees ids for new rows, and VACUUM gives each row another.
    moved = {row for row in set(rows.values()) if row[0] and _row_after(table, row[0] - 1) != row}
    starts = {run: (0, 0) if row in moved else row for run, row in rows.items()}
    points, halts, reached, more = _scan(table, {run: row[0] for run, row in starts.items()}, until, deadline)
    for run, start in starts.items():
        is_halted = run in halts
        row = max(start, halts.get(run) or reached)
        times = [point[1] for curve in points[run].values() for point in curve[-1:]]
        news[run] = {
            "place": {
                "row": row,
                "halted": is_halted,
                "stamp": None if more and not is_halted else [stamp, limit if is_halted else None],
                "at": max([*times, places[run].get("at", 0)]),
            },
            "curves": {name: thinned(points[run][name]) for name in metrics_first(points[run])[:MOST_METRICS]},
            "more": more and not is_halted,
            "rewritten": rows[run] in moved,
        }
        news[run]["changed_at"] = news[run]["place"]["at"]  # the file's own date is also that of the other runs
    return news


def _scan(
    table: sqlite_rows.Table, starts: Dict[str, int], until: float, deadline: float
) -> Tuple[Dict[str, Dict[str, List[Point]]], Dict[str, Tuple[int, int]], Tuple[int, int], bool]:
    """Return the points of each run, the row before its first one past `until`, the last row, and whether more wait."""
    owner = [table.columns.index("run_uuid")]
    places = [table.columns.index(name) for name in ("key", "step", "timestamp", "value", "is_nan")]
    points: Dict[str, Dict[str, List[Point]]] = {run: defaultdict(list) for run in starts}
    halts: Dict[str, Tuple[int, int]] = {}
    after = min(starts.values())
    last = (0, b"")
    runs = {run.encode() for run in starts}

    def names_a_run(page: bytes) -> bool:
        """Most pages of a large store are other runs'. An id stands between bytes that may look like more of it."""
        texts = set(_HEX.findall(page))
        ids = (text[at : at + 32] for text in texts for at in range(len(text) - 31))
        return len(page) < SMALL_PAGE or not runs.isdisjoint(ids)

    while True:
        records, more = sqlite_rows.records_after(table, last[0] or after, may_matter=names_a_run)
        for row, record in records:
            [run] = sqlite_rows.values(record, owner)
            if row > starts.get(run, row):
                name, step, milliseconds, value, is_nan = sqlite_rows.values(record, places)
                if step <= until:
                    points[run][name].append((step, milliseconds / 1000, math.nan if is_nan else _number(value)))
                elif run not in halts:
                    halts[run] = last[0], zlib.crc32(last[1])
            last = row, record
        if not more or time.monotonic() > deadline:
            return points, halts, (last[0], zlib.crc32(last[1])), more


def _row_after(table: sqlite_rows.Table, row: int) -> Optional[Tuple[int, int]]:
    return next(((own, zlib.crc32(record)) for own, record in sqlite_rows.records_after(table, row, 2)[0]), None)


def _number(value: float) -> float:
    """MLflow stores an infinity as the largest number that there is."""
    return math.copysign(math.inf, value) if abs(value) >= sys.float_info.max else float(value)


def _stamp(path: str) -> List[List[float]]:
    statuses = [os.stat(raw(path))]
    for suffix in ("-wal", "-journal"):
        with suppress(OSError):
            statuses.append(os.stat(raw(os.path.realpath(path) + suffix)))
    return [[status.st_size, status.st_mtime] for status in statuses]


def _pairs(table: sqlite_rows.Table, runs: Dict[str, float]) -> Dict[str, Dict[str, str]]:
    pairs: Dict[str, Dict[str, str]] = {run: {} for run in runs}
    for run, name, value in sqlite_rows.rows(table, "run_uuid", "key", "value"):
        if run in pairs and len(pairs[run]) < MOST_PARAMETERS and value is not None and len(value) <= LONGEST_VALUE:
            pairs[run][name] = value
    return pairs


def _is_chosen(name: Optional[str]) -> bool:
    return bool(name and not _MADE_UP_NAME.fullmatch(name))


def _task_id(pairs: Dict[str, str]) -> str:
    """Return the id that the run has noted under a name like `slurm_job_id`, or `SLURM_ARRAY_TASK_ID` and its like."""
    found = ((_SLURM_ID.fullmatch(name), value) for name, value in pairs.items() if re.search("(?i)slurm", name))
    ids = {(bool(kind.group(1)), kind.group(2).lower()): value for kind, value in found if kind}
    if (True, "job") in ids and (True, "task") in ids:
        return "{}_{}".format(ids[True, "job"], ids[True, "task"])
    return ids.get((False, "job"), "")


def _problem(error: Exception) -> str:
    if isinstance(error, BusyError):
        return "it changes faster than it can be read"
    return error.strerror or str(error) if isinstance(error, OSError) else "it is damaged, or no store of MLflow's"
