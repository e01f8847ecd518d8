"""What `svigil estimate` has measured, by commit, settings and hardware."""

import re
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import msgspec
from msgspec import Struct

from svigil.backend.cluster import Cluster
from svigil.backend.config import Config
from svigil.backend.errors import InputError, SvigilError
from svigil.backend.forecast.measurement_csv import CsvRow, append_row, rate_in, read_rows
from svigil.backend.local_store import local_state_dir, read_record, write_record
from svigil.backend.model.jobs import Job
from svigil.backend.model.partitions import Partition
from svigil.backend.model.progress import Estimate
from svigil.backend.model.text import counted
from svigil.backend.probe.host import project
from svigil.backend.slurm.batch.scripts import fetch_scripts
from svigil.backend.slurm.resources.partitions import partitions

NO_COMMIT = "unversioned"
SHORTEST_COMMIT = 6
_LOOP_UNITS = re.compile(r"step|it|iter(ation)?|update|batche?|epoch")


class Key(Struct, frozen=True):
    commit: str
    settings: str
    hardware: str


class Extent(Struct, frozen=True):
    """What the CSV has no column for."""

    command: str = ""
    total: float | None = None
    start_up: float = 0  # seconds beyond what the steps take at the steady rate


class Measurement(Struct, frozen=True):
    key: Key
    rate: float
    unit: str = "step"
    extent: Extent = Extent()

    @property
    def runtime(self) -> float | None:
        return self.extent.start_up + self.extent.total / self.rate if self.extent.total else None

    @property
    def throughput(self) -> str:
        if self.unit == "it":
            plural = ""
        elif self.unit.endswith("ch"):
            plural = "es"
        else:
            plural = "s"
        return f"{float(f'{self.rate:.4g}'):.12g} {self.unit}{plural}/s"

    @property
    def estimate(self) -> Estimate | None:
        """None for a throughput that is not in counts of the main loop, such as tokens."""
        if not self.extent.command and not _LOOP_UNITS.fullmatch(self.unit):
            return None
        where = "earlier" if self.key.commit == NO_COMMIT else f"at {self.key.commit[:7]}"
        return Estimate(rate=self.rate, total=self.extent.total, source=f"measured {where}")


class Measurements:
    """The latest row for a key is the one that counts."""

    def __init__(self, config: Config) -> None:
        named = config.estimate.cache
        self.path = Path(named).expanduser() if named else local_state_dir() / "measurements.csv"
        self._extents_path = local_state_dir() / "extents.json"

    @cached_property
    def rows(self) -> list[CsvRow]:
        return read_rows(self.path)

    def find(self, key: Key) -> Measurement | None:
        rows = (row for row in self._rows_for(key.commit, key.hardware) if _bare(row.settings) == _bare(key.settings))
        return next((self._measurement(row) for row in rows), None)

    def find_in(self, script: str, commit: str | None, hardware: str) -> Measurement | None:
        """That of a command which the script runs, with no further argument."""
        lines = "\n".join(map(_bare, re.sub(r"(?m)(^|\s)#.*", "", script).replace("\\\n", " ").split("\n")))
        for row in self._rows_for(commit or NO_COMMIT, hardware):
            command = _bare(self._extent(row).command or row.settings)
            if command and re.search(rf"(?m)(?:^|[\s;(]){re.escape(command)} ?(?:$|[;&|)]|\d?>)", lines):
                return self._measurement(row)
        return None

    def add(self, measurement: Measurement) -> None:
        key = measurement.key
        row = CsvRow(key.commit, key.settings, key.hardware, measurement.throughput)
        append_row(self.path, row)
        self.__dict__.pop("rows", None)
        self._extents[_label(row)] = measurement.extent
        try:
            write_record(self._extents_path, {"extents": msgspec.to_builtins(self._extents)})
        except OSError as error:
            raise InputError(f"Cannot write {self._extents_path}: {error.strerror}") from None

    @cached_property
    def _extents(self) -> dict[str, Extent]:
        with suppress(OSError, ValueError, KeyError, TypeError, msgspec.ValidationError):
            return msgspec.convert(read_record(self._extents_path)["extents"], dict[str, Extent])
        return {}

    def _extent(self, row: CsvRow) -> Extent:
        return self._extents.get(_label(row), Extent())

    def _measurement(self, row: CsvRow) -> Measurement:
        rate, unit = rate_in(self.path, row)
        return Measurement(Key(row.commit, row.settings, row.hardware), rate, unit, self._extent(row))

    def _rows_for(self, commit: str, hardware: str) -> Iterable[CsvRow]:
        rows = (row for row in reversed(self.rows) if _same_commit(row.commit, commit))
        return (row for row in rows if _same_hardware(row.hardware, hardware))


def hardware_of(gpus: int, cpus: int, partition: Partition | None, gpu_type: str = "") -> str:
    """Like `1x gh200, 72 CPUs`. Where Slurm does not tell one kind from another, the partition stands for it."""
    types = {name for kind in partition.node_kinds for name in kind.gpu_types} if partition else set()
    kind = gpu_type or (types.pop() if len(types) == 1 and gpus else partition.name if partition else "unknown")
    return f"{gpus}x {kind}, {counted(cpus, 'CPU')}" if gpus else f"{kind}, {counted(cpus, 'CPU')}"


async def estimate_for_job(cluster: Cluster, job: Job) -> Estimate | None:
    """For a job that svigil did not submit. Asks nothing of the cluster while nothing has been measured."""
    cache = Measurements(cluster.config)
    task = job.tasks[0]
    with suppress(SvigilError):
        if cache.rows and (script := (await fetch_scripts(cluster.slurm, [job])).get(job.id)):
            commit = await cluster.link.remote(project.commit, within=40)(directory=task.work_dir)
            hardware = hardware_of(task.gpus, task.cpus, (await partitions(cluster.slurm)).get(task.partition))
            found = cache.find_in(script, commit, hardware)
            return found.estimate if found else None
    return None


def _label(row: CsvRow) -> str:
    return "|".join([row.commit, _bare(row.settings), row.hardware])


def _bare(command: str) -> str:
    return " ".join(re.sub("[\"'“”‘’]", "", command).split())


def _same_commit(written: str, wanted: str) -> bool:
    """People abbreviate a commit to any length."""
    (first, _, first_changes), (second, _, second_changes) = (each.lower().partition("+") for each in (written, wanted))
    shorter, longer = sorted((first, second), key=len)
    abbreviates = len(shorter) >= SHORTEST_COMMIT and longer.startswith(shorter)
    return first_changes == second_changes and (abbreviates or first == second)


def _same_hardware(written: str, wanted: str) -> bool:
    """`GH200` and `1xGH200` are `1x gh200` with any number of CPUs."""

    def parts(text: str) -> tuple[str, list[str]]:
        cpus = re.findall(r"(\d+) ?cpus?\b", text := text.lower())
        return re.sub(r"^1 ?[x×]|nvidia|\d+ ?cpus?\b|\bgpus?\b|[\W_]", "", text.replace("×", "x")), cpus

    (kind, cpus) = parts(written)
    (wanted_kind, wanted_cpus) = parts(wanted)
    return kind == wanted_kind and (cpus == wanted_cpus or not cpus or not wanted_cpus)
