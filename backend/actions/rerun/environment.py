"""Gives a new job its original's environment, or says loudly that it gets another."""

import msgspec
from msgspec import structs

from svigil.backend.actions.context import ActionContext
from svigil.backend.actions.intents import GivenEnvironment
from svigil.backend.actions.plan import Plan
from svigil.backend.actions.rerun.originals import Original
from svigil.backend.model.jobs import Task
from svigil.backend.model.text import listed
from svigil.backend.probe.host import variables
from svigil.backend.slurm.batch.environments import Environment, is_needed
from svigil.backend.slurm.batch.lost_characters import is_copy
from svigil.backend.slurm.batch.options import read_directives
from svigil.backend.slurm.batch.sbatch import Request


def with_environment(
    plan: Plan, context: ActionContext, task: Task, request: Request, given: GivenEnvironment | None
) -> tuple[Request, bool]:
    """The request, and whether its environment is a guess."""
    original = context.originals.get(task.job_id, Original())
    base = original.environment or context.shell
    is_guess = not original.environment or task.job_id in context.lineage.guessed_environments
    secrets: dict[str, str] = {}
    if not is_needed(read_directives(request.script) | request.options):
        if given:
            plan.warn(f"--env does little for {task.leader_id}, whose --export takes nothing from the shell.")
        return structs.replace(request, base=base), False
    if given and given.variables is None:
        base = context.shell
        is_guess = False
        plan.note("It gets the environment that svigil has on the login host.")
    elif given and given.variables:
        base, secrets = _with_file(Environment() if given.is_whole else base, given.variables)
        is_guess = is_guess and not given.is_whole
        plan.note(f"It gets the {'environment' if given.is_whole else 'variables'} in {given.name}.")
    if original.damaged and not (given and given.is_whole):
        base = _mended(plan, context.shell, base, original.damaged)
    if is_guess:
        _warn_of_guess(plan, context, task, original)
    elif original.environment and not (given and given.is_whole):
        plan.note(f"It gets the environment of {task.leader_id}, {original.source}.")
    if missing := [name for name in base.secrets if name not in (*secrets, *context.shell.secrets)]:
        plan.warn(
            f"It will lack {listed(missing)}: svigil keeps no secret's value, and this shell does not have "
            f"{'them' if len(missing) > 1 else 'it'}."
        )
    return structs.replace(request, base=base, environment=secrets), is_guess


def _with_file(base: Environment, given: dict[str, str]) -> tuple[Environment, dict[str, str]]:
    """The environment, and apart from it the values of the file's secrets."""
    own = msgspec.convert(variables.described(given), Environment)
    laid_over = Environment(
        variables={name: value for name, value in base.variables.items() if name not in given} | own.variables,
        secrets=tuple(sorted({*base.secrets, *own.secrets} - own.variables.keys())),
    )
    return laid_over, {name: given[name] for name in own.secrets}


def _mended(plan: Plan, shell: Environment, base: Environment, damaged: tuple[str, ...]) -> Environment:
    """With this shell's values, where accounting's are evidently copies of those."""
    lost = [name for name in damaged if "??" in base.variables.get(name, "")]
    same = {
        name: shell.variables[name] for name in lost if is_copy(base.variables[name], shell.variables.get(name, ""))
    }
    if left := [name for name in lost if name not in same]:
        plan.warn(f"Accounting has put ? for characters in {listed(left)}. --env can give the right values.")
    return structs.replace(base, variables=base.variables | same)


def _warn_of_guess(plan: Plan, context: ActionContext, task: Task, original: Original) -> None:
    job = task.leader_id
    if original.environment:
        sentence = f"{job} may itself lack the environment of the job before it, and passes that on."
    else:
        sentence = f"The environment of {job} is not known, so the new job gets svigil's own."
    if original.interpreter:
        folders = context.shell.variables.get("PATH", "").split(":")
        is_active = f"{original.interpreter}/bin" in folders
        sentence += (
            f" {job} ran the Python in {original.interpreter}, which is {'' if is_active else 'not '}on this PATH."
        )
    advice = "Unless a script sets up all that it needs, do this from the shell that you submitted it from."
    if advice not in plan.warnings:
        plan.warnings.insert(0, advice)
    if sentence not in plan.warnings:
        plan.warnings.insert(plan.warnings.index(advice), sentence)
