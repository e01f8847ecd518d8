"""`[check]` and `[estimate]`."""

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
    "hidden_failure",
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
