"""Everything that the rules judge a script by. What cannot be learnt is left out, with the reason."""

import asyncio
import dataclasses
import math
import os
import posixpath
import re
from collections.abc import Awaitable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, TypeVar

import msgspec
from msgspec import Struct

from svigil.backend.cluster import Cluster
from svigil.backend.config import Profile
from svigil.backend.errors import SvigilError
from svigil.backend.forecast.measurements import Measurement, Measurements, hardware_of
from svigil.backend.model.jobs import Job
from svigil.backend.model.limits import Limits
from svigil.backend.model.scope import Scope
from svigil.backend.probe.host import project
from svigil.backend.slurm.batch import sbatch
from svigil.backend.slurm.batch.demand import Demand, demand_of
from svigil.backend.slurm.batch.options import read_variables
from svigil.backend.slurm.features import Features
from svigil.backend.slurm.queue.ledger import Ledger
from svigil.backend.slurm.resources.limits import read_limits
from svigil.backend.submit.defaults import profile_options
from svigil.backend.submit.job_shape import JobShapes
from svigil.backend.submit.placement import Opening, earlier_opening
from svigil.backend.submit.script import Script

T = TypeVar("T")
Source = Literal["host", "partitions", "limits", "queue", "trial", "capacity", "cache"]
MOST_PROGRAMS = 20  # that are searched for W&B
_TIED = {"begin", "dependency", "hold", "nodelist", "reservation"}  # such a job does not wait for room


class Survey(Struct, frozen=True):
    missing: list[str]  # of the log folders
    unwritable: list[str]
    spaces: list[str]  # scratch and project space, expanded
    wandb_programs: list[str]
    wandb_login: bool


@dataclass
class CheckContext:
    script: Script
    limits: JobShapes
    runtime: float | None = None  # expected, of one run
    inputs: frozenset[str] | None = None  # what is staged with the script; None if it runs where it is
    directory: str | None = None  # where sbatch would be run
    remote: bool = False
    home: str | None = None
    user: str = ""
    variables: dict[str, str] = field(default_factory=dict)
    features: Features | None = None
    survey: Survey | None = None
    jobs: tuple[Job, ...] = ()
    trial: sbatch.Trial | None = None
    opening: Opening | None = None
    measurement: Measurement | None = None
    unavailable: dict[Source, str] = field(default_factory=dict)

    @property
    def profile(self) -> Profile:
        return self.limits.profile

    @cached_property
    def demand(self) -> Demand:
        first, *others = (demand_of(options, self.limits.partition) for options in self.script.components)
        gpus, cpus = (sum(getattr(part, name) for part in (first, *others)) for name in ("gpus", "cpus"))
        return msgspec.structs.replace(first, gpus=gpus, cpus=cpus)

    @property
    def job_name(self) -> str:
        return self.script.options.get("job-name", self.script.name)

    def log_folders(self) -> dict[str, str]:
        """By option, as written but with what is known of its pattern filled in."""
        known = {"x": self.job_name, "u": self.user or "%u"}
        patterns = {name: self.script.options.get(name, "") for name in ("output", "error")}
        folders = {name: posixpath.dirname(pattern) for name, pattern in patterns.items() if pattern != "/dev/null"}
        return {name: re.sub(r"%([xu])", lambda found: known[found[1]], path) for name, path in folders.items()}

    def resolved(self, path: str) -> str:
        """Where a path is for the job, unless the job is staged."""
        parts = (self.directory or "", self.script.options.get("chdir", ""), path)
        return posixpath.normpath(posixpath.join(*parts))


