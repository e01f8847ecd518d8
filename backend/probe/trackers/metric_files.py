"""Follows files of metrics, and reduces them where they lie."""

import math
import os
import time
import zlib
from typing import Any, Callable, Dict, List, Optional

from svigil.backend.probe.host.files import open_regular
from svigil.backend.probe.trackers import (
    lightning_csv,
    log_pairs,
    mlflow,
    mlflow_db,
    tensorboard,
    trainer_state,
    wandb_history,
)
from svigil.backend.probe.trackers.points import MOST_METRICS, Block, Point, thinned

FORMATS: Dict[str, Callable[[Block], None]] = {
    "wandb": wandb_history.parse,
    "wandb_sampled": wandb_history.parse_sampled,
    "tensorboard": tensorboard.parse,
    "csv": lightning_csv.parse,
    "trainer_state": trainer_state.parse,
    "mlflow": mlflow.parse,
    "log": log_pairs.parse,
}
BLOCK = 2 << 20
LARGEST_STATE = 32 << 20
HEAD = 16 << 10
KNOWN_BY = 512  # the bytes at a file's start by which a rewrite shows
SECONDS = 1.0  # of one call


def follow(wanted: List[Dict[str, Any]], until: Optional[float]) -> List[Dict[str, Any]]:
    """What is new in each file, up to the step `until`. Those that there was no time for are left off the end.

    Each is given by its `path`, its `format`, and the `place` that the last call gave.
    """
    deadline = time.monotonic() + SECONDS
    news: List[Dict[str, Any]] = []
    of_stores = mlflow_db.follow([file for file in wanted if file["format"] == mlflow_db.FORMAT], until, deadline)
    for file in wanted:
        if file["path"] in of_stores:
            news.append(of_stores[file["path"]])
            continue
        if news and time.monotonic() > deadline:
            break
        try:
            news.append(_read(file["path"], file["format"], file["place"], until))
        except OSError as error:
            news.append({"place": file["place"], "problem": error.strerror or str(error)})
    return news


def _read(path: str, kind: str, place: Dict[str, Any], until: Optional[float]) -> Dict[str, Any]:
    offset = place.get("offset", 0)
    with open_regular(path) as file:
        status = os.fstat(file.fileno())
        stamp = [status.st_size, status.st_mtime, until if place.get("halted") else None]
        if stamp == place.get("stamp"):
            return {"place": place}
        head = os.pread(file.fileno(), HEAD, 0)
        is_other = status.st_size < offset or zlib.crc32(head[: min(offset, KNOWN_BY)]) != place.get("head", 0)
        is_rewritten = bool(offset) and (is_other or kind == "trainer_state")
        offset = 0 if is_rewritten else offset
        most = LARGEST_STATE if kind == "trainer_state" else BLOCK
        block = Block(
            path,
            os.pread(file.fileno(), most, offset),
            offset,
            head,
            status.st_size,
            place.get("step") if offset else None,
        )
        ends_in_zeros = os.pread(file.fileno(), 1, max(0, status.st_size - 1)) == b"\0"
    block.facts = dict(place.get("facts", {})) if offset else {}
    FORMATS[kind](block)
    # NFS can show a file's new size before its new bytes, which are zeros until then. Its dates need not change again.
    is_unwritten = ends_in_zeros and block.data[block.used :].endswith(b"\0")
    is_full = len(block.data) == most and not (is_unwritten and not block.used)
    if is_full and not block.used:  # one line or record that no block holds
        block.used = most
    halted = until is not None and any(point[0] > until for points in block.points.values() for point in points)
    curves = curves_of(block, math.inf if until is None else until)
    # A block that goes past `until` is read again once that has moved on.
    reached = offset if halted else offset + block.used
    more = is_full and not halted
    return {
        "place": {
            "offset": reached,
            "head": zlib.crc32(head[: min(reached, KNOWN_BY)]),
            "step": place.get("step") if halted and offset else block.step,
            "facts": block.facts,
            "halted": halted,
            "stamp": None if more or is_unwritten else [status.st_size, status.st_mtime, until if halted else None],
        },
        "curves": curves,
        "parameters": block.parameters,
        "changed_at": status.st_mtime,
        "more": more,
        "rewritten": is_rewritten,
        "damaged": block.damaged,
        "cut": not more and kind != "log" and offset + block.used < status.st_size,
    }


def curves_of(block: Block, until: float = math.inf) -> Dict[str, List[Point]]:
    """Return its curves, thinned."""
    names = log_pairs.metrics_first(block.points)
    curves = {name: _reduced(block, block.points[name], until) for name in names[:MOST_METRICS]}
    return {name: curves[name] for name in block.points if curves.get(name)}


def _reduced(block: Block, points: List[Point], until: float) -> List[Point]:
    if until < math.inf:
        points = [point for point in points if point[0] <= until]
    while True:
        kept = thinned(points)
        broken = {point for point in kept if block.is_whole and not block.is_whole(point)}
        if not broken:
            return [point[:3] for point in kept if math.isfinite(point[0] + point[1])]
        block.damaged = True
        points = [point for point in points if point not in broken]
