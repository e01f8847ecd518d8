"""The value of `--since`, where that may be a date."""

import re
from datetime import datetime

from svigil.backend import clock
from svigil.backend.errors import InputError
from svigil.backend.model.units import DAY, parse_duration

LONGEST = 3650 * DAY


def seconds_since(since: str) -> float:
    """Return the seconds that `--since` reaches back. It is a duration, or a date in this machine's time zone."""
    if not re.match(r"\d{4}-\d\d-", since):
        return min(max(1, parse_duration(since)), LONGEST)
    try:
        seconds = clock.now() - datetime.fromisoformat(since).timestamp()
    except ValueError:
        raise InputError(f"{since!r} is not a date", "Write it like 2026-09-01 or 2026-09-01T14:00.") from None
    if seconds <= 0:
        raise InputError(f"{since} is in the future", "--since is where the period begins.")
    return min(seconds, LONGEST)
