"""Gathers everything that the rules check a script against. What cannot be learnt is left out, with the reason."""

import asyncio
import dataclasses
import math
import os
import posixpath
import re
from collections.abc import Awaitable, Mapping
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
from svigil.backend.model.setup import UNKNOWN
from svigil.backend.probe.host import preflight, project, variables
from svigil.backend.script.commands import Command, follow
from svigil.backend.script.syntax import shebang_of
from svigil.backend.slurm.batch import sbatch
from svigil.backend.slurm.batch.demand import Demand, demand_of
from svigil.backend.slurm.batch.options import read_variables
from svigil.backend.slurm.client import Site
from svigil.backend.slurm.features import Features
from svigil.backend.slurm.queue.ledger import Ledger
from svigil.backend.slurm.resources.limits import read_limits
from svigil.backend.submit.build.job_shape import JobShapes
from svigil.backend.submit.check.invocations import invocation_of, sees_other_files
from svigil.backend.submit.check.needs import Need, is_within, located, needs_of
from svigil.backend.submit.check.preflight import File, Preflight
from svigil.backend.submit.defaults import profile_options
from svigil.backend.submit.placement import Opening, earlier_opening
from svigil.backend.submit.script import Script

T = TypeVar("T")
Source = Literal["host", "partitions", "limits", "queue", "trial", "capacity", "cache"]
MOST_PROGRAMS = 20  # that are searched for W&B
JOB_FOLDER = "/svigil-job"  # stands for a folder that is filled from this machine's current one
TASK_INDEX = f"{UNKNOWN}index"  # unknown like any other value, but it can be told where it ends up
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
    further_limits: tuple[JobShapes, ...] = ()  # of a heterogeneous job's components after the first
    remote: bool = False
    home: str | None = None
    user: str = ""
    variables: dict[str, str] = field(default_factory=dict)
    environment: dict[str, str] = field(default_factory=dict)  # the login's, less the values of secrets
    preflight: Preflight | None = None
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

    @property
    def start_folder(self) -> str:
        """Return the folder in which sbatch is run."""
        return JOB_FOLDER if self.remote or self.inputs is not None else self.directory or JOB_FOLDER

    @cached_property
    def commands(self) -> list[Command]:
        """Return the script's commands, with the variables that are known filled in.

        A variable that the login lacks may come from Slurm or a module, so the script's default for it is not used.
        """
        script = self.script
        values = dict.fromkeys(re.findall(r"\$\{(\w+):?[-=]", script.text), UNKNOWN) | self.environment
        values |= dict(pair.split("=", 1) for pair in script.options.get("export", "").split(",") if "=" in pair)
        values |= {name: UNKNOWN for name in values if name.startswith(("TMP", "HOST", "OLDPWD"))}
        nodes = script.options.get("nodes", "")
        values |= dict.fromkeys(("SLURM_NNODES", "SLURM_JOB_NUM_NODES"), nodes if nodes.isdecimal() else UNKNOWN)
        values |= {
            "PWD": posixpath.join(self.start_folder, script.options.get("chdir", "")),
            "SLURM_SUBMIT_DIR": self.start_folder,
            "SLURM_JOB_NAME": self.job_name,
            "SLURM_ARRAY_TASK_ID": TASK_INDEX,
        }
        known = {name: (value,) for name, value in values.items()} | {"@": script.arguments or (UNKNOWN,)}
        return follow(script.text, known).commands if script.shell else []

    @cached_property
    def needs(self) -> list[Need]:
        if sees_other_files(self.script.options):
            return []
        sets_path = re.search(r"\bPATH\+?=|\beval\b|^#!.* -", self.script.text) or self.profile.staging.preamble
        return [need for need in needs_of(self.commands) if not (need.use == "find" and sets_path)]

    def program_of(self, command: Command) -> File:
        run = invocation_of(command.argv)
        path = located(command, run.source or "".join(run.argv[:1]))
        return self.preflight.files.get(path, File()) if self.preflight else File()

    def log_folders(self) -> dict[str, str]:
        """Return the folders of `--output` and `--error` by option, with the job's name and the user filled in."""
        known = {"x": self.job_name, "u": self.user or "%u"}
        patterns = {name: self.script.options.get(name, "") for name in ("output", "error")}
        folders = {name: posixpath.dirname(pattern) for name, pattern in patterns.items() if pattern != "/dev/null"}
        return {name: re.sub(r"%([xu])", lambda found: known[found[1]], path) for name, path in folders.items()}

    def resolved(self, path: str) -> str:
        """Return where the job will find this path, provided that the job is not staged."""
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
    found.preflight = await learn("host", _preflight(cluster, found))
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
    found.further_limits = tuple(_limits_of_component(found.limits, site, own) for own in script.components[1:])
    if known.unread:
        found.unavailable["limits"] = f"Cannot read {' or '.join(known.unread)}"
        if not known.partitions:
            found.unavailable["partitions"] = found.unavailable["limits"]
    found.jobs = jobs or ()
    found.opening = await learn("capacity", _opening(cluster, found, request))
    found.measurement = await learn("cache", _measurement(cluster, found))
    found.runtime = runtime or (found.measurement.runtime if found.measurement else None)
    return found


