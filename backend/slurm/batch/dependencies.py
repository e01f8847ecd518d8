"""A job's dependency, as squeue prints it and as sbatch and scontrol take it."""

import re
from itertools import groupby

from msgspec import Struct

from svigil.backend.errors import InputError

_PRINTED = re.compile(r"([a-z]+)(?::(\d+)(?:_(\d+|\*))?(\+\d+)?)?(?:\((\w+)\))?")
_TYPED = re.compile(r"singleton|after(?:any|ok|notok|corr|burstbuffer)?(?::\d{1,10}(?:_\d{1,7})?(?:\+\d{1,7})?)+")


class Term(Struct, frozen=True):
    kind: str  # afterok, singleton, ...
    job_id: str = ""
    index: int | None = None  # None: the whole job
    delay: str = ""
    failed: bool = False

    @property
    def target(self) -> str:
        return self.job_id if self.index is None else f"{self.job_id}_{self.index}"


class Dependency(Struct, frozen=True):
    """Slurm can wait for all of the terms or for any of them, but not for a mixture."""

    terms: tuple[Term, ...] = ()
    any_of: bool = False

    @classmethod
    def printed(cls, text: str) -> "Dependency":
        terms = (
            Term(kind, job_id, int(index) if index.isdigit() else None, delay, state == "failed")
            for kind, job_id, index, delay, state in _PRINTED.findall(text)
        )
        return cls(tuple(terms), "?" in text)

    @classmethod
    def submitted(cls, text: str) -> "Dependency":
        """Read sbatch's option, in which a kind may list several jobs and a job id alone means `afterany`."""
        parts = [f"afterany:{part}" if part.isdecimal() else part for part in re.split(r"[,?]", text)]
        spelled = (f"{part.partition(':')[0]}:{job}" for part in parts for job in part.split(":")[1:] or [""])
        return cls.printed(("?" if "?" in text else ",").join(spelled))

    @classmethod
    def typed(cls, text: str) -> "Dependency":
        """From a person, for whom a job id alone means `afterok`."""
        parts = [part.strip() for part in re.split(r"[,?]", text)] if text.strip() else []
        parts = [f"afterok:{part}" if part[:1].isdigit() else part for part in parts]
        if not all(map(_TYPED.fullmatch, parts)) or ("," in text and "?" in text):
            raise InputError(f"{text!r} is not a dependency", "Write it like 812, afterok:812_3 or afterany:812:813.")
        return cls.submitted(("?" if "?" in text else ",").join(parts))

    @property
    def job_ids(self) -> list[str]:
        return [term.job_id for term in self.terms if term.job_id]

    @property
    def blockers(self) -> list[str]:
        """The jobs whose end keeps it from ever being met."""
        failed = [term.target for term in self.terms if term.failed]
        return failed if not self.any_of or len(failed) == len(self.terms) else []

    def still_open(self) -> "Dependency":
        """What can be given to Slurm again. It would judge a failed term afresh, as met once the job is forgotten."""
        return Dependency(tuple(term for term in self.terms if not term.failed), self.any_of)

    def __str__(self) -> str:
        runs = ((kind, [term.target + term.delay for term in run]) for kind, run in groupby(self.terms, _kind))
        if self.any_of:
            return "?".join(f"{kind}:{target}".rstrip(":") for kind, targets in runs for target in targets)
        return ",".join(":".join([kind, *targets]).rstrip(":") for kind, targets in runs)


def _kind(term: Term) -> str:
    return term.kind
