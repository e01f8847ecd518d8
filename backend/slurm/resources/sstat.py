"""What running steps have used so far. The controller asks each of a job's nodes, so this is not cheap."""

from collections.abc import Iterable

from svigil.backend.model.jobs import Task
from svigil.backend.slurm import values
from svigil.backend.slurm.client import Slurm
from svigil.backend.slurm.queue.sacct import OWN_STEP_NAMES
from svigil.backend.slurm.resources.steps import USE_FIELDS, Use, use_in

FIELDS = ("JobID", *USE_FIELDS, "TRESUsageOutTot")
STEP_FIELDS = ("StepID", "StepName")


async def running_steps(slurm: Slurm, tasks: Iterable[Task], max_age: float) -> tuple[float, dict[str, Use]]:
    """When Slurm answered, and the use by raw step id. svigil's own steps are among them: sstat knows no names."""
    raw_ids = sorted({task.raw_id for task in tasks})
    answer = await slurm.shared(command(raw_ids), max_age)
    # One task's raw id is also its array's, for which sstat lists every task.
    uses = {step: use for step, use in parse(answer.checked()).items() if step.partition(".")[0] in raw_ids}
    return answer.asked_at, uses


def command(raw_ids: Iterable[str]) -> list[str]:
    layout = ["--noheader", "--parsable2", f"--format={','.join(FIELDS)}"]
    return ["sstat", "--allsteps", *layout, f"--jobs={','.join(raw_ids)}"]


def parse(output: str) -> dict[str, Use]:
    lines = (line.split("|") for line in output.splitlines())
    return {line[0]: use_in(dict(zip(FIELDS, line, strict=True))) for line in lines if len(line) == len(FIELDS)}


async def users_own(slurm: Slurm, task: Task) -> dict[str, bool]:
    """For each running step of a task, by raw id, whether it is the user's work and not svigil's."""
    layout = ",".join(f"{field}:{values.SEPARATOR}" for field in STEP_FIELDS)
    # Unlike a job, a step in a hidden partition is left out even when its job is named.
    output = await slurm.ask(["squeue", "--steps", "--all", "--noheader", f"--jobs={task.id}", f"--Format={layout}"])
    steps = ((*row["StepID"].partition(".")[::2], row["StepName"]) for row in values.rows(output, STEP_FIELDS))
    return {
        f"{task.raw_id}.{step}": name not in OWN_STEP_NAMES
        for job, step, name in steps
        if job in (task.id, task.raw_id)
    }
