"""`--set` and `--args`: what the user gives reaches the program, or is refused."""

import re
import shlex
from collections.abc import Iterable, Mapping, Sequence

from msgspec import structs

from svigil.backend.actions.context import ActionContext
from svigil.backend.actions.plan import Plan
from svigil.backend.actions.rerun.command_lines import calls_in, show_line, variables_in, with_script
from svigil.backend.actions.rerun.original_submission import Recipe
from svigil.backend.errors import InputError
from svigil.backend.model.jobs import Task
from svigil.backend.model.text import listed
from svigil.backend.probe.secrets import mask_words
from svigil.backend.programs.calls import Call, main_call
from svigil.backend.programs.edits import with_value, with_words
from svigil.backend.programs.script_arguments import arguments_read
from svigil.backend.programs.sources import declared_by
from svigil.backend.script.arguments import argument_names
from svigil.backend.script.inputs import uses

_EDIT_IT = "Edit the script, and give --edited."


def with_arguments(plan: Plan, context: ActionContext, tasks: list[Task], recipe: Recipe, text: str | None) -> Recipe:
    """Return a copy with the arguments of `--args`. Those that the script would not read go to its program."""
    if text is None:
        return recipe
    before = recipe.request.arguments
    recipe = recipe.amended(False, text, None)
    arguments = recipe.request.arguments
    read = int(min(_read(context, tasks[0], recipe), max(len(before), len(arguments))))
    # The same words with other quotes only settle a doubt.
    if not recipe.request.script or " ".join(arguments).split() == " ".join(before).split():
        return recipe
    if not (unread := arguments[read:]) or unread == before[read:]:
        return recipe
    call = _only_call(context, tasks, recipe)
    script = call and with_words(recipe.request.script, variables_in(context, tasks[0], recipe), call, unread)
    if not (call and script):
        raise InputError(
            f"{recipe.request.name} would not read {shlex.join(mask_words(unread))}, and svigil cannot tell which "
            "command to give that to",
            'Add "$@" to the command in the script, and give --edited too.',
        )
    show_line(plan, tasks[0], call, (*call.words, *unread))
    return with_script(_with(recipe, arguments=arguments[:read]), script)


def with_settings(
    plan: Plan, context: ActionContext, tasks: list[Task], recipe: Recipe, settings: Mapping[str, str]
) -> Recipe:
    """Set each where the job was submitted with it, or else on its program's command line. Raises InputError."""
    if settings and (doubt := recipe.line_doubt or recipe.doubt):
        raise InputError(
            f"The arguments of {tasks[0].leader_id} are not known for sure. {doubt}", "Give them all, with --args."
        )
    for name, value in settings.items():
        given = _submitted(context, tasks[0], recipe)
        if len(meant := _meant(name, given.values())) > 1:
            raise _not_one(name, tasks[0], meant)
        if meant:
            place = next(place for place, own in given.items() if own == meant[0])
            recipe = _as_submitted(recipe, place, meant[0], value)
        else:
            recipe = _in_the_script(plan, context, tasks, recipe, name, value)
    return recipe


def _submitted(context: ActionContext, task: Task, recipe: Recipe) -> dict[int | str, str]:
    """Return the names of the arguments that the script reads by their places, and of its exports by themselves."""
    request = recipe.request
    read = _read(context, task, recipe)
    own = uses(request.script)
    exported = (pair.partition("=")[0] for pair in request.options.get("export", "").split(",") if "=" in pair)
    names = argument_names(request.script, request.arguments)
    return {
        **{place: name for place, name in names.items() if place < read},
        **{name: name for name in exported if name not in own.assigned - own.read},
    }


def _as_submitted(recipe: Recipe, place: int | str, name: str, value: str) -> Recipe:
    request = recipe.request
    if isinstance(place, int):
        named = re.match(rf"[-+]*{re.escape(name)}=", request.arguments[place], re.IGNORECASE)
        word = (named[0] if named else "") + value
        return _with(recipe, arguments=(*request.arguments[:place], word, *request.arguments[place + 1 :]))
    if "," in value:
        raise InputError(f"{name} is given by --export, which cannot hold a comma", f"Give --env {name}=VALUE.")
    pairs = (
        f"{name}={value}" if each.startswith(f"{name}=") else each for each in request.options["export"].split(",")
    )
    return _with(recipe, options=request.options | {"export": ",".join(pairs)})


def _in_the_script(
    plan: Plan, context: ActionContext, tasks: list[Task], recipe: Recipe, name: str, value: str
) -> Recipe:
    task = tasks[0]
    script = recipe.request.script
    variables = variables_in(context, task, recipe)
    call = _only_call(context, tasks, recipe)
    places = {own: place for place, own in argument_names("", call.words if call else ()).items() if own[0] != "$"}
    declared = {each.name: each for each in declared_by(call, context.sources).options} if call else {}
    meant = _meant(name, places) or _meant(name, declared)
    if not call or len(meant) != 1:
        known = [*_submitted(context, task, recipe).values(), *places, *declared]
        raise _not_one(name, task, meant or [*{each.replace("-", "_"): each for each in known}.values()])
    if meant[0] in places:
        place = places[meant[0]]
        changed = with_value(script, variables, call, place, value)
        # A value that comes out of a variable with other words is overridden, since the last one given counts.
        joined = re.match(rf"[-+]*{re.escape(meant[0])}=", call.words[place])
        words: tuple[str, ...] = (joined[0] + value,) if joined else (call.words[place - 1], value)
        changed = changed or (with_words(script, variables, call, words) if call.source_paths else None)
    elif (option := declared[meant[0]]).kind == "flag" and value.lower() != "true":
        raise InputError(f"{option.spelling} of {call.name} is a flag, which can only be set to true", _EDIT_IT)
    else:
        changed = with_words(script, variables, call, option.words(value))
    if not changed:
        raise InputError(f"svigil cannot change {name} in line {call.command.line} of {recipe.request.name}", _EDIT_IT)
    recipe = with_script(recipe, changed)
    if after := main_call(calls_in(context, task, recipe)):
        show_line(plan, task, call, after.words)
    return recipe


def _only_call(context: ActionContext, tasks: Sequence[Task], recipe: Recipe) -> Call | None:
    """Return the first task's main call, if the same command of the script makes that of every task."""
    calls = [main_call(calls_in(context, task, recipe)) for task in tasks if not task.component]
    return calls[0] if len({each and (each.command.line, each.program) for each in calls}) == 1 else None


def _read(context: ActionContext, task: Task, recipe: Recipe) -> float:
    return arguments_read(recipe.request.script, has_program=bool(calls_in(context, task, recipe)))


def _meant(given: str, names: Iterable[str]) -> list[str]:
    """Return the names that are the given one, or else those that end with it."""
    wanted = given.lower().replace("-", "_")
    spelled = [(name, name.lower().replace("-", "_")) for name in names]
    exact = [name for name, own in spelled if own == wanted]
    return exact or [name for name, own in spelled if own.endswith(f".{wanted}")]


def _not_one(name: str, task: Task, known: list[str]) -> InputError:
    return InputError(
        f"{name} is not one argument of {task.leader_id} that svigil can set",
        f"It has: {listed(known, 20) or 'none'}. Anything else needs an edit of the script, and --edited.",
    )


def _with(recipe: Recipe, **fields: object) -> Recipe:
    return structs.replace(recipe, request=structs.replace(recipe.request, **fields))
