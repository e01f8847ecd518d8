"""How long a period accounting gives at once. A site can limit that with MaxQueryTimeRange."""

import re
from contextlib import suppress
from math import inf

from svigil.backend.errors import SlurmError, SvigilError
from svigil.backend.model.units import HOUR, MINUTE
from svigil.backend.slurm import values
from svigil.backend.slurm.client import Slurm

MARGIN = MINUTE  # a period of exactly the limit is refused


def is_too_long(error: SvigilError) -> bool:
    return "Too wide of a date range" in error.message


async def shorter_period(slurm: Slurm, refused: float, error: SvigilError) -> float:
    """The period to try after sacct failed for one of `refused` seconds. Raises the error if none can help."""
    if not is_too_long(error):
        raise error
    limit = await _stated_limit(slurm)
    if 2 * MARGIN < limit < refused + MARGIN:
        return limit - MARGIN
    if refused < HOUR:
        raise error
    return refused / 2


async def _stated_limit(slurm: Slurm) -> float:
    with suppress(SlurmError):  # some sites keep sacctmgr from their users
        config = await slurm.fact(["sacctmgr", "show", "config"])
        if found := re.search(r"^MaxQueryTimeRange += (\S+)", config, re.MULTILINE):
            return values.duration(found[1]) or inf
    return inf
