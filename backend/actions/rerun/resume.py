"""What becomes of a task's checkpoints when it runs again, and the script that makes it go on from them."""

import posixpath
import re
from typing import NamedTuple

from svigil.backend.actions.context import ActionContext
from svigil.backend.actions.intents import Resume
from svigil.backend.actions.plan import Doubt, Plan, grouped, label, split
from svigil.backend.actions.rerun.command_lines import show_line, variables_in, with_script
from svigil.backend.actions.rerun.original_submission import Recipe, script_job
from svigil.backend.errors import InputError
from svigil.backend.model.checkpoints import NO_CHECKPOINTS, PLACE, Checkpoint
from svigil.backend.model.jobs import Task
from svigil.backend.model.text import listed
from svigil.backend.model.units import format_duration, format_size
from svigil.backend.programs import checkpoint_lines
from svigil.backend.programs.routes import Route, Routes

ASK = "--resume-with"
_HOW = "--resume-with takes the words that resume it, with {} for the checkpoint, as in '--resume {}'."


class Case(NamedTuple):
    task: Task
    route: Route
    latest: Checkpoint | None
    earlier: str | None  # shell text for the checkpoint that it was itself resumed from

    @property
    def value(self) -> str | None:
        """The shell text for its checkpoint. A task that still runs will have saved again by then."""
        if not self.latest:
            return self.earlier
        return (checkpoint_lines.newest_like if self.task.active else checkpoint_lines.fixed)(self.latest.path)


def resumed_recipes(
    plan: Plan,
    context: ActionContext,
    tasks: list[Task],
    recipe: Recipe,
    resume: Resume | None,
    anew: set[str],
) -> dict[str, Recipe]:
    """Say what becomes of the checkpoints of one job's tasks, and return the recipes of those that a new job resumes.

    `anew` has the ids of the tasks that get a new job in any case.
    """
    cases = _cases(context, tasks, recipe, resume)
    unasked, cases = split(cases, lambda case: case.route.is_unasked and not (resume and case.route.script))
    _tell_of_unasked(plan, context, [case for case in unasked if case.latest], recipe, anew)
    if not resume:
        _warn_of_loss(plan, context, [case for case in cases if case.latest], recipe, anew)
        return {}
    # A flag that the user names is theirs to answer for: the program may know of a checkpoint that svigil does not.
    is_named_flag = resume.words and PLACE not in "".join(resume.words)
    cases, bare = split(cases, lambda case: case.value or is_named_flag)
    if bare and resume.is_required:
        why = context.unread_checkpoints or "svigil finds none that is its own"
        lack = f"{_label(bare)} has no checkpoint to resume from: {why}"
        if not (cases or unasked or context.checkpoints):
            raise InputError(lack, "Without --resume it starts from zero. --resume-with passes words of your own.")
        plan.warn(f"{lack}. It starts from zero.")
    cases, stuck = split(cases, lambda case: case.route.script)
    if stuck:
        _warn_of_loss(plan, context, [case for case in stuck if case.latest], recipe, anew, asks=resume.is_required)
        if resume.is_required:
            plan.doubts.append(Doubt(f"{_obstacle(stuck[0].route, recipe)} {_HOW}", ASK))
    recipes: dict[str, Recipe] = {}
    for same in grouped(cases, lambda case: case.route.script).values():
        changed = _resumed(plan, context, same, recipe, is_named=bool(resume.words))
        recipes |= dict.fromkeys((case.task.id for case in same), changed)
    return recipes


def script_task(task: Task) -> str:
    """Return the id of the task that runs the script, which a heterogeneous job has in its first component."""
    return script_job(task.job_id) if task.component else task.id


def _cases(context: ActionContext, tasks: list[Task], recipe: Recipe, resume: Resume | None) -> list[Case]:
    script = recipe.request.script
    submitted = context.recipes[tasks[0].job_id].request.script
    routes = Routes(script, context.sources, resume.words if resume else ())
    cases = []
    for task in (task for task in tasks if not task.component):
        latest = context.checkpoints.get(task.id, NO_CHECKPOINTS).latest
        if latest or resume:
            route = routes.of(variables_in(context, task, recipe), latest)
            cases.append(Case(task, route, latest, checkpoint_lines.earlier_value(submitted, task.index)))
    return cases


