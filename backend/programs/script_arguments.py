"""Which of its own arguments a script reads. Pure."""

import math
import re

from svigil.backend.script.syntax import shell_of

_ALL = re.compile(r"\$\{?[@*]|\$\{!|\b(?:shift|getopts|BASH_ARGV|argv)\b|\bfor +\w+ *(?:;|\n|do\b)")
_ONE = re.compile(r"\$([1-9])|\$\{([1-9]\d?)")
_ONLY_PRINTS = re.compile(r"(?m)^\s*(?:echo|printf)\b[^>|;&\n]*$")
_OF_AWK = re.compile(r"\bg?awk\b[^'\n]*'[^']*'")


def arguments_read(script: str, *, has_program: bool) -> float:
    """Return how many of its first arguments it reads. Merely printing one does not count if it has a program."""
    if not shell_of(script):
        return math.inf
    code = _OF_AWK.sub("", re.sub(r"(?m)^\s*#.*", "", script))
    code = _ONLY_PRINTS.sub("", code) if has_program else code
    return math.inf if _ALL.search(code) else max((int(a or b) for a, b in _ONE.findall(code)), default=0)
