"""`[check]`, `[estimate]` and `[clusters.NAME.staging]`."""

from typing import Annotated, Literal, get_args

from svigil.backend.config.table import Duration, Table, about

Rule = Literal[
    "line_endings",
    "ignored_directive",
    "syntax",
    "missing_file",
    "conda_init",
    "array_index",
    "ranks",
    "pipefail",
    "buffered_python",
    "time_cap",
    "site_limit",
    "time_slack",
    "array_throttle",
    "gpu_cap",
    "cpus_per_gpu",
    "shape",
    "partition",
    "srun_exact",
    "srun_cpus",
    "log_dir",
    "log_clash",
    "storage",
    "wandb_login",
    "secret",
    "missing_input",
    "rejected",
]
RULES: tuple[Rule, ...] = get_args(Rule)


class CheckSettings(Table, frozen=True):
    ignore: Annotated[tuple[str, ...], about("The ids of the rules to silence.")] = ()

    def __post_init__(self) -> None:
        if unknown := [rule for rule in self.ignore if rule not in RULES]:
            raise ValueError(f"there is no rule {unknown[0]!r} to ignore. The rules are {', '.join(RULES)}")


class EstimateSettings(Table, frozen=True):
    cache: Annotated[
        str | None,
        about("Your CSV of `commit_id,settings,hardware,throughput`. Unset: `measurements.csv` in the state folder."),
    ] = None
    measure_for: Annotated[Duration, about("How much steady running to time.")] = Duration(30)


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
