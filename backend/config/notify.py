"""`[notify]`: how events are announced."""

from svigil.backend.config.table import Table


class NotifySettings(Table, frozen=True):
    pass
