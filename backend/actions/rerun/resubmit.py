"""A new job that stands in for tasks of an old one: the same script, folder, options and arguments."""

import math
import re
from collections.abc import Sequence
from typing import Literal

from msgspec import structs

from svigil.backend.actions.context import ActionContext
from svigil.backend.actions.intents import GivenEnvironment
from svigil.backend.actions.plan import Doubt, Expectation, Launch, Plan, grouped, label
from svigil.backend.actions.rerun.environment import with_environment
from svigil.backend.actions.rerun.original_submission import Recipe, directives_of
from svigil.backend.actions.rerun.suggestions import combined
from svigil.backend.errors import InputError
from svigil.backend.model.ids import array_id, format_indices
from svigil.backend.model.jobs import Task
from svigil.backend.model.launchers import submitit_prefix
from svigil.backend.model.lineage import Origin
from svigil.backend.model.units import clock_seconds, format_clock
from svigil.backend.slurm import control
from svigil.backend.slurm.batch import injected_lines
from svigil.backend.slurm.batch.sbatch import Request
from svigil.backend.slurm.batch.submissions import Submission
from svigil.backend.slurm.control import Change
from svigil.backend.slurm.values import hosts

# Options that apply to one submission only, and are left out of a rerun.
_ONE_OFF = ("array", "begin", "deadline", "hold", "kill-on-invalid-dep", "parsable", "quiet", "test-only", "wait")


def request_for(
    context: ActionContext, recipe: Recipe, tasks: list[Task], change: Change, throttle: int | None
) -> Request:
    """`tasks` are those of one array, or all the components of a heterogeneous job."""
    task = tasks[0]
    if submitit_prefix(task):
        raise InputError(
            f"submitit finds the work of {task.id} by its job id, so it cannot run as a new job",
            "Submit it again from Python, or launch the Hydra run again with its overrides.",
        )
    if not recipe.request.script:
        raise InputError(
            f"The script of {task.job_id} is lost: Slurm has forgotten it, and this cluster's accounting keeps none",
            "`svigil requeue --edited` runs the file as it is now." if recipe.edited else "Submit it again yourself.",
        )
    options, *components = (
        _component_options(context, recipe, same, change)
        for _, same in sorted(grouped(tasks, lambda own: own.component or 0).items())
    )
    if task.spans:
        options["array"] = format_indices(own.index or 0 for own in tasks) + (f"%{throttle}" if throttle else "")
    return structs.replace(recipe.request, options=options, components=tuple(components))


def with_dependency(request: Request, dependency: str) -> Request:
    """In place of the one that it was submitted with."""
    options = {name: value for name, value in request.options.items() if name != "dependency"}
    return structs.replace(request, options=options | ({"dependency": dependency} if dependency else {}))


def launch(
    plan: Plan,
    context: ActionContext,
    tasks: list[Task],
    recipe: Recipe,
    request: Request,
    *,
    environment: GivenEnvironment | None,
    follows: bool = False,
    prelude: str = "",
    needs: Sequence[str] = (),
) -> str:
    """Add the submission to the plan, and give what stands for its id. A follow-on gets its guard."""
    name = plan.next_job()
    request, is_guess = with_environment(plan, context, tasks[0], request, environment)
    origin = _origin_of(context, tasks, "follow-on" if follows else "rerun", is_guess)
    if follows:
        prelude = injected_lines.timeout_guard(tasks[0].leader_id) + prelude
    first = recipe.submission
    indices = [i for span in origin.ref.spans or () for i in span]
    remembered = Submission.of(request)
    remembered = structs.replace(
        first,
        script=remembered.script,
        digest=remembered.digest,
        options={
            key: value for key, value in remembered.options.items() if key != "dependency" or value == "singleton"
        },
        components=remembered.components,
        arguments=remembered.arguments,
    )
    if first.array:
        prelude += injected_lines.array_shape(first.array)
    script = injected_lines.with_prelude(request.script, prelude, request.name)
    request = structs.replace(request, script=script)
    plan.steps.append(Launch(request, remembered, origin, name=name, needs=tuple(filter(None, needs))))
    ids = [f"{name}+{number}" for number in range(len(tasks))] if request.components else [name]
    plan.expectations.append(
        Expectation("submitted", (array_id(name, indices),) if indices else tuple(ids), step=name, new_jobs=(name,))
    )
    if doubt := recipe.line_doubt or recipe.doubt:
        words = f"sbatch {recipe.line}" if recipe.line_doubt else recipe.arguments
        flag = "--line" if recipe.line_doubt else "--args"
        plan.doubts.append(Doubt(f"{origin.ref.job_id}: {doubt} Confirm or correct this, with {flag}: {words}", flag))
    if recipe.has_new_secret:
        plan.warn(
            f"A secret in {request.name} has changed since {origin.ref.job_id} ran, and the new job gets the new one."
        )
    if recipe.losses:
        plan.note(f"Not recoverable: {'; '.join(recipe.losses)}.")
    return name


