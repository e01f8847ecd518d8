"""Gives a new job its original's environment. Where that is lost and the script depends on it, the plan has a doubt."""

import msgspec
from msgspec import structs

from svigil.backend.actions.context import ActionContext
from svigil.backend.actions.intents import GivenEnvironment
from svigil.backend.actions.plan import Doubt, Plan
from svigil.backend.actions.rerun.originals import Original
from svigil.backend.model.jobs import Task
from svigil.backend.model.text import listed
from svigil.backend.probe.host import variables
from svigil.backend.probe.secrets import is_secret
from svigil.backend.slurm.batch.environments import Environment, is_needed
from svigil.backend.slurm.batch.lost_characters import is_copy
from svigil.backend.slurm.batch.sbatch import Request


def with_environment(
    plan: Plan, context: ActionContext, task: Task, request: Request, given: GivenEnvironment | None
) -> tuple[Request, bool]:
    """The request, and whether its environment is a guess."""
    original = context.originals.get(task.job_id, Original())
    base = original.environment or original.of_login | context.shell
    if not is_needed(request.effective_options):
        if given:
            plan.warn(f"--env does little for {task.leader_id}, whose --export takes nothing from the shell.")
        return structs.replace(request, base=base), False
    is_guess = not original.environment or task.job_id in context.lineage.guessed_environments
    laid_over = (given and given.variables) or {}
    if given and given.is_whole:
        base = Environment() if given.variables else context.shell
        is_guess = False
        where = f"in {given.name}" if given.variables else "that svigil has on the login host"
        plan.note(f"It gets the environment {where}.")
    else:
        base = _mended(plan, context.shell, base, [name for name in original.damaged if name not in laid_over])
        if given:
            plan.note(f"It gets the variables {f'in {given.name}' if given.name else listed(list(laid_over))}.")
        if is_guess:
            _warn_of_guess(plan, context, task, original)
        else:
            plan.note(f"It gets the environment of {task.leader_id}, {original.source}.")
        _warn_of_secrets(plan, context, task, original, [name for name in base.secrets if name not in laid_over])
    if lost := lost_variables(context, task, request, given):
        words = (
            f"The script of {task.leader_id} reads {listed(lost, 8)}, and what it had there is lost. "
            f"Give that with --env {lost[0]}=VALUE, or confirm this shell's with --env current."
        )
        plan.doubts.append(Doubt(words, "--env"))

    # An earlier release may have stored a secret as an ordinary variable.
    laid_over = {name: value for name, value in base.variables.items() if is_secret(name, value)} | laid_over
    own = msgspec.convert(variables.described(laid_over), Environment)
    todays = {name: digest for name, digest in context.shell.digests.items() if name in base.secrets}
    base = structs.replace(base, digests=base.digests | todays) | own
    return structs.replace(request, base=base, environment={name: laid_over[name] for name in own.secrets}), is_guess


def lost_variables(context: ActionContext, task: Task, request: Request, given: GivenEnvironment | None) -> list[str]:
    """Return the variables that the script takes from its environment, and whose values nobody knows any more."""
    original = context.originals.get(task.job_id)
    if not original or (given and given.is_whole):
        return []
    exported = request.effective_options.get("export", "ALL").split(",")
    names = original.variables_read(request.script) - {item.partition("=")[0] for item in exported if "=" in item}
    if not any(item.upper() == "ALL" for item in exported):
        names &= set(exported)
    names -= set((given and given.variables) or ())
    if not (known := original.environment):
        return sorted(names - original.of_login.variables.keys() - set(original.of_login.secrets))
    lacking = set(known.secrets) - set(context.shell.secrets)
    return sorted(names & (lacking | set(_still_damaged(context.shell, known, original.damaged))))


def _mended(plan: Plan, shell: Environment, base: Environment, damaged: list[str]) -> Environment:
    """With this shell's values, where accounting's are evidently copies of those."""
    if left := _still_damaged(shell, base, damaged):
        plan.warn(f"Accounting has put ? for characters in {listed(left)}. --env can give the right values.")
    return base | Environment(variables={name: shell.variables[name] for name in damaged if name not in left})


def _still_damaged(shell: Environment, base: Environment, damaged: list[str] | tuple[str, ...]) -> list[str]:
    return [name for name in damaged if not is_copy(base.variables[name], shell.variables.get(name, ""))]


def _warn_of_secrets(plan: Plan, context: ActionContext, task: Task, original: Original, names: list[str]) -> None:
    """svigil keeps no secret's value, so a new job gets that of this shell."""
    shell = context.shell
    job = task.leader_id
    if missing := [name for name in names if name not in shell.secrets and name not in shell.variables]:
        plan.warn(
            f"It will lack {listed(missing)}: svigil keeps no secret's value, and this shell does not have "
            f"{'them' if len(missing) > 1 else 'it'}."
        )
    if changed := [name for name in names if name in original.changed_secrets]:
        plan.warn(f"This shell has another {listed(changed)} than {job} had, and the new job gets this shell's.")
    digests = original.environment.digests if original.environment else dict.fromkeys(names)
    if unchecked := [name for name in names if name not in digests and name not in missing]:
        plan.warn(f"It gets this shell's {listed(unchecked)}, and svigil cannot tell whether {job} had the same.")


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