def _resumed(plan: Plan, context: ActionContext, cases: list[Case], recipe: Recipe, *, is_named: bool) -> Recipe:
    task, route, latest, _ = cases[0]
    assert route.call
    script = route.script
    if route.takes_path:
        script = checkpoint_lines.with_checkpoints(script, {case.task.index: case.value or "" for case in cases})
        newer = ", or a newer one" if task.active and latest else ""
        plan.effects.append(f"Resume {_label(cases)} from {_described(context, cases)}{newer}.")
    else:
        found = f"; the latest is {_described(context, cases[:1])}" if latest else ""
        plan.effects.append(f"Resume {_label(cases)}. {route.call.name} finds the checkpoint itself{found}.")
        if not is_named and (tied := [case for case in cases if _is_tied_to_its_job(case, recipe)]):
            plan.doubts.append(Doubt(f"{_may_not_find(tied)} {_HOW}", ASK))
    if guessed := [case for case in cases if context.checkpoints.get(case.task.id, NO_CHECKPOINTS).is_guess]:
        plan.warn(f"That checkpoint is a guess: it only appeared in the folder of {_label(guessed)} while that ran.")
    shown = _short(latest.path, task) if latest else "..."
    show_line(plan, task, route.call, tuple(word.replace(PLACE, shown) for word in route.words))
    return with_script(recipe, script)


def _tell_of_unasked(plan: Plan, context: ActionContext, cases: list[Case], recipe: Recipe, anew: set[str]) -> None:
    lost, found = split(cases, lambda case: case.task.id in anew and _is_tied_to_its_job(case, recipe))
    if found:
        plan.note(f"{_label(found)} resumes by itself. Its latest checkpoint is {_described(context, found[:1])}.")
    if lost:
        plan.warn(_may_not_find(lost))


def _warn_of_loss(
    plan: Plan, context: ActionContext, cases: list[Case], recipe: Recipe, anew: set[str], *, asks: bool = False
) -> None:
    """If the plan `asks` for the option, its question says what to do."""

    def fate(case: Case) -> tuple[str, str]:
        route = case.route
        if route.starts_from:
            start = "starts again from the checkpoint that it began with"
        else:
            start = "starts from zero" if route.is_known else "starts from zero unless it resumes by itself"
        return start, " --resume goes on from there." if route.script else "" if asks else f" {_HOW}"

    for (start, way_out), same in grouped(cases, fate).items():
        first = same[0]
        own = context.checkpoints[first.task.id]
        paths = [_short(each.path, first.task) for each in dict.fromkeys((own.best, own.latest)) if each]
        files = listed(paths, separator=" and ") + (", and the like for the others" if same[1:] else "")
        is_spared = first.task.id in anew and _is_tied_to_its_job(first, recipe)
        plan.warn(f"{_label(same)} {start}, and {'does not use' if is_spared else 'may write over'} {files}.{way_out}")


def _obstacle(route: Route, recipe: Recipe) -> str:
    if not route.call:
        return f"svigil cannot tell which command of {recipe.request.name} to resume, so that may need an edit."
    if route.words:
        return f"svigil cannot add to line {route.call.command.line} of {recipe.request.name}, which needs an edit."
    return f"svigil finds no option with which {route.call.name} resumes."


def _is_tied_to_its_job(case: Case, recipe: Recipe) -> bool:
    """Return whether its checkpoint's path holds the id of its job, which a new job does not have."""
    task = case.task
    path = _short(case.latest.path, task) if case.latest else ""
    has_id = re.search(rf"(?<![\d.])(?:{task.leader_id}|{task.raw_id or task.leader_id})(?!\.?\d)", path)
    return bool(has_id and re.search(r"SLURM_(?:ARRAY_)?JOB_?ID", recipe.request.script))


def _may_not_find(cases: list[Case]) -> str:
    return f"The checkpoint of {_label(cases)} is named after its job id, so a new job may not find it."


def _described(context: ActionContext, cases: list[Case]) -> str:
    task, _, latest, _ = cases[0]
    if not latest:
        return "the checkpoint that it began with"
    facts = [f"step {latest.step:,}"] if latest.step is not None else []
    facts += [format_size(latest.size), f"{format_duration(max(0, context.now - latest.modified))} old"]
    one = f"{_short(latest.path, task)} ({', '.join(facts)})"
    return f"each task's own checkpoint, such as {one}" if cases[1:] else one


def _short(path: str, task: Task) -> str:
    return path.removeprefix(posixpath.join(task.work_dir, ""))


def _label(cases: list[Case]) -> str:
    return label(case.task for case in cases)
