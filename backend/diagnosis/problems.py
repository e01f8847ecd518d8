"""Looks an error up in `problems.toml`, which says what it is called, whose fault it is, and what to do."""

from functools import cache, lru_cache
from importlib.resources import files

import msgspec

from svigil.backend.logs.rules import compiled
from svigil.backend.model.findings import Blame, Cause, Detail, Diagnosis, Finding, Fix

_RERUN = {True: " A plain rerun can help.", False: " A plain rerun will not help.", None: ""}
_UNKNOWN_ERROR = "Fix the error: a plain rerun will most likely repeat it."


class Problem(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    causes: tuple[Cause, ...] = (Cause.EXCEPTION, Cause.NCCL, Cause.CUDA_ERROR)
    signs: tuple[str, ...] = ()
    title: str = ""
    note: str = ""
    blame: Blame | None = None
    rerun_helps: bool | None = None
    remedy: Fix
    advice: str
    example: str = ""

    def fits(self, cause: Cause | None, evidence: str) -> bool:
        return cause in self.causes and bool(compiled("|".join(self.signs)).search(evidence))


class Table(msgspec.Struct, frozen=True):
    titles: dict[Cause, str]
    problems: dict[str, Problem]


@cache
def table() -> Table:
    return msgspec.toml.decode((files(__package__) / "problems.toml").read_bytes(), type=Table)


def title_of(cause: Cause) -> str:
    return table().titles[cause]


@lru_cache(2048)  # A task is judged again and again, and the tasks of an array mostly fail alike.
def _first_that_fits(cause: Cause | None, evidence: str) -> str | None:
    return next((name for name, problem in table().problems.items() if problem.fits(cause, evidence)), None)


def diagnosis_of(
    cause: Cause | None, evidence: str, finding: Finding | None = None, kind: Detail | None = None
) -> Diagnosis:
    """Return the diagnosis for the first problem that fits the evidence, or for `kind` if that is given."""
    title = title_of(cause or Cause.EXCEPTION)
    problems = table().problems
    name = kind or _first_that_fits(cause, evidence)
    if not name:
        blame = Blame.CODE if finding else None
        return Diagnosis(cause, evidence, title, _UNKNOWN_ERROR, Fix.EDIT, finding, blame=blame)
    problem = problems[name]
    return Diagnosis(
        cause,
        evidence,
        problem.title or title,
        problem.advice + _RERUN[problem.rerun_helps],
        problem.remedy,
        finding,
        kind=str(name),
        note=problem.note,
        blame=problem.blame,
        rerun_helps=problem.rerun_helps,
    )
