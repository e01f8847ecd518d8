"""Runs a command at most once, however often it is asked for: the first request leaves a receipt for the others."""

import json
import os
import time
from contextlib import suppress
from typing import Any, Callable, Dict, Optional

from svigil.backend.probe.host import commands, records
from svigil.backend.probe.runtime.wire import raw
from svigil.backend.probe.secrets import masked

OUTCOME = "outcome.json"
UNKNOWN = {"status": None, "stdout": "", "stderr": "it was begun, but how it ended was not recorded"}
WITHDRAWN = {"status": 1, "stdout": "", "stderr": "it was withdrawn before it began"}


def run_once(
    folder: str, files: Dict[str, Optional[bytes]], timeout: float, keep_files: bool = True, **command: Any
) -> Dict[str, Any]:
    """Like `commands.run`. `files` are put into `folder`/files first."""
    records.write(os.path.join(folder, "files"), files)
    try:
        return _run_or_await(folder, timeout, lambda: commands.run(timeout=timeout, **command))
    finally:
        if not keep_files:
            with suppress(OSError):
                records.write(os.path.join(folder, "files"), dict.fromkeys(files))


def withdraw(folder: str, timeout: float) -> Dict[str, Any]:
    """How the command ended, without ever running it. One that was not begun fails, now and for any later request."""
    records.make_private(raw(folder))
    return _run_or_await(folder, timeout, lambda: WITHDRAWN)


def _run_or_await(folder: str, timeout: float, run: Callable[[], Dict[str, Any]]) -> Dict[str, Any]:
    claim = raw(os.path.join(folder, "claim"))
    try:
        os.mkdir(claim, 0o700)
    except FileExistsError:
        return _awaited(folder, min(time.time(), os.stat(claim).st_mtime) + timeout + 5)
    outcome = run()
    with suppress(OSError):
        records.write(folder, {OUTCOME: json.dumps(masked(outcome)).encode()})
    return outcome


def _awaited(folder: str, deadline: float) -> Dict[str, Any]:
    while True:
        for data in records.read(folder, [OUTCOME]).values():
            return dict(json.loads(data.decode()))
        if time.time() > deadline:
            return UNKNOWN
        time.sleep(0.25)
