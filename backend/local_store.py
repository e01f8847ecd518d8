"""Records on the user's own machine, for the little that is needed without a link.

`svigil status` reads them every few seconds, so this module imports next to nothing. That is why it is not in `store`.
"""

import json
import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from svigil.backend import clock
from svigil.backend.model.units import DAY

FORMAT = 1
KEEP_FOR = 60 * DAY  # Records are pruned at this age, here and on the cluster.


def local_state_dir() -> Path:
    home = os.environ.get("XDG_STATE_HOME", "")
    return Path(home if os.path.isabs(home) else os.path.expanduser("~/.local/state"), "svigil/local")


def encode(fields: Mapping[str, Any]) -> str:
    return json.dumps({"format": FORMAT, **fields})


def decode(data: bytes) -> dict[str, Any]:
    """Return the record's fields. Raise ValueError if it is corrupt or from another release."""
    try:
        record = json.loads(data)
    except RecursionError as error:
        raise ValueError(str(error)) from None
    if not isinstance(record, dict) or "format" not in record:
        raise ValueError("it is not a record")
    if record["format"] != FORMAT:
        raise ValueError("it is from another release")
    return record


def read_record(path: Path) -> dict[str, Any]:
    """Return the record's fields. Raise OSError if it cannot be read, and ValueError if it cannot be used."""
    return decode(path.read_bytes())


def write_record(path: Path, fields: Mapping[str, Any]) -> None:
    write_atomically(path, encode(fields).encode())


def write_atomically(path: Path, data: bytes) -> None:
    """Write a private file that is either as it was or complete, whenever the process dies."""
    path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        with open(draft, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(data)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def is_expired(path: Path) -> bool:
    return path.stat().st_mtime < clock.now() - KEEP_FOR


def prune_beside(kept: Path) -> None:
    """Remove the other records of this one's folder that have expired."""
    with suppress(OSError):
        for path in kept.parent.iterdir():
            if path != kept and is_expired(path):
                path.unlink()
