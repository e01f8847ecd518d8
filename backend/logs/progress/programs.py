"""Programs whose progress is spread over several lines. Each class is shown every line, and remembers what it needs."""

import re
from typing import Protocol

from svigil.backend.logs.progress.bars import bar
from svigil.backend.logs.progress.fields import REAL, maybe, metrics_in
from svigil.backend.logs.progress.molecular_dynamics import Gromacs, Lammps
from svigil.backend.logs.progress.simulations import NamedSteps, Wrf
from svigil.backend.logs.progress.tick import Purpose, Tick


class Program(Protocol):
    def read(self, line: str) -> Tick | None: ...

    def skip(self) -> None:
        """Some lines were left out."""


class StableBaselines:
    """Stable-Baselines3, and other programs that use OpenAI's logger."""

    _ROW = re.compile(rf"\| +(total[_ ]timesteps|step|time_elapsed|fps) +\| +({REAL}) +\|")

    def __init__(self) -> None:
        self._rows: dict[str, float] = {}

    def read(self, line: str) -> Tick | None:
        if not (found := self._ROW.match(line)):
            return None
        if found[1] in ("time_elapsed", "fps"):
            self._rows[found[1]] = float(found[2])
            return None
        rows = self._rows
        self._rows = {}
        done = float(found[2])
        elapsed = rows.get("time_elapsed")
        return Tick(loop="sb3", purpose=Purpose.TRAINING, done=done, elapsed=elapsed, rate=rows.get("fps"))

    def skip(self) -> None:
        self._rows = {}


class Ultralytics:
    """A bar whose label is a row of a table."""

    _LINE = re.compile(r"\s*(?:Epoch +(?i:gpu_mem)(?P<names>.*)|(?P<epoch>\d{1,6})/(?P<epochs>\d{1,6}) +[\d.]+G )")

    def __init__(self) -> None:
        self._names = ["box_loss"]
        self._first_epoch = 1

    def read(self, line: str) -> Tick | None:
        if not (found := self._LINE.match(line)):
            return None
        if found["names"] is not None:
            self._names = [name if "loss" in name else f"{name}_loss" for name in found["names"].split()[:-2]]
            self._first_epoch = 0 if "obj" in found["names"] else 1  # YOLOv5 counts from 0, and prints the last epoch
        elif tick := bar(line, line.lower()):
            cells = zip(self._names, line[found.end() :].split(), strict=False)
            tick.metrics = {name: float(cell) for name, cell in cells if re.fullmatch(rf"{REAL}|nan|inf", cell)}
            tick.loop = "bar yolo"
            tick.purpose = Purpose.TRAINING
            tick.first_epoch = self._first_epoch
            tick.epoch = float(found["epoch"])
            tick.epochs = float(found["epochs"]) + 1 - self._first_epoch
            return tick
        else:
            done = float(found["epoch"]) + 1 - self._first_epoch
            total = float(found["epochs"]) + 1 - self._first_epoch
            return Tick(loop="epoch", purpose=Purpose.EPOCHS, done=done, total=total, unit="epoch")
        return None

    def skip(self) -> None:
        pass


