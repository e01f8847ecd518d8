"""GROMACS and LAMMPS, which tell a run's length once, before its first step."""

import re

from svigil.backend.logs.progress.clock import timestamp
from svigil.backend.logs.progress.fields import maybe
from svigil.backend.logs.progress.tick import Purpose, Tick
from svigil.backend.model.units import MINUTE

GROMACS = "gromacs"
LAMMPS = "lammps"
# With these they say that they end as they were told to, though it may be before their last step.
STOP_WORDS = ("Run time exceeded", "Total wall time: ")


class _Run:
    """The steps of the present run."""

    def __init__(self, loop: str) -> None:
        self._loop = loop
        self._length: float | None = None  # of the run that is about to start
        self._step: float | None = None
        self.total: float | None = None

    def begin(self, *, total: float | None = None, length: float | None = None) -> None:
        self.total = total
        self._length = length
        self._step = None

    def skip(self) -> None:
        self._length = None  # its first step has gone by unseen

    def tick(self, step: float, *, elapsed: float | None = None, rate: float | None = None) -> Tick:
        if self._length is not None:
            self.begin(total=step + self._length)
        total = self.total
        went_back = self._step is not None and step < self._step
        self._step = step
        if total is not None and (step > total or (went_back and self._loop == LAMMPS)):
            # The run has ended in a part of the log that was left out, and the next one's length is not known.
            self.total = None
            return Tick(loop=self._loop, purpose=Purpose.TRAINING, done=total, total=total or None)
        return Tick(
            loop=self._loop, purpose=Purpose.TRAINING, done=step, total=total or None, elapsed=elapsed, rate=rate
        )


class Gromacs:
    """Both md.log and the output of `mdrun -v`."""

    _SETTING = re.compile(
        r" +integrator += (?P<integrator>\S+)$| +nsteps += (?P<nsteps>-?\d{1,15})$"
        r"| +init[-_]step += (?P<first>\d{1,15})$|(?P<announced>\d{1,15}) steps, +[\d.]+ ps"
        r"|Overriding nsteps with value passed on the command line: (?P<length>-?\d{1,15}) steps"
        r"|(?P<restart>Restarting from checkpoint, appending)|(?P<rerun> +\S+ mdrun .*-rerun\b)"
        r"|(?P<start>Started mdrun on )"
    )
    _STEP = re.compile(
        r"(?P<header> +Step +Time(?: +Lambda)?$)| +(?P<row>\d{1,15}) +\d+\.\d+(?: +\d+\.\d+)?$"
        r"|(?:(?:vol|imb) .{0,40})?step (?P<step>\d{1,15})(?:, (?:will finish|remaining)|: timed with pme)"
        r"|Writing checkpoint, step (?P<saved>\d{1,15}) at|(?P<finished>Writing final coordinates)"
    )
    _MINIMIZERS = ("steep", "cg", "l-bfgs")

    def __init__(self) -> None:
        self._run = _Run(GROMACS)
        self._planned: float | None = None  # the last step, by the run's input file
        self._is_open_ended = False  # a minimization ends when it converges, and a rerun with its trajectory
        self._after_header = False
        self._dated_at: float | None = None  # of its start or its last checkpoint
        self._dated_step: float | None = None
        self._rate: float | None = None

    def read(self, line: str) -> Tick | None:
        found = self._STEP.match(line)
        after_header = self._after_header
        self._after_header = bool(found and found["header"])
        if not found:
            if setting := self._SETTING.match(line):
                self._take_setting(setting)
            return None
        step = maybe(found["step"] or found["saved"] or (found["row"] if after_header else None))
        step = self._run.total if found["finished"] else step
        if step is None:
            return None
        if self._dated_step is None:
            self._dated_step = step
        if found["saved"]:
            self._time(step, timestamp(line))
        return self._run.tick(step, rate=self._rate)

    def _take_setting(self, found: re.Match[str]) -> None:
        value = found[found.lastindex or 0]
        match found.lastgroup:
            case "rerun" | "integrator":
                self._is_open_ended |= found.lastgroup == "rerun" or value in self._MINIMIZERS
            case "nsteps":
                self._planned = None if self._is_open_ended or int(value) < 0 else float(value)
                self._run.begin(total=self._planned)
            case "first" if self._planned:
                self._planned += int(value)
                self._run.begin(total=self._planned)
            case "restart":
                self._run.begin(total=self._planned)
            case "length" if not self._is_open_ended:
                self._run.begin(length=float(value) if int(value) >= 0 else None)
            case "announced":
                self._run.begin(total=float(value))
            case "start":
                self._dated_at = timestamp(found.string)
                self._dated_step = None

    def _time(self, step: float, now: float | None) -> None:
        """Only its start and its checkpoints are dated, so the rate is that since the last of those."""
        if now and self._dated_at and now - self._dated_at >= MINUTE and step > (self._dated_step or 0):
            self._rate = (step - (self._dated_step or 0)) / (now - self._dated_at)
        self._dated_at = now
        self._dated_step = step

    def skip(self) -> None:
        self._run.skip()
        self._after_header = False
        self._dated_at = None  # it may have waited in the queue since


class Lammps:
    """Its screen, and its log, which also echoes each command with the variables filled in."""

    _LINE = re.compile(
        r"\s*run\s+(?P<run>\d{1,15})(?P<options>(?:\s[^#]*)?)(?:#|$)|\s*(?P<minimize>minimize\s)|(?P<end>Loop time of )"
        r"|(?P<header>\s*(?:\S+ +){0,3}Step(?: +[A-Za-z][\w\[\]/]*){1,40}$)"
        r"|-+ Step +(?P<multi>\d{1,15}) -+ CPU = +(?P<cpu>[\d.eE+-]+)"
    )

    def __init__(self) -> None:
        self._run = _Run(LAMMPS)
        self._active = False
        self._columns: list[str] = []
        self._in_table = False
        self._has_gap = False  # since the last heading, so the table may have other columns by now

    def read(self, line: str) -> Tick | None:
        if line.startswith(("LAMMPS (", "Per MPI rank memory")):
            self._active = True
        if not (found := self._LINE.match(line)):
            return self._row(line.split()) if self._in_table else None
        if found["multi"]:
            return self._run.tick(float(found["multi"]), elapsed=maybe(found["cpu"]))
        self._in_table = bool(found["header"]) and (self._active or "Temp" in line)
        if self._in_table:
            self._columns = line.split()
            self._has_gap = False
        elif found["run"] and "upto" in found["options"].split():
            self._run.begin(total=float(found["run"]))
        elif not found["header"]:
            self._run.begin(length=maybe(found["run"]))
        return None

    def _row(self, cells: list[str]) -> Tick | None:
        if len(cells) < 2 or (len(cells) > len(self._columns) and not self._has_gap):
            return None
        row = dict(zip(self._columns, map(maybe, cells), strict=False))
        step = row.get("Step")
        if step is None or not step.is_integer() or row[self._columns[1]] is None:
            return None
        if self._has_gap and None in map(maybe, cells):
            return None
        return self._run.tick(step, elapsed=row.get("CPU") if len(cells) == len(self._columns) else None)

    def skip(self) -> None:
        self._run.skip()
        self._in_table = self._has_gap = bool(self._columns)
