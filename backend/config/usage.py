"""`[usage]`: when a job is flagged."""

from svigil.backend.config.table import Table


class UsageSettings(Table, frozen=True):
    pass
