"""Works out how a job was submitted, from svigil's own record or else from accounting, which loses the quoting."""

import difflib
import posixpath
import re
import shlex
from collections.abc import Sequence
from contextlib import suppress

from msgspec import Struct, structs

from svigil.backend.actions.rerun.quoting import may_have_been_quoted
from svigil.backend.errors import HostError, InputError, SvigilError
from svigil.backend.model.ids import leader_of
from svigil.backend.model.jobs import Job
from svigil.backend.probe.host import files
from svigil.backend.probe.secrets import WITHHELD, digest, mask, mask_words
from svigil.backend.slurm.batch.environments import ARGUMENTS
from svigil.backend.slurm.batch.injected_lines import without_prelude
from svigil.backend.slurm.batch.lost_characters import exact_commands, has_lost, is_copy, restored
from svigil.backend.slurm.batch.options import (
    SCRIPT_NAME,
    read_command_line,
    read_components,
    read_directives,
    read_submit_components,
)
from svigil.backend.slurm.batch.sbatch import Request
from svigil.backend.slurm.batch.scripts import MAX_BYTES, fetch_scripts, script_path
from svigil.backend.slurm.batch.submissions import SUBMISSIONS, ArrayShape, Submission, unmasked
from svigil.backend.slurm.client import Slurm


class Recipe(Struct, frozen=True, kw_only=True):
    request: Request  # its script is empty if that is lost
    submission: Submission  # what to remember of a job made from it
    edited: str | None = None  # the file's text now, if that differs
    doubt: str = ""  # about the arguments
    line_doubt: str = ""  # about the options too
    losses: tuple[str, ...] = ()
    has_new_secret: bool = False  # its script is taken from a file in which a secret has changed since

    @property
    def options(self) -> dict[str, str]:
        return self.options_of(0)

    def options_of(self, component: int) -> dict[str, str]:
        return directives_of(self.request.script, component) | self.given(component)

    def given(self, component: int) -> dict[str, str]:
        """Return the options that the command line gave this component.

        If the script has more components than the command line, sbatch applies the last set of options to the rest.
        """
        sets = [self.request.options, *self.request.components]
        return sets[min(component, len(sets) - 1)]

    @property
    def arguments(self) -> str:
        return shlex.join(mask_words(self.request.arguments))

    @property
    def line(self) -> str:
        return shlex.join(mask_words(self.request.words))

    @property
    def difference(self) -> str:
        lines = difflib.unified_diff(self.request.script.splitlines(), (self.edited or "").splitlines(), n=1)
        return "\n".join(line.rstrip("\n") for line in list(lines)[2:])

    def with_arguments(self, exact: tuple[str, ...] | None) -> "Recipe":
        """Return a copy with the arguments that were read from the running batch script."""
        if exact is None or any(WITHHELD in word for word in exact):
            return self
        return structs.replace(self, request=structs.replace(self.request, arguments=exact), doubt="")

    def amended(self, edited: bool, arguments: str | None, line: str | None) -> "Recipe":
        """Return a copy with the script that the user chose, and their corrections of the arguments or the line."""
        request = self.request
        submission = self.submission
        doubt = self.doubt
        line_doubt = self.line_doubt
        if edited and self.edited:
            request = structs.replace(request, script=self.edited)
            submission = structs.replace(submission, source_digest="")
        if line is not None:
            [options, *others], words = read_command_line(_words(line.strip().removeprefix("sbatch "), request.words))
            request = structs.replace(request, options=options, components=tuple(others), arguments=tuple(words[1:]))
            doubt = ""
            line_doubt = ""
        if arguments is not None:
            request = structs.replace(request, arguments=_words(arguments, request.arguments))
            doubt = ""
        return structs.replace(self, request=request, submission=submission, doubt=doubt, line_doubt=line_doubt)


async def fetch_recipes(slurm: Slurm, jobs: Sequence[Job]) -> dict[str, Recipe]:
    """Return each job's recipe by its id. The components of a heterogeneous job share the first one's recipe."""
    everything = jobs
    jobs = [job for job in jobs if not job.tasks[0].component]
    scripts = await fetch_scripts(slurm, jobs)
    commands = await exact_commands(slurm, jobs)
    remembered = {}
    seen = {}
    with suppress(HostError):
        remembered = await SUBMISSIONS.read(slurm.store, jobs)
        seen = await ARGUMENTS.read(slurm.store, jobs)
    jobs = [
        _with_line(job, restored(_submit_line(job), commands[job.id])) if job.id in commands else job for job in jobs
    ]
    paths = {job.id: remembered[job.id].source if job.id in remembered else script_path(job.tasks[0]) for job in jobs}
    texts: dict[str, str] = {}
    with suppress(HostError):
        wanted = {job_id: (path, 1e18) for job_id, path in paths.items() if path}
        texts = await slurm.link.remote(files.read_unchanged)(wanted=wanted, limit=MAX_BYTES)
    recipes = {}
    for job in jobs:
        now = texts.get(job.id)
        if job.id in remembered:
            ran = scripts.get(job.id, "")
            recipe = _remembered(job, remembered[job.id], copies=[ran, without_prelude(ran), now or ""])
        else:
            script = scripts.get(job.id, "")
            if now and "?" in script and is_copy(script.rstrip("\n"), now.rstrip("\n")):
                script = now
            recipe = from_accounting(job, script, paths[job.id], file_exists=now is not None)
            if not _is_confirmed(recipe, commands.get(job.id, "")):
                recipe = _doubting_lost_characters(recipe)
        if job.id in seen:
            recipe = recipe.with_arguments(unmasked(seen[job.id], _submit_line(job)))
        differs = now and now.startswith("#!") and not _is_as_submitted(now, recipe)
        recipes[job.id] = structs.replace(recipe, edited=now if differs else None)
    return {job.id: recipes[first] for job in everything if (first := script_job(job.id)) in recipes}


