"""Times a command for just long enough to know its steady pace."""

import asyncio
import codecs
import math
import re
import shlex
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from typing import NamedTuple

from svigil.backend import clock
from svigil.backend.cluster import Cluster
from svigil.backend.errors import HostError, InputError, SlurmError
from svigil.backend.forecast.measurements import NO_COMMIT, Extent, Key, Measurement, hardware_of
from svigil.backend.forecast.throughput import Throughput, steady_throughput, stretches
from svigil.backend.logs.progress import ProgressReader
from svigil.backend.model.progress import Sample, Trace
from svigil.backend.model.text import plain_lines
from svigil.backend.model.units import HOUR, MINUTE, format_duration
from svigil.backend.probe.host import project
from svigil.backend.probe.secrets import mask_words
from svigil.backend.slurm.batch.demand import demand_of, limit_seconds, malformed, spell_limit
from svigil.backend.slurm.resources.limits import read_limits
from svigil.backend.slurm.srun import allocation
from svigil.backend.submit.build.job_shape import JobShapes
from svigil.backend.submit.defaults import profile_options

BACKSTOP = 10 * MINUTE
QUEUE_PATIENCE = 2 * HOUR
SETTLED = 3  # stretches of steady running
TAIL = 4000
_SHARED_WITH_SRUN = ("account", "partition", "qos", "reservation", "constraint", "exclude")


class Rehearsal(NamedTuple):
    """The brief run that is to be measured."""

    key: Key
    options: dict[str, str]
    command: tuple[str, ...]
    directory: str
    limits: JobShapes


