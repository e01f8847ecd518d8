"""This machine's time. The backend and the screens read it only here, so that a test can move it.

The cluster's time is `Link.now`. The probe runs alone on the cluster, and so reads the system's clock itself.
"""

import time
from typing import Protocol


class Source(Protocol):
    def time(self) -> float: ...
    def monotonic(self) -> float: ...


source: Source = time


def now() -> float:
    """Return the seconds since the epoch. This clock runs on while a laptop sleeps, and it can be set back."""
    return source.time()


def monotonic() -> float:
    """Return seconds that only measure intervals. This clock stands still while a laptop sleeps."""
    return source.monotonic()
