"""`[wandb]`: how runs are found."""

from svigil.backend.config.table import Table


class WandbSettings(Table, frozen=True):
    pass
