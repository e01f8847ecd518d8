"""The outer loops of simulation codes that name them in one line. Their inner iterations are no measure of a run."""

import re
from datetime import datetime

from svigil.backend.logs.progress.fields import REAL, maybe
from svigil.backend.logs.progress.tick import Purpose, Tick


class NamedSteps:
    _STEP = re.compile(
        r" *(\d{1,9}) (?:F= *-?[\d.]+E|T= *[\d.]+ +E=)"  # VASP
        r"| (?:(?:MD|OPT)\| Step number|STEP NUMBER +=|-+ +Informations at step =) +(\d{1,12})\b"  # CP2K
        r"| +(?:number of bfgs steps +=|Entering Dynamics: +iteration =) +(\d{1,9})$"  # Quantum ESPRESSO
        r"| Step number +(\d{1,9}) out of a maximum"  # Gaussian
        r"|ENERGY: +(\d{1,12}) "  # NAMD
        r"| NSTEP = +(\d{1,12}) +TIME"  # Amber
        r"|(?:L?BFGS\w*|FIRE|MDMin|GPMin): +(\d{1,9})[ \[]"  # ASE
    )
    _TOTAL = re.compile(r" MD(?:_PAR)?\| Number of [Tt]ime [Ss]teps +(\d{1,12})$|.{0,12}\bnstlim *= *(\d{1,12})")

    def __init__(self) -> None:
        self._total: float | None = None

    def read(self, line: str) -> Tick | None:
        if found := self._STEP.match(line):
            return Tick(
                loop="simulation", purpose=Purpose.TRAINING, done=float(found[found.lastindex or 0]), total=self._total
            )
        if found := self._TOTAL.match(line):
            self._total = maybe(found[1] or found[2])
        return None

    def skip(self) -> None:
        pass


class Wrf:
    """The model's seconds on the outermost domain, since the first step in the log."""

    _LINE = re.compile(rf"Timing for main[^:]*: time ([\d_:-]{{19}}) on domain +1: +({REAL}) elapsed")

    def __init__(self) -> None:
        self._first: datetime | None = None

    def read(self, line: str) -> Tick | None:
        if not (found := self._LINE.match(line)):
            return None
        try:
            time = datetime.fromisoformat(found[1])
        except ValueError:  # a calendar with a 30 February
            return None
        self._first = self._first or time
        return Tick(
            loop="wrf", purpose=Purpose.TRAINING, done=(time - self._first).total_seconds(), unit="model second"
        )

    def skip(self) -> None:
        pass
