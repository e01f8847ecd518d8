"""Tells which folder of a Hydra sweep is which Slurm task's."""

import os
import re
from contextlib import suppress
from typing import Dict, List

from svigil.backend.probe.host.files import open_regular
from svigil.backend.probe.runtime.wire import raw, unraw

MOST_RUNS = 5000
LONGEST = 1 << 18
_JOB_ID = re.compile(rb"""^  job:\n(?:    .*\n)*?    id: ['"]?([\d_]+)""", re.MULTILINE)


def run_folders(sweep: str, known: List[str]) -> Dict[str, str]:
    """By task id, but for the folders in `known`. A folder's number is not the array index if runs go in batches."""
    names: List[str] = []
    with suppress(OSError):
        names = [unraw(name) for name in os.listdir(raw(sweep))[:MOST_RUNS]]
    found = {}
    for folder in {os.path.join(sweep, name) for name in names}.difference(known):
        with suppress(OSError), open_regular(os.path.join(folder, ".hydra", "hydra.yaml")) as file:
            job = _JOB_ID.search(file.read(LONGEST))
            if job:
                found[job.group(1).decode()] = folder
    return found
