"""Which environment variables a new job gets. A secret's value never leaves the machine that it is found on."""

import os
import re
from typing import Any, Dict, List, Mapping, Optional

from svigil.backend.probe.runtime.wire import unraw
from svigil.backend.probe.secrets import digest, is_secret

_SET_IN_A_JOB = ("SLURM_JOB_ID", "SLURM_JOBID", "SLURM_SUBMIT_DIR", "SLURMD_NODENAME")
_OF_A_JOB = re.compile(
    r"SLURM_(?:JOB|STEP|ARRAY_|MEM_PER_|NTASKS|NPROCS|NNODES|NODELIST|TASKS_PER_|TRES_|CPUS_|GPUS|HET_|PACK_)"
)
_OF_A_NODE = re.compile(
    r"(?:SLURM|SLURMD|PMIX?|SLINGSHOT)_|_SLURM_SPANK_|SRUN_(?:DEBUG|CPUS_PER_TASK)$|GPU_DEVICE_ORDINAL$|HOSTNAME$"
    r"|(?:CUDA|ROCR|HIP)_VISIBLE_DEVICES$|ZE_AFFINITY_MASK$|(?:BATCH_)?ENVIRONMENT$"
)
# Slurm reads these and never sets them, so they are the user's own even inside a job.
_SETTINGS = re.compile(r"SLURM_(?:CONF|CONF_SERVER|JWT|TIME_FORMAT|MPI_TYPE|ACCOUNT|PARTITION|QOS|UNBUFFEREDIO)$")
ELSEWHERE = ("SLURM_CLUSTERS", "SBATCH_CLUSTERS")  # sbatch would send the job to another cluster
# A rerun spells these out, or leaves them behind.
_OF_ONE_SUBMISSION = re.compile(r"SBATCH_(?:PARTITION|QOS|ACCOUNT|TIMELIMIT|ARRAY_INX|WAIT)$")
# What it takes to reach Slurm today.
_OF_THIS_LOGIN = ("SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_JWT", "KRB5CCNAME")


def without_allocation(variables: Mapping[str, str]) -> Dict[str, str]:
    """Less what describes the job in which they were found. In another job, that makes srun fail."""
    is_inside = any(name in variables for name in _SET_IN_A_JOB)
    job_id = variables.get("SLURM_JOB_ID", "")

    def stays(name: str, value: str) -> bool:
        if name in ELSEWHERE or _OF_A_JOB.match(name):
            return False
        if not is_inside or _SETTINGS.match(name):
            return True
        if name.endswith("ENVIRONMENT"):
            return value != "BATCH"
        is_scratch = re.search("TE?MP|SCRATCH|LOCAL|RUNTIME", name) and job_id in re.findall(r"\d+", value)
        return not is_scratch and not _OF_A_NODE.match(name)

    return {name: value for name, value in variables.items() if stays(name, value)}


def described(variables: Mapping[str, str]) -> Dict[str, Any]:
    """What may be shown and stored of an environment."""
    own = {name: value for name, value in without_allocation(variables).items() if name not in _OF_THIS_LOGIN}
    secrets = sorted(name for name, value in own.items() if is_secret(name, value))
    return {
        "variables": {name: value for name, value in own.items() if name not in secrets},
        "secrets": secrets,
        "digests": {name: digest(own[name]) for name in secrets},
    }


def present() -> Dict[str, Any]:
    return described(_own())


def of_a_new_login(names: List[str]) -> Dict[str, Any]:
    """Like `present`, for those of the names that a login shell sets and that this one has not changed."""
    from svigil.backend.probe.runtime import login_shell

    own = _own()
    login = login_shell.fresh_environment()
    return described({name: login[name] for name in names if name in login and own.get(name) in (None, login[name])})


def changed(digests: Dict[str, str]) -> List[str]:
    """Return the names of the secrets that this login has, with other values than those that the digests are of."""
    own = _own()
    return sorted(name for name, was in digests.items() if name in own and digest(own[name], like=was) != was)


def for_job(variables: Optional[Mapping[str, str]], secrets: List[str]) -> Dict[str, str]:
    """The environment in which to run sbatch: this login's, or an earlier job's with today's secrets."""
    own = _own()
    if variables is None:
        return without_allocation(own)
    kept = {name: value for name, value in variables.items() if not _OF_ONE_SUBMISSION.match(name)}
    return dict(kept, **{name: own[name] for name in (*secrets, *_OF_THIS_LOGIN) if name in own})


def _own() -> Dict[str, str]:
    return {unraw(name): unraw(value) for name, value in os.environb.items()}
