"""Which failures have the same error."""

import re
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache

from svigil.backend.model.findings import Cause, Diagnosis
from svigil.backend.monitor.needs_you.trouble import Trouble

TOLD_BY_THEIR_ERROR = (Cause.EXCEPTION, Cause.CUDA_ERROR, Cause.MISSING_FILE, Cause.MISSING_MODULE)
MOST_ERRORS = 10  # lines for one cause; the rarer errors share the last
_PREFIX = re.compile(r"^(?:\[[^\]]*\]:?\s*|\d+: |\S*slurm_script: line \d+: )*(?:[a-z_]\w*\.)*")
_VARIES = re.compile(r"[^\s'\"]*/[^\s'\"]*|\b0x\w+|[-+]?\d[\d.,]*(?:e[-+]?\d+)?")  # paths and numbers


def error_of(diagnosis: Diagnosis) -> str:
    return _PREFIX.sub("", diagnosis.finding.line if diagnosis.unusual and diagnosis.finding else diagnosis.evidence)


@lru_cache(1024)
def shape_of(error: str) -> str:
    """An exit code or a signal is all that tells two such failures apart."""
    return error if error.startswith("Slurm recorded") else _VARIES.sub("", error)


def by_error(group: Sequence[Trouble]) -> dict[str, list[Trouble]]:
    """By shape, the commonest first."""
    alike = defaultdict(list)
    for trouble in group:
        diagnosis = trouble.verdict.problem
        alike[shape_of(error_of(diagnosis)) if diagnosis else ""].append(trouble)
    ranked = sorted(alike.items(), key=lambda pair: -len(pair[1]))
    if len(ranked) <= MOST_ERRORS:
        return dict(ranked)
    rare = [trouble for _, troubles in ranked[MOST_ERRORS - 1 :] for trouble in troubles]
    return dict(ranked[: MOST_ERRORS - 1]) | {"others": rare}
