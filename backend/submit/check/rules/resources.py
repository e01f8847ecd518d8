"""The rules on the time, GPUs and CPUs that a job asks for, and on where they are free."""

import math
from collections.abc import Iterator

from svigil.backend.forecast.forecast import SLACK, enough_limit
from svigil.backend.model.ids import leader_of
from svigil.backend.model.limits import ACCESS
from svigil.backend.model.text import counted, listed
from svigil.backend.model.units import format_duration
from svigil.backend.slurm.batch.demand import limit_seconds, spell_limit
from svigil.backend.slurm.batch.dependencies import Dependency
from svigil.backend.slurm.batch.options import read_options
from svigil.backend.submit.build.job_shape import JobShapes
from svigil.backend.submit.check.check_context import CheckContext
from svigil.backend.submit.check.invocations import hides_options
from svigil.backend.submit.check.peak import Load
from svigil.backend.submit.check.rules import ERROR, WARNING, Fault

MANY_CPUS = 4


def time_cap(at: CheckContext) -> Iterator[Fault]:
    """Yield the faults of the time limit. A fault that several components share is reported once."""
    faults: dict[str, Fault] = {}
    for component, limits in _components(at):
        for fault in _time_cap(at, component, limits):
            faults.setdefault(fault.message, fault._replace(message=_which(at, component) + fault.message))
    yield from faults.values()


def _time_cap(at: CheckContext, component: int, limits: JobShapes) -> Iterator[Fault]:
    script = at.script
    options = script.components[component]
    cap = limits.max_time
    limit = limit_seconds(options.get("time", "")) or 0
    of_site, owner = limits.site_time
    if (limit_seconds(options.get("time-min", "")) or math.inf) <= cap == of_site:
        limit = min(limit, cap)  # Slurm lowers the limit itself
    if max(limit, at.runtime or 0) <= cap:
        return
    whose = "the partition's" if owner.startswith("partition") else f"{owner}'s"
    if cap < of_site:
        whose = "the cluster's"
    most = f"{whose} maximum of {format_duration(cap)}"
    if limit == math.inf:
        message = f"The job asks for unlimited time, above {most}."
    elif limit > cap:
        message = f"The limit of {format_duration(limit)} is above {most}."
    else:
        message = f"The estimate of {format_duration(at.runtime or 0)} is above {most}."
    pieces = limits.pieces(at.runtime) if at.runtime else math.ceil(limit / cap) if limit < math.inf else 1
    if pieces > 1:
        message += (
            f" It would take {pieces} pieces, chained with --dependency=singleton. Each must resume from a checkpoint,"
            " with the learning-rate schedule of the full run."
        )
    fitting = min(cap, enough_limit(at.runtime)) if at.runtime else cap
    fix = script.setting("time", spell_limit(fitting), component)
    yield Fault(ERROR, message, fix, script.line_of("time", component))


def site_limit(at: CheckContext) -> Iterator[Fault]:
    if at.trial and at.trial.refusal and not at.trial.nodes_away:
        return  # `rejected` has it
    options = {ACCESS: "partition", "cpu": "cpus-per-task", "node": "nodes", "mem": "mem"}
    for component, objection in ((number, each) for number, own in _components(at) for each in own.objections):
        fix = "Choose another --partition, --qos or --account."
        if objection.resource != ACCESS:
            fix = f"Change what it asks for, or {fix[0].lower()}{fix[1:]}"
        line = at.script.line_of(options.get(objection.resource, "gpus"), component)
        # Newer versions of Slurm refuse such a heterogeneous job at once, though its trial passes.
        fate = "never start the job" if at.further_limits else "take the job, and never start it"
        message = f"{_which(at, component)}Slurm would {fate}: {objection.words}."
        yield Fault(ERROR, message, fix, line)


