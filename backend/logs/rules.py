"""Tells error lines from the rest."""

import re
from functools import cache, lru_cache

from svigil.backend.config.logs import LogSettings
from svigil.backend.logs.catalog import HARMLESS, LAUNCHER, LOW_LEVEL, QUOTED, RULES, Rule, Severity
from svigil.backend.probe.logs.tracebacks import HEADER

LONGEST_LINE = 1000  # characters of a line that rules look at
WORDS = tuple(dict.fromkeys(word for rule in RULES for word in rule.words))

compiled = cache(re.compile)  # on first use: most logs need few of the patterns


def rule_for(line: str, *, raised: bool = False) -> Rule | None:
    """The built-in rule that fits a line. `raised`: the line ends a traceback, so it is no look-alike."""
    line = without_launcher(line)
    for rule in RULES:
        word = next((word for word in rule.words if word in line), None)
        if word and (found := compiled(rule.pattern or re.escape(word)).search(line)):
            harmless = (
                Severity.NOTE <= rule.severity < Severity.STOP
                and not raised
                and _is_harmless(line, found.start(), rule)
            )
            return None if harmless else rule
    return None


def without_launcher(line: str) -> str:
    return line[prefix.end() :] if (prefix := compiled(LAUNCHER).match(line)) else line


def _is_harmless(line: str, position: int, rule: Rule) -> bool:
    before = (QUOTED,) if rule.severity is Severity.NAN else (QUOTED, LOW_LEVEL)
    return any(compiled(each).search(line, 0, position + 1) for each in before) or bool(compiled(HARMLESS).search(line))


class Rules:
    """For the lines on screen. Of the user's patterns, only those that cannot run away are applied here."""

    def __init__(self, settings: LogSettings) -> None:
        added = (*settings.errors, *(rule.pattern for rule in settings.rules))
        self._added = [re.compile(pattern) for pattern in added if _is_tame(pattern)]
        self._ignored = [re.compile(pattern) for pattern in settings.ignore if _is_tame(pattern)]
        self._verdicts = lru_cache(1024)(self._decide)

    def is_error(self, line: str) -> bool:
        return self._verdicts(line[:LONGEST_LINE])

    def _decide(self, line: str) -> bool:
        start = line[:200]
        looks_wrong = HEADER in line or rule_for(line) or any(pattern.search(start) for pattern in self._added)
        return bool(looks_wrong) and not any(pattern.search(start) for pattern in self._ignored)


def _is_tame(pattern: str) -> bool:
    """Whether it has no repeated group and so few choices that backtracking stays cheap."""
    bare = re.sub(r"\\.|\(\?", "", pattern)
    repeats = len(re.findall(r"[*+{]", bare))
    choices = bare.count("?") + bare.count("(")
    return not re.search(r"\)[*+{]", bare) and repeats <= 2 and choices <= 4
