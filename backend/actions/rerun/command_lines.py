"""The command lines that a task's programs would get in a rerun, and the changes to them that a plan shows."""

import shlex

from msgspec import structs

from svigil.backend.actions.context import ActionContext
from svigil.backend.actions.plan import Plan
from svigil.backend.actions.rerun.original_submission import Recipe
from svigil.backend.model.checkpoints import PLACE
from svigil.backend.model.jobs import Task
from svigil.backend.model.setup import PLACEHOLDERS
from svigil.backend.probe.secrets import digest, mask_words
from svigil.backend.programs.calls import Call, calls_of
from svigil.backend.script.setup import variables_of
from svigil.backend.script.words import Variables


def variables_in(context: ActionContext, task: Task, recipe: Recipe) -> Variables:
    return variables_of(task, recipe.options, recipe.request.arguments, context.login.folders)


def calls_in(context: ActionContext, task: Task, recipe: Recipe) -> list[Call]:
    return calls_of(recipe.request.script, variables_in(context, task, recipe))


def with_script(recipe: Recipe, script: str) -> Recipe:
    """Return a copy with a script that svigil has changed. The user's file must not look edited because of that."""
    submission = recipe.submission
    if not submission.source_digest:
        submission = structs.replace(submission, source_digest=digest(recipe.request.script.rstrip("\n")))
    return structs.replace(recipe, request=structs.replace(recipe.request, script=script), submission=submission)


def show_line(plan: Plan, task: Task, before: Call, words: tuple[str, ...]) -> None:
    """Show the program's command line as it was and as it will be. A second change adds to the first."""
    title = f"The command line of {task.id}"
    launcher = before.command.argv[: before.start + 1]
    was = plan.documents.get(title, "").partition("\n")[0] or f"- {_spelled(before.command.argv)}"
    plan.documents[title] = f"{was}\n+ {_spelled((*launcher, *words))}"


def _spelled(words: tuple[str, ...]) -> str:
    """What is known only when the job runs is shown as three dots."""
    unknown = dict.fromkeys(map(ord, PLACEHOLDERS + PLACE), "...")
    return shlex.join(mask_words([word.translate(unknown) for word in words]))