def srun_cpus(at: CheckContext) -> Iterator[Fault]:
    cpus = at.script.options.get("cpus-per-task", "1")
    is_passed_on = "SRUN_CPUS_PER_TASK" in at.script.text or "SRUN_CPUS_PER_TASK" in at.variables
    if not at.features or at.features.srun_inherits_cpus or cpus == "1" or is_passed_on:
        return
    for command in at.script.statements:
        own = read_options(command.argv[1:], "srun")[0] if command.program == "srun" else None
        if own is not None and not own.keys() & {"cpus-per-task", "cpus-per-gpu"} and not hides_options(command.argv):
            message = (
                f"In Slurm {at.features.release}, srun does not inherit --cpus-per-task, so each of its tasks may be"
                f" bound to 1 CPU instead of {cpus}."
            )
            yield Fault(WARNING, message, "export SRUN_CPUS_PER_TASK=$SLURM_CPUS_PER_TASK", command.line)
            return


def time_slack(at: CheckContext) -> Iterator[Fault]:
    limit = at.demand.time_limit
    runtime = at.runtime
    cap = at.limits.max_time
    partition = at.limits.partition
    usual = partition and (partition.default_time or partition.max_time)
    enough = enough_limit(runtime) if runtime else usual or 4 * SLACK
    fix = at.script.setting("time", spell_limit(min(cap, enough)))
    line = at.script.line_of("time")
    if limit is None and "time" not in at.script.options:
        gets = f"the partition's {format_duration(usual)}" if usual else "the site's default"
        late = bool(usual and runtime and usual < runtime <= cap)
        tail = f"It needs {format_duration(runtime)}." if runtime else "`svigil estimate` tells what it needs."
        yield Fault(ERROR if late else WARNING, f"No time limit is set, so the job gets {gets}. {tail}", fix)
    elif limit and runtime and limit < runtime + SLACK and runtime <= cap:
        asked = format_duration(limit)
        needed = format_duration(runtime)
        if limit < runtime:
            yield Fault(ERROR, f"The limit of {asked} is under the estimate of {needed}: it will time out.", fix, line)
        else:
            slack = f"{format_duration(limit - runtime)} over the estimate of {needed}"
            yield Fault(
                WARNING, f"The limit of {asked} leaves only {slack}; allow {format_duration(SLACK)}.", fix, line
            )