async def gather(
    cluster: Cluster, script: Script, runtime: float | None = None, inputs: frozenset[str] | None = None
) -> CheckContext:
    link = cluster.link
    profile = cluster.profile
    script = dataclasses.replace(script, defaults=profile_options(profile))
    found = CheckContext(script, JobShapes(profile), runtime, inputs, remote=link.transport.remote)

    async def learn(source: Source, work: Awaitable[T]) -> T | None:
        try:
            return await work
        except SvigilError as error:
            found.unavailable[source] = error.message
            return None

    if not (host := await learn("host", link.host())):
        found.unavailable = dict.fromkeys(("host", "partitions", "limits", "queue", "trial"), found.unavailable["host"])
        return found
    found.home = host.home
    found.user = host.user
    found.directory = host.home if found.remote else os.getcwd()
    found.variables = await learn("host", link.remote(project.variables)()) or {}
    found.script = script = dataclasses.replace(found.script, variables=read_variables(found.variables))
    found.survey = await learn("host", _survey(cluster, found))
    if not (site := await learn("partitions", cluster.slurm.site())):
        found.unavailable |= dict.fromkeys(("limits", "queue", "trial"), found.unavailable["partitions"])
        return found
    found.features = site.features
    request = sbatch.Request(script=script.runnable, directory=found.directory, options=script.command_line)
    capped = bool(profile.max_gpus) and any(demand_of(options).gpus for options in script.components)
    known, jobs, found.trial = await asyncio.gather(
        learn("partitions", read_limits(cluster.slurm)),
        learn("queue", _queue(cluster, needed=capped)),
        learn("trial", sbatch.try_out(cluster.slurm, request)),
    )
    known = known or Limits()
    routed = {"partition": found.trial.partition} if site.filters_jobs and found.trial and found.trial.partition else {}
    found.limits = JobShapes.of(profile, known, routed | script.options)
    if known.unread:
        found.unavailable["limits"] = f"Cannot read {' or '.join(known.unread)}"
        if not known.partitions:
            found.unavailable["partitions"] = found.unavailable["limits"]
    found.jobs = jobs or ()
    found.opening = await learn("capacity", _opening(cluster, found, request))
    found.measurement = await learn("cache", _measurement(cluster, found))
    found.runtime = runtime or (found.measurement.runtime if found.measurement else None)
    return found


async def _opening(cluster: Cluster, found: CheckContext, request: sbatch.Request) -> Opening | None:
    script = found.script
    chosen = found.limits.partitions
    start = found.trial and found.trial.start
    free_to_move = len(script.components) == 1 and not script.options.keys() & _TIED
    if not (start and chosen and free_to_move) or "partition" in cluster.config.check.ignore:
        return None
    # With no limit of its own, it has to be allowed as long as it would be where it is.
    limit = found.demand.time_limit or chosen[0].default_time or chosen[0].max_time or math.inf
    run = msgspec.structs.replace(found.demand, time_limit=limit)
    return await earlier_opening(cluster, request, run, found.limits, start)


async def _measurement(cluster: Cluster, found: CheckContext) -> Measurement | None:
    cache = Measurements(cluster.config)
    run = found.demand
    if not cache.rows:
        return None
    if found.inputs:  # the code comes from this machine
        commit = await asyncio.to_thread(project.commit, os.getcwd())
    else:
        commit = await cluster.link.remote(project.commit, within=40)(directory=found.resolved(""))
    text = re.sub(r"\$(?:[@*]|\{[@*]\})", lambda _: " ".join(found.script.arguments), found.script.text)
    return cache.find_in(text, commit, hardware_of(run.gpus, run.cpus, found.limits.partition, run.gpu_type))


async def _survey(cluster: Cluster, found: CheckContext) -> Survey:
    words = {word for command in found.script.commands for word in command.words}
    programs = sorted(word for word in words if word.endswith(".py"))[:MOST_PROGRAMS]
    answer = await cluster.link.remote(project.survey)(
        folders=[found.resolved(folder) for folder in ("", *found.log_folders().values())],
        programs=[found.resolved(path) for path in programs if found.inputs is None or posixpath.isabs(path)],
        spaces=[space for space in (found.profile.scratch, found.profile.project) if space],
    )
    with suppress(OSError):
        answer["wandb_programs"] += project.wandb_programs([p for p in programs if p in (found.inputs or ())])
    return msgspec.convert(answer, Survey)


async def _queue(cluster: Cluster, *, needed: bool) -> tuple[Job, ...]:
    """Fresh, since the job that matters most is the one that was submitted a moment ago."""
    if not needed:
        return ()
    queue = await Ledger(cluster.slurm, Scope.live()).poll_queue(0)
    if queue.outage:
        raise queue.outage
    return queue.jobs
