"""`[check]`, `[estimate]` and `[clusters.NAME.staging]`."""

from svigil.backend.config.table import Table


class CheckSettings(Table, frozen=True):
    pass


class EstimateSettings(Table, frozen=True):
    pass


class StagingSettings(Table, frozen=True):
    pass
