"""`[clusters.NAME.recover]`: what is rerun without asking."""

from svigil.backend.config.table import Table


class RecoverySettings(Table, frozen=True):
    pass