async def plan(cluster: Cluster, given: Mapping[str, str], command: Sequence[str]) -> Rehearsal:
    """A GPU comes with its share of the node's CPUs unless told otherwise, as it does in `svigil script`."""
    for name, example in malformed(given).items():
        raise InputError(f"{given[name]!r} is not a value for --{name}", f"Write it like {example}.")
    defaults = {name: value for name, value in profile_options(cluster.profile).items() if name in _SHARED_WITH_SRUN}
    options = {"time": spell_limit(BACKSTOP), **defaults, **given}
    if limit_seconds(options["time"]) == math.inf:
        raise InputError("--time is what ends the allocation if all else fails", "Give a few minutes.")
    limits = JobShapes.of(cluster.profile, await read_limits(cluster.slurm), options)
    asked = demand_of(options, limits.partition)
    if "ntasks" not in options and "ntasks-per-node" not in options:
        options["ntasks"] = str(asked.nodes)
    if asked.gpus and limits.cpus_per_gpu and not options.keys() & {"cpus-per-task", "cpus-per-gpu"}:
        options["cpus-per-task"] = str(max(1, asked.gpus * limits.cpus_per_gpu // demand_of(options).cpus))
    asked = demand_of(options, limits.partition)
    if (asked.time_limit or 0) > limits.max_time:
        options["time"] = spell_limit(limits.max_time)
    directory = await cluster.link.remote(project.folder)(path=options.pop("chdir", "."))
    commit = await cluster.link.remote(project.commit, within=40)(directory=directory)
    hardware = hardware_of(asked.gpus, asked.cpus, limits.partition, asked.gpu_type)
    line = len(command) == 1 and re.search(r"\s", command[0])  # a whole line in quotes is for a shell
    words = mask_words(command[0].split() if line else command)
    key = Key(commit or NO_COMMIT, " ".join(words) if line else shlex.join(words), hardware)
    argv = ("bash", "-c", command[0]) if line else ("env", *command) if "=" in command[0] else tuple(command)
    return Rehearsal(key, options, argv, directory, limits)


async def measure(cluster: Cluster, rehearsal: Rehearsal, seconds: float, tell: Callable[[str], None]) -> Measurement:
    run = _Run(tell)
    tell("Waiting for an allocation")
    try:
        async with (
            asyncio.timeout(QUEUE_PATIENCE + (limit_seconds(rehearsal.options["time"]) or 0)),
            allocation.allocation(cluster.slurm, rehearsal.options, rehearsal.command, rehearsal.directory) as output,
        ):
            status = await run.follow(output, seconds)
    except TimeoutError:
        raise SlurmError(f"No allocation within {format_duration(QUEUE_PATIENCE)}", "Try another partition.") from None
    except HostError as error:
        raise SlurmError(f"Cannot run srun: {error.message}") from None
    return run.result(rehearsal, status)


def warm_throughput(samples: Sequence[Sample]) -> Throughput | None:
    """Without the first stretch and the last moment: on a clock of whole seconds, they tell in so short a run."""
    first = next((part.end.position for part in stretches(samples)), 0)
    inner = [sample for sample in samples if sample.position >= first and sample.seconds != samples[-1].seconds]
    return steady_throughput(inner) or steady_throughput(samples)


class _Run:
    def __init__(self, tell: Callable[[str], None]) -> None:
        self._tell = tell
        self._reader = ProgressReader()
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._tail = ""
        self._job = ""
        self._started = self._moved = 0.0
        self._trace: Trace | None = None
        self._steady: Throughput | None = None

    async def follow(self, output: AsyncIterator[bytes | int], seconds: float) -> int | None:
        """The command's exit status, or None if it was still running when enough had been seen."""
        looked = 0.0
        async for piece in output:
            if isinstance(piece, int):
                self._look()
                return piece
            self._read(self._decoder.decode(piece), now := clock.now())
            if self._job and now - looked >= 0.5:
                looked = now
                self._look()
                if self._steady and self._steady.stretches >= SETTLED and self._steady.seconds >= seconds:
                    break
        return None

    def result(self, rehearsal: Rehearsal, status: int | None) -> Measurement:
        lines = [line.rpartition("\r")[2] for line in re.split(r"\r*\n", self._tail.strip())]
        said = "\n  ".join(["Its last lines:", *(plain_lines(line) for line in lines[-10:])])
        timed_out = "DUE TO TIME LIMIT" in self._tail
        if not self._job:
            raise SlurmError(f"Slurm gave no allocation: {lines[-1].removeprefix('srun: error: ')}")
        if status and not timed_out:
            raise InputError(f"The command failed with exit status {status}, so nothing was measured", said)
        if not self._trace:
            hint = "Have it print a line like `step 10/5000`, or a tqdm bar."
            raise InputError("The command's output shows no progress that svigil can read", f"{hint} {said}")
        if not self._steady or (status and self._steady.stretches < SETTLED):
            hint = "Give it a longer --time." if timed_out else "It is too short to need an estimate."
            raise InputError("The command ended before its pace could be timed", hint)
        first = self._trace.samples[0]
        last = self._trace.samples[-1]
        rate = self._steady.rate
        begun = first.position if last.position / rate > self._moved - self._started else 0  # from a checkpoint
        start_up = max(0, self._moved - self._started - (last.position - begun) / rate)
        total = self._trace.goal or (last.position if status == 0 else None)
        return Measurement(
            rehearsal.key, rate, self._trace.latest.unit, Extent(rehearsal.key.settings, total, start_up)
        )

    def _read(self, text: str, now: float) -> None:
        self._tail = (self._tail + text)[-TAIL:] if self._job else self._tail + text
        if not self._job and (found := re.search(rf"{allocation.STARTED.decode()}(\d+)\r?\n", self._tail)):
            self._job = found[1]
            self._started = now
            text = self._tail = self._tail[found.end() :]
            self._tell(f"Job {self._job}: waiting for the first steps")
        if self._job and (trace := self._reader.feed(text, now)):
            if not self._trace or trace.samples[-1].position != self._trace.samples[-1].position:
                self._moved = now
            self._trace = trace

    def _look(self) -> None:
        if self._trace and (steady := warm_throughput(self._trace.samples)):
            self._steady = steady
            unit = self._trace.latest.unit
            self._tell(
                f"Job {self._job}: measuring · {steady.rate:.3g} {unit}/s over {format_duration(steady.seconds)}"
            )
