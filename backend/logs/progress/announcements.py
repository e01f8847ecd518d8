"""The words with which a program says that it leaves its loop for a while."""

import re

_PAUSE = re.compile(
    r"(?i)\b(?:eval(?:uat\w+)?|validat\w+|testing|sav(?:e|ed|ing)|checkpoint\w*|compil\w+|(?:up|down)?loading|writing"
    r"|sampling|generating|waiting)\b"
)
_METRIC = re.compile(r"[\w/ -]{1,20}[:=] ?[-\d.]+")  # as in `eval loss: 0.7`, which announces nothing


def pause_announced(line: str) -> str:
    """Return the stem of the word that announces a pause, or nothing."""
    found = _PAUSE.search(line) and _PAUSE.search(_METRIC.sub("", line))
    return found[0][:3].lower() if found else ""