def array_throttle(at: CheckContext) -> Iterator[Fault]:
    run = at.demand
    cap = at.profile.max_gpus
    if run.gpus and run.runs > 1 and not run.throttle:
        message = f"With no throttle, {run.runs:,} tasks can take {run.runs * run.gpus:,} GPUs at once"
        message += f"; the cap is {cap}." if cap else ". With `max_gpus` in the profile, svigil computes the throttle."
        room = (cap or 0) - _beside(at)
        throttle = min(run.runs, room // run.gpus) if room >= run.gpus else at.limits.throttle(run)
        over = cap and run.runs * run.gpus > cap
        yield Fault(ERROR if over else WARNING, message, _throttled(at, throttle), at.script.line_of("array"))


def gpu_cap(at: CheckContext) -> Iterator[Fault]:
    run = at.demand
    cap = at.profile.max_gpus
    script = at.script
    if not cap or not run.gpus:
        return
    own = run.gpus * run.at_once
    others = _beside(at)
    if own + others <= cap:
        return
    if run.gpus > cap:
        option = next((name for name in ("nodes", "gpus", "ntasks") if name in script.options), "gpus")
        fewer = max(1, cap * {"nodes": run.nodes}.get(option, run.gpus) // run.gpus)
        message = f"One run asks for {run.gpus} GPUs, and the cap is {cap}."
        yield Fault(ERROR, message, script.setting(option, str(fewer)), script.line_of(option))
        return
    message = f"This job can hold {counted(own, 'GPU')} at once"
    if others:
        message += f" and your other jobs {others}, which makes {own + others}"
    message += f"; the cap is {cap}."
    if throttle := max(0, cap - others) // run.gpus:
        yield Fault(ERROR, message, _throttled(at, throttle), script.line_of("array"))
        return
    throttle = min(run.at_once, cap // run.gpus)
    waited = _jobs_to_wait_for(at, cap - throttle * run.gpus)
    fixes = [script.setting("dependency", _also_after(at, waited)), *([_throttled(at, throttle)] if own > cap else [])]
    yield Fault(ERROR, f"{message} It fits after the end of {listed(waited)}.", "\n".join(fixes))


def cpus_per_gpu(at: CheckContext) -> Iterator[Fault]:
    run = at.demand
    share = at.limits.cpus_per_gpu
    script = at.script
    if run.gpus and run.cpus <= run.gpus and not run.exclusive and share and share >= MANY_CPUS:
        message = (
            f"It asks for {counted(run.cpus, 'CPU')} to feed {counted(run.gpus, 'GPU')}, where a node has {share} for"
            " each. Data loading will hold the GPU back."
        )
        option = "cpus-per-gpu" if "cpus-per-gpu" in script.options else "cpus-per-task"
        count = share if option == "cpus-per-gpu" else share * min(run.gpus // run.cpus, at.limits.gpus_per_node)
        yield Fault(WARNING, message, script.setting(option, str(count)), script.line_of(option))


def shape(at: CheckContext) -> Iterator[Fault]:
    run = at.demand
    seconds = at.runtime  # A limit says too little to advise a change that makes single runs harder to rerun.
    better, why = at.limits.prefers_steps(run, seconds)
    if run.is_array and not run.exclusive and better:
        message = f"As an array, {why}. As `srun --exact` steps on whole nodes they would queue once."
        each = f"--gpus {run.gpus}" if run.gpus else f"--threads {run.cpus}"
        fix = f"svigil script --commands FILE {each} --runtime {format_duration(seconds or 0).replace(' ', '')}"
        yield Fault(WARNING, message, fix, at.script.line_of("array"))


def partition(at: CheckContext) -> Iterator[Fault]:
    if not (at.opening and at.trial and at.trial.start):
        return
    room = at.opening.room
    chosen = [each.name for each in at.limits.partitions]
    free, whole, what = (room.free_gpus, room.gpus, "GPUs") if at.demand.gpus else (room.free_cpus, room.cpus, "CPUs")
    message = (
        f"{room.partition.name} has {free:,} of {whole:,} {what} free, and Slurm would start the job there"
        f" {format_duration(at.trial.start - at.opening.start)} sooner than in {listed(chosen)}."
    )
    fix = at.script.setting("partition", ",".join([*chosen, room.partition.name]))
    yield Fault(WARNING, message, fix, at.script.line_of("partition"))


def _components(at: CheckContext) -> Iterator[tuple[int, JobShapes]]:
    """Yield each component's number and limits. A heterogeneous job starts only when all its components can."""
    return enumerate((at.limits, *at.further_limits))


def _which(at: CheckContext, component: int) -> str:
    return f"Component {component}: " if at.further_limits else ""


def _beside(at: CheckContext) -> int:
    """Return the most GPUs that the user's other jobs can hold while this one runs."""
    load = Load(at.jobs)
    return load.peak(load.before(_dependency(at), at.job_name))


def _jobs_to_wait_for(at: CheckContext, room: int) -> list[str]:
    """Return the jobs after whose end the others hold at most `room` GPUs. The largest come first, so they are few."""
    load = Load(at.jobs)
    waited: list[str] = []
    for job_id in sorted(load.gpus, key=lambda each: -load.gpus[each]):
        ended = load.before(Dependency.submitted(_also_after(at, waited)), at.job_name)
        if load.peak(ended) <= room:
            break
        if job_id not in ended:
            waited.append(leader_of(job_id))
    return waited


def _dependency(at: CheckContext) -> Dependency:
    return Dependency.submitted(at.script.options.get("dependency", ""))


def _also_after(at: CheckContext, job_ids: list[str]) -> str:
    """Return the script's dependency with these jobs added. They replace one that any of its terms can meet."""
    own = "" if _dependency(at).any_of else at.script.options.get("dependency", "")
    return ",".join(filter(None, [own, f"afterany:{':'.join(job_ids)}" if job_ids else ""]))


def _throttled(at: CheckContext, throttle: int) -> str:
    return at.script.setting("array", f"{at.script.options['array'].partition('%')[0]}%{throttle}")
