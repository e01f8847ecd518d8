"""The sbatch options that a profile gives every job."""

import re
from collections.abc import Iterable

from svigil.backend.config import Profile
from svigil.backend.errors import InputError
from svigil.backend.slurm.batch.options import read_options


def profile_options(profile: Profile) -> dict[str, str]:
    defaults, stray = read_option_lines(profile.staging.sbatch_options)
    if stray:
        raise InputError(f"{stray[0]!r} in the profile's sbatch_options is no option", 'Write ["--account=abc"].')
    return defaults


def read_option_lines(lines: Iterable[str]) -> tuple[dict[str, str], list[str]]:
    """Like `read_options`, for one option in each string: `-A abc` is two words, and `--comment=a b` is one."""
    split = (line.split(maxsplit=1) if re.match(r"--?[\w-]+\s", line) else [line] for line in lines)
    return read_options([word for words in split for word in words])
