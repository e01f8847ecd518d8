"""What a partition or the cluster's profile would not allow. Slurm says so only once the job has been stopped."""

from collections.abc import Iterable

from svigil.backend.actions.context import ActionContext
from svigil.backend.actions.plan import Plan, grouped
from svigil.backend.errors import InputError
from svigil.backend.model.jobs import Phase, Task
from svigil.backend.model.text import listed
from svigil.backend.model.units import format_duration, format_size
from svigil.backend.slurm.control import Change
from svigil.backend.slurm.values import hosts


def longest_time(context: ActionContext, partition: str) -> tuple[float, str]:
    """The longest limit that a job there may have, and who says so. Slurm wants every partition in a list to agree."""
    known = (context.partitions[name] for name in partition.split(",") if name in context.partitions)
    limits = [(own.max_time, f"partition {own.name}") for own in known if own.max_time]
    limits += [(context.profile.max_time, "your profile's max_time")] if context.profile.max_time else []
    return min(limits, default=(float("inf"), ""))


def most_memory(context: ActionContext, partition: str) -> int | None:
    known = (context.partitions[name] for name in partition.split(",") if name in context.partitions)
    return max((own.memory_per_node for own in known), default=0) or None


def required_nodes(context: ActionContext, task: Task) -> set[str]:
    return set(hosts(context.options(task.job_id).get("nodelist", "")))


def validate(context: ActionContext, task: Task, change: Change, hint: str = "Ask for less.") -> None:
    partition = change.partition or task.partition
    for name in change.partition.split(",") if change.partition and context.partitions else ():
        if name not in context.partitions:
            raise InputError(f"There is no partition {name}", f"There are: {', '.join(context.partitions)}.")
        if (state := context.partitions[name].state) in ("DRAIN", "INACTIVE"):
            raise InputError(f"Partition {name} takes no jobs: it is in state {state}", "Choose another.")
    longest, authority = longest_time(context, partition)
    limit = change.time_limit or (task.time_limit if change.partition else None)
    if limit and limit > longest:
        raise InputError(
            f"A limit of {format_duration(limit)} for {task.id} is more than {authority} allows: "
            f"{format_duration(longest)}",
            hint if change.time_limit else "Give it a shorter limit too, or choose another partition.",
        )
    excluded = change.excluded if task.step is None else None
    if excluded and (pinned := sorted(required_nodes(context, task).intersection(excluded))):
        raise InputError(
            f"{task.id} was submitted with --nodelist, and could never start without {listed(pinned)}",
            "Submit it again for other nodes.",
        )
    if change.memory and change.memory > (most := most_memory(context, partition) or change.memory):
        raise InputError(
            f"No node in {partition} has {format_size(change.memory)} of memory", f"The most is {format_size(most)}."
        )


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


def gpus_held(tasks: Iterable[Task]) -> int:
    return sum(task.gpus for task in tasks if task.phase is Phase.RUNNING)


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