def _is_as_submitted(text: str, recipe: Recipe) -> bool:
    text = text.rstrip("\n")
    known = recipe.submission.source_digest
    return digest(text, like=known) == known if known else text == recipe.request.script.rstrip("\n")


def script_job(job_id: str) -> str:
    """Return the id of the component in which the job's script runs."""
    return job_id if job_id == leader_of(job_id) else f"{leader_of(job_id)}+0"


def directives_of(script: str, component: int) -> dict[str, str]:
    sets = read_components(script)
    return sets[component] if component < len(sets) else {}


def _with_line(job: Job, line: str) -> Job:
    return structs.replace(job, tasks=tuple(structs.replace(task, submit_line=line) for task in job.tasks))


def _is_confirmed(recipe: Recipe, command: str) -> bool:
    """Return whether each word that still has a `?` is spelled the same in the controller's command."""
    words = (*recipe.request.option_words, *recipe.request.arguments)
    return all(word in command.split() for word in words if has_lost(word))


def _doubting_lost_characters(recipe: Recipe) -> Recipe:
    request = recipe.request
    doubt = "Accounting has put ? for characters that it cannot store."
    if any(map(has_lost, request.option_words)):
        return structs.replace(recipe, line_doubt=recipe.line_doubt or doubt)
    if any(map(has_lost, request.arguments)):
        return structs.replace(recipe, doubt=doubt)
    return recipe


def _remembered(job: Job, submission: Submission, copies: Sequence[str]) -> Recipe:
    request = submission.request(_submit_line(job), copies)
    secret = f"A secret was not stored: put it in place of {WITHHELD}."
    return Recipe(
        request=request,
        submission=submission,
        has_new_secret=submission.had_another_secret(request.script),
        doubt=secret if any(WITHHELD in word for word in request.arguments) else "",
        line_doubt=secret if any(WITHHELD in word for word in request.option_words) else "",
    )


def from_accounting(job: Job, script: str, path: str | None, *, file_exists: bool) -> Recipe:
    task = job.tasks[0]
    line = _submit_line(job)
    [options, *components], words = read_submit_components(line, task.name, script)
    wrapped = options.pop("wrap", None) is not None
    losses = []
    effective = read_directives(script) | options
    if "chdir" in effective:
        options["chdir"] = task.work_dir
        losses.append(f"the folder that it was submitted from (SLURM_SUBMIT_DIR will be {task.work_dir})")
    name = posixpath.basename(words[0] if words else path or "") or "job.sh"
    if effective.get("job-name", name) != task.name:
        options["job-name"] = task.name
    if re.search(r"(?m)^(?:#SBATCH|[^#\n])*\?\?", script) and not task.queued:
        losses.append("any characters of its script for which accounting has put ??")
    request = Request(
        script=script,
        directory=task.work_dir,
        name=name,
        options=options,
        components=tuple(components),
        arguments=tuple(words[1:]),
    )

    line_doubt = ""
    if not line:
        line_doubt = "Slurm has not recorded the options and arguments that it was submitted with."
    elif words and (wrapped or (options and words[1:] and not file_exists and not SCRIPT_NAME.search(words[0]))):
        line_doubt = f"Slurm has lost the quoting, and {words[0]!r} may belong to an option."
    tail = line.rpartition(f" {words[0]}")[2] if words else ""
    return Recipe(
        request=request,
        submission=Submission(
            script=mask(script),
            name=name,
            directory=task.work_dir,
            source=path,
            array=_shape(job, effective.get("array")),
        ),
        doubt="Slurm has lost the quoting of its arguments." if may_have_been_quoted(tail, words[1:], script) else "",
        line_doubt=line_doubt,
        losses=tuple(losses),
    )


def _shape(job: Job, spec: str | None) -> ArrayShape | None:
    if not job.is_array:
        return None
    with suppress(SvigilError):
        return ArrayShape.of(spec or "")
    indices = [index for task in job.tasks for index in task.indices]
    return ArrayShape(len(indices), min(indices), max(indices))


def _submit_line(job: Job) -> str:
    return next((task.submit_line for task in job.tasks + job.attempts if task.submit_line), "")


def _words(text: str, original: Sequence[str]) -> tuple[str, ...]:
    """Split the user's text as a shell would.

    The user was shown the original with its secrets masked, so a text that only adds quotes gets them back.
    """
    try:
        return unmasked(shlex.split(text), " ".join(["", *original]))
    except ValueError as error:
        raise InputError(f"Cannot read {text!r}: {str(error).lower()}", "Quote it as for a shell.") from None
