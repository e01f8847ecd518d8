"""What a running job's batch script was started with."""

import os
from contextlib import suppress
from typing import Any, Dict, Iterator, List, Tuple

from svigil.backend.probe.host import variables
from svigil.backend.probe.node import processes
from svigil.backend.probe.node.processes import CLUSTER, MARK, read

_PLACE = ("SLURM_JOB_ID", "SLURMD_NODENAME")


def started_with() -> Iterator[Dict[str, Any]]:
    """Its environment, and its arguments unless it has made way for another program. Nothing on the other nodes."""
    found: List[Tuple[int, int, Dict[str, str]]] = []
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with suppress(OSError):
            if os.stat("/proc/" + pid).st_uid == os.getuid():
                environment = processes.environment(pid)
                if _is_of_the_script(environment):
                    born = int(read("/proc/{}/stat".format(pid)).rpartition(b") ")[2].split()[19])
                    found.append((born, int(pid), environment))
    if found:
        _, oldest, environment = min(found)
        words = processes.words(str(oldest), "cmdline")
        script = next((place for place, word in enumerate(words) if word.endswith("/slurm_script")), None)
        yield {
            "environment": variables.described(environment),
            "arguments": None if script is None else words[script + 1 :],
        }


def _is_of_the_script(environment: Dict[str, str]) -> bool:
    """Slurm sets ENVIRONMENT for the script alone. The tasks of its steps inherit that, but are younger."""
    is_here = all(environment.get(name) == os.environ.get(name) for name in _PLACE)
    is_here = is_here and environment.get("SLURM_CLUSTER_NAME") in (None, os.environ.get(CLUSTER))
    return is_here and environment.get("ENVIRONMENT") == "BATCH" and MARK not in environment
