"""Reads a log on this machine, with the probe's own code."""

import gzip
import io
import os
import shutil
import sys
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from svigil.backend.config.logs import LogSettings
from svigil.backend.errors import InputError
from svigil.backend.logs.log import Log, sought
from svigil.backend.probe.logs import scan

BUDGET = 384 << 10  # the bytes that progress is read from; errors are sought in all


def read_file(path: Path, settings: LogSettings) -> tuple[Log, list[str]]:
    """The whole log, and the user's patterns that ran away. `-` is standard input. For the main thread only."""
    try:
        with _as_plain_file(path) as plain:
            log = Log(str(plain), settings)
            wanted = sought(settings)
            [[report]] = scan.read([log.request(BUDGET)], wanted, 0)
            log.take(report, 0, final=True)
            runaways = report.get("runaways", [])
            while log.backlog:
                part = log.next_slice()
                log.take_slice(part, report := scan.search(log.path, part.start, part.stop, wanted))
                runaways += report.get("runaways", [])
    except (OSError, EOFError, zlib.error) as error:
        reason = getattr(error, "strerror", None) or error
        raise InputError(f"Cannot read {path}: {reason}", "Give the path of a log file, or a job id.") from None
    if log.problem:
        raise InputError(f"Cannot read {path}: {log.problem}", "Give the path of a log file, or a job id.")
    return log, runaways


def find_beside(log: Path, name: str) -> Path | None:
    """A file that a log names. Snakemake runs in the log's folder, or keeps its own log two folders below."""
    folders = [*log.absolute().parents[:3], Path()] if name else []
    return next((folder / name for folder in folders if os.path.isfile(folder / name)), None)


@contextmanager
def _as_plain_file(path: Path) -> Iterator[Path]:
    """A pipe, a gzip file and UTF-16, which PowerShell's `>` writes, are read from a copy."""
    if path.is_char_device():
        raise OSError("it is a device")
    with open(sys.stdin.fileno() if str(path) == "-" else path, "rb", closefd=str(path) != "-") as file:
        magic = file.peek(2)[:2]
        source: IO[bytes] | gzip.GzipFile = gzip.GzipFile(fileobj=file) if magic == b"\x1f\x8b" else file
        wide = magic in (b"\xff\xfe", b"\xfe\xff")
        if source is file and not wide and path.is_file() and str(path) != "-":
            yield path
            return
        with tempfile.NamedTemporaryFile(prefix="svigil-") as copy:
            if wide:
                text = io.TextIOWrapper(file, "utf-16", "replace", newline="")
                copy.writelines(block.encode() for block in iter(lambda: text.read(1 << 20), ""))
            else:
                shutil.copyfileobj(source, copy)
            copy.flush()
            yield Path(copy.name)
