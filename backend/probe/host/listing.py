"""Finds files by name."""

import os
import re
from typing import List

from svigil.backend.probe.runtime.wire import raw, unraw


def matching(folder: str, pattern: str) -> List[str]:
    """The names in a folder that the regular expression matches whole."""
    matches = re.compile(pattern, re.DOTALL).fullmatch
    return sorted(name for name in map(unraw, os.listdir(raw(folder))) if matches(name))