def _limits_of_component(first: JobShapes, site: Site, options: Mapping[str, str]) -> JobShapes:
    limits = JobShapes.of(first.profile, first.site, options)
    is_routed = site.filters_jobs and "partition" not in options  # a trial tells only where the first one goes
    return msgspec.structs.replace(limits, partitions=()) if is_routed else limits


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
    words = {word for command in found.script.statements for word in command.words}
    programs = sorted(word for word in words if word.endswith(".py"))[:MOST_PROGRAMS]
    answer = await cluster.link.remote(project.survey)(
        folders=[found.resolved(folder) for folder in ("", *found.log_folders().values())],
        programs=[found.resolved(path) for path in programs if found.inputs is None or posixpath.isabs(path)],
        spaces=[space for space in (found.profile.scratch, found.profile.project) if space],
    )
    with suppress(OSError):
        answer["wandb_programs"] += project.wandb_programs([p for p in programs if p in (found.inputs or ())])
    return msgspec.convert(answer, Survey)


async def _preflight(cluster: Cluster, found: CheckContext) -> Preflight:
    login = await cluster.link.remote(variables.present)()
    found.environment = dict.fromkeys(login["secrets"], UNKNOWN) | login["variables"]
    names = [*shebang_of(found.script.runnable)[:1], *(need.path for need in found.needs)]
    searched = [posixpath.basename(need.path) for need in found.needs if need.searched]
    here = [path for path in names if is_within(path, JOB_FOLDER)]
    answer = await cluster.link.remote(preflight.preflight)(
        shell=found.script.shell,
        script=found.script.runnable,
        paths=[path for path in names if path.startswith("/") and path not in here],
        programs=[*(name for name in names if "/" not in name), *searched],
    )
    answer["files"] |= {path: _in_job_folder(found, path) for path in here}
    return msgspec.convert(answer, Preflight)


def _in_job_folder(found: CheckContext, path: str) -> dict[str, object]:
    """Look up a path in the job's new folder.

    A file that exists here but is not sent counts as present, since the rule `missing_input` reports it.
    """
    name = posixpath.relpath(path, JOB_FOLDER)
    chdir = found.script.options.get("chdir", "")
    made = [".", found.script.name, *(posixpath.join(chdir, each) for each in ("", *found.log_folders().values()))]
    if name.startswith("..") or any(is_within(posixpath.normpath(each), name) for each in made):
        return {}
    if found.inputs is not None and any(is_within(each, name) for each in found.inputs):
        return preflight.look_up([name])[name] if os.path.exists(name) else {}  # else it was put from elsewhere
    if found.inputs is not None and os.path.isdir(name):
        return {"missing": True}
    return preflight.look_up([name])[name]


async def _queue(cluster: Cluster, *, needed: bool) -> tuple[Job, ...]:
    """Ask Slurm afresh for the user's jobs, since the one that matters most was submitted a moment ago."""
    if not needed:
        return ()
    queue = await Ledger(cluster.slurm, Scope.live()).poll_queue(0)
    if queue.outage:
        raise queue.outage
    return queue.jobs