class Table:
    """A row for each epoch or step under a heading, as fastai, skorch, Chainer, OpenMM and many solvers print."""

    _HEADING = re.compile(
        r"[\s|#\"]*(?:[A-Za-z]+ +)?(?i:epoch|step|iter(?:ation)?|time\[\w+\])[\s|\",]+[^=:\d]+\d?[^=:]*$"
    )
    _COUNTERS = ("epoch", "step", "iter", "time[")

    def __init__(self) -> None:
        self._names: list[str] = []
        self._column = 0

    def read(self, line: str) -> Tick | None:
        if self._HEADING.match(line) and not re.search(r"(?<![\w\[(/@-])\d", line):
            quoted = re.findall(r'"([^"]+)"', line.lower())
            self._names = quoted or re.findall(r"(?:(?:train|val|test)[a-z]* (?=\w))?[^\s|#,]+", line.lower())
            self._column = 0 if self._names[0].startswith(self._COUNTERS) else 1
        elif len(self._names) > 1 and len(cells := line.replace("|", " ").replace(",", " ").split()) == len(
            self._names
        ):
            return self._row(cells)
        return None

    def _row(self, cells: list[str]) -> Tick | None:
        counter = self._names[self._column]
        done, *values = cells[self._column :]
        is_time = counter.startswith("time")
        if not re.fullmatch(REAL if is_time else r"\d{1,12}", done) or not re.fullmatch(
            rf"-?{REAL}|nan", [*values, ""][0]
        ):
            return None
        metrics = metrics_in(" ".join(f"{name}={cell}" for name, cell in zip(self._names, cells, strict=True)))
        if counter == "epoch":
            return Tick(loop="epoch", purpose=Purpose.EPOCHS, done=float(done), unit="epoch", metrics=metrics)
        if any("loss" in name for name in self._names):
            return Tick(loop="table", purpose=Purpose.TRAINING, done=float(done), metrics=metrics)
        return Tick(loop="table", purpose=Purpose.EVALUATION, done=float(done), unit="time" if is_time else "step")

    def skip(self) -> None:
        pass


class OpenFoam:
    _LINE = re.compile(rf"Time = ({REAL})s?$|ExecutionTime = \S+ s +ClockTime = ({REAL}) s")

    def __init__(self) -> None:
        self._clock: float | None = None

    def read(self, line: str) -> Tick | None:
        if not (found := self._LINE.match(line)):
            return None
        clock = self._clock
        self._clock = maybe(found[2])
        if found[1] is None:
            return None
        return Tick(loop="foam", purpose=Purpose.TRAINING, done=float(found[1]), unit="time", elapsed=clock)

    def skip(self) -> None:
        self._clock = None


class Snakemake:
    _LINE = re.compile(r"(\d{1,9}) of (\d{1,9}) steps \([\d.]+%\) done|total +(\d{1,9})(?: +\d+ +\d+)?$|(Job stats:)")

    def __init__(self) -> None:
        self._in_table = False

    def read(self, line: str) -> Tick | None:
        if not (found := self._LINE.match(line)):
            return None
        in_table = self._in_table
        self._in_table = bool(found[4])
        if not (found[1] or (found[3] and in_table)):
            return None
        done = float(found[1] or 0)
        total = float(found[2] or found[3])
        return Tick(loop="snakemake", purpose=Purpose.WORKFLOW, done=done, total=total or None, unit="job")

    def skip(self) -> None:
        self._in_table = False


class Nextflow:
    """The sum over its table of processes. The total grows as the workflow finds more to do."""

    _LINE = re.compile(r"\[(?:\w\w/\w{6}|- *|skipped *)\] (?:process > )?(\S+).*?[|\]] +(\d{1,9}) of (\d{1,9})")

    def __init__(self) -> None:
        self._rows: dict[str, tuple[int, int]] = {}
        self._most = (0, 0)

    def read(self, line: str) -> Tick | None:
        if line.startswith("Launching `"):
            self._most = (0, 0)
        if line.startswith(("executor >", "Launching `")):
            self._rows = {}  # it shortens the names differently from one table to the next
        if not (found := self._LINE.match(line)) or len(self._rows) > 1000:
            return None
        self._rows[found[1]] = int(found[2]), int(found[3])
        done, total = map(sum, zip(*self._rows.values(), strict=True))
        if done < self._most[0] or total < self._most[1]:
            return None  # the table is half drawn
        self._most = done, total
        return Tick(loop="nextflow", purpose=Purpose.WORKFLOW, done=done, total=total or None, unit="task")

    def skip(self) -> None:
        pass


def programs() -> list[Program]:
    simulations: list[Program] = [Gromacs(), Lammps(), OpenFoam(), NamedSteps(), Wrf()]
    return [StableBaselines(), Ultralytics(), *simulations, Snakemake(), Nextflow(), Table()]
