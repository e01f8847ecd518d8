"""`[clusters.NAME]`: how to reach a cluster, and its rules."""

from typing import Annotated, Literal

from svigil.backend.config.recovery import RecoverySettings
from svigil.backend.config.submit import StagingSettings
from svigil.backend.config.table import Duration, Table, about


class Profile(Table, frozen=True):
    host: Annotated[str | None, about("The ssh alias of the login host. Unset: this machine.")] = None
    ssh_config: Annotated[str | None, about("An ssh config file other than `~/.ssh/config`.")] = None
    transport: Annotated[
        Literal["auto", "ssh"], about("`auto` is asyncssh, or the system's ssh where only that will do.")
    ] = "auto"
    setup: Annotated[str | None, about("A line for your login shell, such as `module load slurm`.")] = None
    renew: Annotated[str | None, about("The command that renews your ssh certificate. Shown, never run.")] = None
    end_with_certificate: Annotated[bool, about("Close the link when the certificate expires.")] = False
    python: Annotated[str | None, about("The path of Python 3.6 or later on the login host.")] = None
    max_gpus: Annotated[int, about("The most GPUs that you may hold at once.", least=1)] | None = None
    max_time: Annotated[Duration | None, about("The longest time limit that a job may have.")] = None
    cpus_per_gpu: Annotated[int, about("The CPUs that come with one GPU.", least=1)] | None = None
    poll_floor: Annotated[Duration, about("The least time between timed queries to Slurm.")] = Duration(0)
    scratch: Annotated[str | None, about("Where scratch space is, such as `$SCRATCHDIR`.")] = None
    project: Annotated[str | None, about("Where project space is, such as `$PROJECTDIR`.")] = None
    recover: RecoverySettings = RecoverySettings()
    staging: StagingSettings = StagingSettings()
