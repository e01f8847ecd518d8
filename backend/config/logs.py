"""`[logs]`: the user's own patterns."""

from svigil.backend.config.table import Table


class LogSettings(Table, frozen=True):
    pass
