"""An srun step, run again as a job of its own. Slurm knows only its command line, so the rest is a draft."""

import re
import shlex

from msgspec import structs

from svigil.backend.actions.context import ActionContext
from svigil.backend.actions.intents import Requeue
from svigil.backend.actions.plan import Doubt, Plan
from svigil.backend.actions.rerun.changes import described
from svigil.backend.actions.rerun.earlier_runs import by_step, keep_logs
from svigil.backend.actions.rerun.limits import gpus_free, new_shape, over_cap, validate
from svigil.backend.actions.rerun.resubmit import launch
from svigil.backend.errors import InputError
from svigil.backend.model.jobs import Task
from svigil.backend.model.text import plain
from svigil.backend.model.units import format_clock
from svigil.backend.slurm import control
from svigil.backend.slurm.batch import injected_lines
from svigil.backend.slurm.batch.options import read_submit_line, spell_options
from svigil.backend.slurm.batch.sbatch import Request
from svigil.backend.slurm.control import Change

UNREVIEWED = Doubt("A step's set-up and quoting cannot be recovered for sure: review its script.")
_SET_UP = re.compile(r"(?:module|ml|source|\.|export|unset|set|cd|conda|mamba|micromamba|eval|ulimit|umask)\s|\w+=")
_INHERITED = ("constraint", "reservation", "exclude", "export")
_OF_THE_OLD_ALLOCATION = ("jobid", "nodelist", "relative", "het-group")


def rerun_step(plan: Plan, context: ActionContext, step: Task, change: Change, intent: Requeue) -> None:
    given = {"--set": intent.settings, "--args": intent.arguments is not None, "--resume": intent.resume}
    if flag := next((flag for flag, value in given.items() if value), None):
        raise InputError(f"{flag} cannot change the step {step.id}", "Edit its script in the plan instead.")
    whole = context.tasks[step.job_id][step.index]
    placed = structs.replace(step, partition=whole.partition, qos=whole.qos, account=whole.account)
    validate(plan, context, step, change, new_shape(context, placed, change))
    if not intent.over_cap and (free := gpus_free(context)) is not None and step.gpus > max(free, 0):
        raise over_cap(context, step.gpus, free)
    script = intent.scripts[step.id] if step.id in intent.scripts else draft(context, step)
    if not script.startswith("#!"):
        raise InputError("A script has to begin with a line such as #!/bin/bash")
    options = {
        "array": step.spans and str(step.index),
        "time": change.time_limit and str(control.minutes(change.time_limit)),
        "mem": change.memory and f"{control.megabytes(change.memory)}M",
        "partition": change.partition,
        "qos": change.qos,
        "exclude": ",".join(change.excluded or ()),
    }
    parent = context.recipes[step.job_id]
    request = Request(
        script=script,
        directory=step.work_dir,
        name="step.sh",
        options={name: str(value) for name, value in options.items() if value},
        arguments=parent.request.arguments,
    )
    submission = structs.replace(
        parent.submission, name=request.name, components=(), source=None, estimate=None, runtime=None
    )
    recipe = structs.replace(parent, submission=submission, doubt="", line_doubt="")
    plan.effects.append(
        f"Submit the step {step.id} ({step.name}) as a job of its own{described(change, step)}. "
        f"{step.parent_id} is not touched."
    )
    kept = keep_logs(plan, context, [] if step.shares_log else by_step(step), may_move=False)
    launch(plan, context, [step], recipe, request, environment=intent.environment, needs=[kept])
    plan.drafts[step.id] = script
    if step.id not in intent.scripts and UNREVIEWED not in plan.doubts:
        plan.doubts.append(UNREVIEWED)


def draft(context: ActionContext, step: Task) -> str:
    recipe = context.recipes[step.job_id]
    parent = context.tasks[step.job_id][step.index]
    options, command = read_submit_line(step.submit_line, step.name)
    options = {name: value for name, value in options.items() if name not in _OF_THE_OLD_ALLOCATION}
    asked = {
        "job-name": step.name,
        "partition": None if context.is_routed(parent) else parent.partition,
        "account": parent.account,
        "qos": parent.qos,
        "time": parent.time_limit and format_clock(parent.time_limit),
        "nodes": step.node_count,
        "ntasks": options.get("ntasks"),
        "cpus-per-task": options.get("cpus-per-task"),
        "gpus": step.gpus,
        "mem": step.memory and f"{control.megabytes(step.memory / step.node_count)}M",
        **{name: recipe.options.get(name) for name in _INHERITED},
    }
    directives = spell_options({name: re.sub(r"\s", "_", str(value)) for name, value in asked.items() if value})
    script = recipe.request.script if injected_lines.is_bourne(recipe.request.script) else "#!/bin/bash\n"
    before = re.split(r"(?m)^[^#\n]*\bsrun\b", script.replace("\\\n", " "))[0]
    set_up = [line for line in before.splitlines() if _SET_UP.match(line)]
    if set_up:
        set_up.insert(0, f"# What looked like set-up in {plain(recipe.request.name)}:")
    lines = [
        script.partition("\n")[0],
        *(f"#SBATCH {shlex.quote(directive)}" for directive in directives),
        *set_up,
        "# The step as Slurm recorded it, without its quotes and redirections:",
        shlex.join(["srun", *spell_options(options), *command])
        if command
        else "exit 1 # this Slurm does not record a step's command: write it here",
    ]
    return "\n".join(lines) + "\n"
