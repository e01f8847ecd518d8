"""What a running job's batch script was started with."""

import os
from contextlib import suppress
from typing import Any, Dict, Iterator, List, Optional, Tuple

from svigil.backend.probe.host import variables
from svigil.backend.probe.node import processes
from svigil.backend.probe.node.processes import CLUSTER, MARK, read

_PLACE = ("SLURM_JOB_ID", "SLURMD_NODENAME")


def started_with() -> Iterator[Dict[str, Any]]:
    """Its environment, and its arguments unless it has made way for another program. Nothing on the other nodes."""
    for pid, environment in _scripts(os.environ.get(CLUSTER)):
        if all(environment.get(name) == os.environ.get(name) for name in _PLACE):
            yield _described(pid, environment)
            return


def on_this_host(job_ids: List[str], cluster: str) -> Dict[str, Dict[str, Any]]:
    """Like `started_with`, from outside, for those of the jobs whose scripts run here.

    By raw job id, and for only one task of each array.
    """
    found: Dict[str, Dict[str, Any]] = {}
    wanted = set(job_ids)
    arrays = set()
    for pid, environment in _scripts(cluster):
        job_id = environment.get("SLURM_JOB_ID", "")
        array = environment.get("SLURM_ARRAY_JOB_ID", job_id)
        if job_id in wanted and array not in arrays:
            with suppress(OSError):
                # Only the script's own process is sure to have the environment as it was submitted.
                described = _described(pid, environment)
                if described["arguments"] is not None:
                    found[job_id] = described
                    arrays.add(array)
    return found


def _scripts(cluster: Optional[str]) -> List[Tuple[str, Dict[str, str]]]:
    """Return the user's processes that belong to a batch script, with their environments, oldest first."""
    found = []
    for pid in filter(str.isdigit, os.listdir("/proc") if os.path.isdir("/proc") else ()):
        with suppress(OSError):
            if os.stat("/proc/" + pid).st_uid == os.getuid():
                environment = processes.environment(pid)
                # Slurm sets ENVIRONMENT for the script alone. The tasks of its steps inherit that, but are younger.
                is_of_a_script = environment.get("ENVIRONMENT") == "BATCH" and MARK not in environment
                if is_of_a_script and environment.get("SLURM_CLUSTER_NAME") in (None, cluster):
                    born = int(read("/proc/{}/stat".format(pid)).rpartition(b") ")[2].split()[19])
                    found.append((born, int(pid), environment))
    return [(str(pid), environment) for _, pid, environment in sorted(found)]


def _described(pid: str, environment: Dict[str, str]) -> Dict[str, Any]:
    words = processes.words(pid, "cmdline")
    script = next((place for place, word in enumerate(words) if word.endswith("/slurm_script")), None)
    return {
        "environment": variables.described(environment),
        "arguments": None if script is None else words[script + 1 :],
    }
