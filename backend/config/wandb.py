"""`[wandb]`: how runs are found."""

from typing import Annotated

from svigil.backend.config.table import Duration, Table, about


class WandbSettings(Table, frozen=True):
    enabled: Annotated[bool, about("Look for each task's run in Weights & Biases.")] = True
    dirs: Annotated[
        tuple[str, ...],
        about("Folders on the cluster that your jobs use as `WANDB_DIR`. A relative one starts at the job's own."),
    ] = ()
    api: Annotated[bool, about("Ask the W&B server about a run whose file cannot be read.")] = True
    api_interval: Annotated[Duration, about("The time between such questions; at least 10 s.")] = Duration(60)