def only_one_job(tasks: list[Task], arguments: str | None, line: str | None) -> None:
    if (arguments is not None or line is not None) and len({task.leader_id for task in tasks}) > 1:
        raise InputError(f"Arguments can be given for only one job, and {label(tasks)} are several")


def logs_collide(recipe: Recipe) -> bool:
    """Whether a new job would write to the files of the old one."""
    patterns = (recipe.options.get(stream) for stream in ("output", "error"))
    return any(path and path != "/dev/null" and not re.search(r"%\d*[jJA]", path) for path in patterns)


def _origin_of(
    context: ActionContext, tasks: list[Task], kind: Literal["rerun", "follow-on"], is_guess: bool
) -> Origin:
    task = tasks[0]
    whole = array_id(task.job_id, (own.index or 0 for own in tasks)) if task.spans else task.job_id
    return Origin(
        kind=kind,
        parent=whole if task.step is None else task.id,
        runs=max(map(context.runs, tasks)),
        guessed_environment=is_guess,
    )


def _component_options(context: ActionContext, recipe: Recipe, tasks: list[Task], change: Change) -> dict[str, str]:
    task = tasks[0]
    component = task.component or 0
    options = {name: value for name, value in recipe.given(component).items() if name not in _ONE_OFF}
    if component or (options.get("dependency") != "singleton" and all(own.started for own in tasks)):
        options.pop("dependency", None)
    first = context.recipes[task.job_id].given(component)
    before = directives_of(recipe.submission.script, component) | first
    effective = directives_of(recipe.request.script, component) | options
    # These may have come from the environment, or from scontrol.
    if task.account and before.get("account") == effective.get("account") != task.account:
        options["account"] = task.account
    if before.get("qos") == effective.get("qos") and _has_own_qos(context, task, before.get("qos")):
        options["qos"] = task.qos
    return options | _options(_made_since(context, tasks, before, effective) | change, task, effective)


def _has_own_qos(context: ActionContext, task: Task, submitted: str | None) -> bool:
    """Whether it would lose its QOS unless that is named. A site may refuse one that it assigns itself."""
    if task.job_id in context.originals and context.originals[task.job_id].is_qos_assigned:
        return False
    usual = submitted or context.limits.default_qos(task.account, task.partition) or "normal"
    return bool(task.qos) and task.qos != usual


def _made_since(context: ActionContext, tasks: list[Task], before: dict[str, str], now: dict[str, str]) -> Change:
    """What was changed after the first submission still holds, unless an edit of the script says otherwise."""
    ids = {own.id for own in tasks}
    task = tasks[0]
    attempts = sorted(context.attempts.get(task.job_id, ()), key=lambda attempt: attempt.number)
    made: dict[str, Change] = {}
    for attempt in attempts:
        if attempt.task_id in ids:
            made[attempt.task_id] = made.get(attempt.task_id, Change()) | attempt.then
    change = combined(list(made.values()))
    limit = max((own.time_limit or 0 for own in tasks), default=0)
    asked = control.minutes(clock_seconds(before.get("time", "")) or 0)
    same = {name: before.get(name) == now.get(name) for name in ("time", "mem", "partition")}
    usual = before.get("partition") or ",".join(own.name for own in context.limits.partitions.values() if own.default)
    is_usual = task.partition in usual.split(",") or task.partition == usual or context.is_routed(task)
    moved = None if is_usual else task.partition
    return Change(
        time_limit=limit if limit and same["time"] and asked != control.minutes(limit) else None,
        memory=change.memory if same["mem"] else None,
        partition=change.partition or moved if same["partition"] else None,
        excluded=change.excluded,
    )


def _options(change: Change, task: Task, effective: dict[str, str]) -> dict[str, str]:
    options = {}
    if change.time_limit:
        options["time"] = format_clock(60 * control.minutes(change.time_limit))
    if change.memory:  # in the job's own terms, since sbatch refuses a mixture
        shares = {"mem-per-cpu": task.cpus, "mem-per-gpu": task.gpus}
        name = next((name for name in shares if name in effective and shares[name]), "mem")
        size = change.memory * task.node_count / shares[name] if name in shares else change.memory
        options[name] = f"{math.ceil(control.megabytes(size))}M"
    if change.partition:
        options["partition"] = change.partition
    if change.qos:
        options["qos"] = change.qos
    if change.excluded:
        options["exclude"] = ",".join(dict.fromkeys([*hosts(effective.get("exclude", "")), *change.excluded]))
    return options
