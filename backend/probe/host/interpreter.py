"""Which Python a job ran, as far as its logs tell."""

import os
import re
from contextlib import suppress
from typing import List

from svigil.backend.probe.host import files
from svigil.backend.probe.runtime.wire import unraw
from svigil.backend.probe.trackers import wandb_files

PIECE = 128 << 10  # of each end of a log
_RUN = re.compile(r"(?m)^wandb: .*?(\S*wandb/(?:offline-)?run-\d{8}_\d{6}-[\w-]+)")
_LIBRARY = re.compile(r"""(?m)(?:File "|^)(/[^"\n:]*?)/lib(?:64)?/python\d\.\d+/((?:site|dist)-packages/)?""")


def prefix(logs: List[str], directory: str) -> str:
    """The folder of its installation or environment, such as `/opt/conda/envs/train`."""
    text = ""
    for path in logs:
        with suppress(OSError):
            text += "\n".join(unraw(files.read(path, start, PIECE)["data"]) for start in (0, -PIECE))
    for run in _RUN.findall(text)[-1:]:
        executable = wandb_files.executable(os.path.join(directory, run))
        if executable:
            return os.path.dirname(os.path.dirname(executable))
    # A virtual environment has only the packages, and shares the standard library.
    named = [(bool(packages), folder) for folder, packages in _LIBRARY.findall(text) if not folder.endswith("/.local")]
    return str(max(named, key=lambda each: each[0])[1]) if named else ""
