"""What the site or the cluster's profile would not allow. Slurm says so only once the job has been stopped."""

import math
from collections.abc import Iterable

from msgspec import structs

from svigil.backend.actions.context import ActionContext
from svigil.backend.actions.plan import Plan, grouped
from svigil.backend.errors import InputError
from svigil.backend.model.jobs import Phase, Task
from svigil.backend.model.limits import ACCESS, Limits, Objection, Shape
from svigil.backend.model.text import listed
from svigil.backend.model.units import format_duration
from svigil.backend.slurm.control import Change
from svigil.backend.slurm.queue.held_gpus import gpus_held
from svigil.backend.slurm.values import hosts


def new_shape(context: ActionContext, task: Task, change: Change) -> Shape:
    """That of a new job, for which the site may choose another partition."""
    shape = change.applied_to(task)
    return structs.replace(shape, partition="") if context.is_routed(task) and not change.partition else shape


def longest_time(context: ActionContext, shape: Shape) -> float:
    return min(context.limits.longest_time(shape)[0], context.profile.max_time or math.inf)


def longest_update(context: ActionContext, partition: str) -> tuple[float, str]:
    """Slurm holds a change of the limit to the MaxTime of every partition, even under a QOS that lifts it."""
    known = (context.limits.partitions[name] for name in partition.split(",") if name in context.limits.partitions)
    return min(((own.max_time, own.name) for own in known if own.max_time), default=(math.inf, ""))


def required_nodes(context: ActionContext, task: Task) -> set[str]:
    return set(hosts(context.options(task.job_id).get("nodelist", "")))


def validate(plan: Plan, context: ActionContext, task: Task, change: Change, shape: Shape, hint: str = "") -> None:
    """Raises InputError if a job of that shape could never start."""
    limits = context.limits
    _check_names(limits, change)
    _check_profile(context, task, change, hint)
    objections = limits.objections(shape)
    each_partition = (structs.replace(shape, partition=name) for name in shape.partition.split(","))
    if not (change.time_limit or change.partition) and not all(map(limits.objections, each_partition)):
        objections = []  # one that takes it is enough
    if objections:
        raise refusal(limits, task.id, shape, objections[0], hint)
    excluded = change.excluded if task.step is None else None
    if excluded and (pinned := sorted(required_nodes(context, task).intersection(excluded))):
        raise InputError(
            f"{task.id} was submitted with --nodelist, and could never start without {listed(pinned)}",
            "Submit it again for other nodes.",
        )
    if unknown := limits.unknown(shape, grows=bool(change.memory or change.partition or change.qos)):
        plan.warn(f"Unknown, so not checked: {'; '.join(unknown)}.")


def _check_profile(context: ActionContext, task: Task, change: Change, hint: str) -> None:
    longest = context.profile.max_time
    if longest and change.time_limit and change.time_limit > longest:
        raise InputError(
            f"A limit of {format_duration(change.time_limit)} for {task.id} is more than your profile's max_time "
            f"allows: {format_duration(longest)}",
            hint or "Ask for less.",
        )


def refusal(limits: Limits, task_id: str, shape: Shape, objection: Objection, hint: str = "") -> InputError:
    own = (each for each in limits.associations if each.account == shape.account)
    usable = dict.fromkeys(name for association in own for name in association.qos)
    fitting = [name for name in usable if not limits.objections(structs.replace(shape, qos=name))]
    if not hint:
        hint = "Choose another partition." if objection.resource == ACCESS else "Ask for less."
    if fitting:
        hint += f" QOS {listed(fitting, separator=' or ')} would take it: `svigil requeue` has --qos."
    return InputError(f"{task_id} could never start: {objection.words}", hint)


def _check_names(limits: Limits, change: Change) -> None:
    for name in change.partition.split(",") if change.partition and limits.partitions else ():
        if name not in limits.partitions:
            raise InputError(f"There is no partition {name}", f"There are: {', '.join(limits.partitions)}.")
        if (state := limits.partitions[name].state) in ("DRAIN", "INACTIVE"):
            raise InputError(f"Partition {name} takes no jobs: it is in state {state}", "Choose another.")
    if change.qos and limits.qos and change.qos not in limits.qos:
        raise InputError(f"There is no QOS {change.qos}", f"There are: {', '.join(limits.qos)}.")


def gpus_free(context: ActionContext, stopped: Iterable[Task] = ()) -> int | None:
    """How many more the cap allows, once those tasks have been stopped. None without a cap."""
    if context.profile.max_gpus is None:
        return None
    return context.profile.max_gpus - gpus_held(context.queue) + gpus_held(stopped)


def throttle_of(context: ActionContext, job_id: str) -> int | None:
    """As the queue shows it, or else as it was submitted."""
    submitted = context.options(job_id).get("array", "").partition("%")[2]
    return context.jobs[job_id].throttle or (int(submitted) if submitted.isdecimal() else None) or None


def over_cap(context: ActionContext, needed: int, free: int) -> InputError:
    cap = context.profile.max_gpus or 0
    return InputError(
        f"This could bring you to {cap - free + needed} GPUs, and your cap is {cap}",
        "Name fewer tasks, wait for others to end, or allow it with --over-cap.",
        option="--over-cap",
    )


def gpus_needed(context: ActionContext, tasks: list[Task]) -> int:
    """The most that these can add, once requeued, to what is running without them."""
    needed = 0
    for job_id, same in grouped(tasks, lambda task: task.job_id).items():
        ids = {task.id for task in same}
        others = sum(t.phase is Phase.RUNNING and t.id not in ids for t in context.tasks[job_id].values())
        throttle = throttle_of(context, job_id)
        needed += same[0].gpus * (min(len(same), max(0, throttle - others)) if throttle else len(same))
    return needed


def within_cap(
    plan: Plan, context: ActionContext, tasks: list[Task], throttle: int | None, free: int
) -> tuple[int | None, int]:
    """The throttle that keeps a new job within the cap, and the GPUs that are then left."""
    each = tasks[0].gpus
    at_once = min(throttle or len(tasks), len(tasks))
    room = max(free, gpus_held(tasks))
    if each * at_once <= room:
        return throttle, free - each * at_once
    if each > room:
        raise over_cap(context, each * at_once, free)
    plan.notes.append(f"Your GPU cap leaves room for {room // each} of these tasks at a time.")
    return room // each, free - room // each * each
