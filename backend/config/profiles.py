"""`[clusters.NAME]`: how to reach a cluster, its rules, what is rerun without asking, and where jobs are staged."""

from typing import Annotated, Literal

from svigil.backend.config.table import Duration, Table, about
from svigil.backend.model.units import HOUR


class RecoverySettings(Table, frozen=True):
    enabled: Annotated[bool, about("Recover whenever the monitor or `watch` runs, as with `--recover`.")] = False
    max_reruns: Annotated[int, about("How often one task may be run again, by anyone, before it is left.", least=1)] = 3
    preemption: Annotated[bool, about("Rerun a task that was preempted.")] = True
    node_failure: Annotated[bool, about("Rerun a task whose node failed, on another node.")] = True
    exit_codes: Annotated[tuple[int, ...], about("Exit codes by which a script says that its node is bad.")] = (77,)
    timeout: Annotated[bool, about("Rerun a task that timed out. Only for scripts that resume by themselves.")] = False
    within: Annotated[Duration, about("Leave alone what ended longer ago than this.")] = Duration(HOUR)


class StagingSettings(Table, frozen=True):
    directory: Annotated[
        str | None,
        about("Where each submission gets a folder. Unset: `svigil-jobs` in `scratch`, or else in your home."),
    ] = None
    storage_host: Annotated[str | None, about("The ssh alias that files go through. Unset: the login host.")] = None
    storage_directory: Annotated[
        str | None, about("The path of `directory` on the storage host, if it is mounted elsewhere there.")
    ] = None
    exclude: Annotated[tuple[str, ...], about("Names that `--put` leaves out of a folder; `*` matches anything.")] = (
        ".git",
        ".venv",
        "__pycache__",
    )
    sbatch_options: Annotated[
        tuple[str, ...], about('Options for every job, like `["--account=abc"]`. A script\'s own outrank them.')
    ] = ()
    preamble: Annotated[str, about("Lines of bash to run before every script.")] = ""
    postamble: Annotated[str, about("Lines of bash to run after every script, whose exit status is in `$status`.")] = ""
    late_files: Annotated[Duration, about("How long to wait for a file that NFS shows late.")] = Duration(60)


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
