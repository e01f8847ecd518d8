"""Which metric to rank by, and which way is better."""

import re
from collections import Counter
from collections.abc import Iterable
from typing import Literal

from svigil.backend.errors import InputError
from svigil.backend.model.text import listed
from svigil.backend.probe.trackers.log_pairs import METRIC

Goal = Literal["min", "max"]
_LOWER = re.compile(
    r"(?i)loss|total$|err|ppl|perplexity|regret|cost|time|(?<![a-z])(?:[wc]er|r?mse|mae|fid|nll|bp[bc])(?![a-z])"
)
_VALIDATION = re.compile(r"(?i)(?<![a-z])(?:val|valid|validation|eval|evaluation|dev)(?![a-z])|^val[A-Z]")
_TEST = re.compile(r"(?i)(?<![a-z])test(?![a-z])")
_EXTREME = re.compile(r"(?i:(?<![a-z])(?:max|min|std|var|best)(?![a-z]))|(?:Max|Min|Std|Best)(?=[A-Z]|$)")
_WHOLE = re.compile(
    r"(?i)(?:[a-z]+[_/ ])?(?:(?:total|avg|mean)[_/ ]?)?(?:loss|total)(?:[_/](?:total|epoch|val\w*|train))?"
)
_COUNTER = re.compile(r"(?i)(?:.*/)?(?:epoch|(?:global)?_?step|iter)|.*(?:runtime|per_second)")


def offered(names: Iterable[Iterable[str]]) -> list[str]:
    """From each run's names, the likeliest first: validation before training, and never the test set before either."""
    counts = Counter(name for own in names for name in own if not _COUNTER.fullmatch(name))

    def rank(name: str) -> tuple[object, ...]:
        phase = 0 if _VALIDATION.search(name) else 2 if _TEST.search(name) else 1
        return (
            not METRIC.search(name),
            phase,
            bool(_EXTREME.search(name)),
            not _WHOLE.fullmatch(name),
            "loss" not in name.lower(),
            name.endswith("_step"),
            -counts[name],
            len(name),
            name,
        )

    return sorted(counts, key=rank)


def chosen(names: list[str], asked: str | None) -> str | None:
    if asked is None or asked in names:
        return asked or next(iter(names), None)
    if len(alike := [name for name in names if _plain(name) == _plain(asked)]) == 1:
        return alike[0]
    raise InputError(f"No run has a metric {asked}", f"There are: {listed(names, 20)}." if names else "None was found.")


def goal_of(name: str) -> Goal:
    return "max" if METRIC.search(name) and not _LOWER.search(name) else "min"


def is_a_result(name: str) -> bool:
    return bool(METRIC.search(name))


def is_a_loss(name: str) -> bool:
    return bool(re.search(r"(?i)loss|total$|ppl|perplexity|mse(?![a-z])", name))


def _plain(name: str) -> str:
    return re.sub(r"[\W_]", "_", name.lower())
