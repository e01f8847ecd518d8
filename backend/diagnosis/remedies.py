"""Says which action can help a task, if any. The keys on screen, the plans and the JSON all follow this. Pure."""

from svigil.backend.diagnosis.troubles import STALLS
from svigil.backend.model.findings import Cause, Diagnosis, Fix
from svigil.backend.model.jobs import Task
from svigil.backend.model.progress import Outlook
from svigil.backend.model.reading import Reading
from svigil.backend.model.verdict import Change, Outcome, Remedy, Verb, Verdict
from svigil.backend.slurm.reasons import failed_parents

_CHANGES: dict[Fix, Change | None] = {
    Fix.RERUN: None,
    Fix.MEMORY: "memory",
    Fix.TIME: "time",
    Fix.NODES: "nodes",
    Fix.ENVIRONMENT: "environment",
    Fix.EDIT: "edit",
}
_VERBS: dict[str, Verb] = {"held": "release", "idle": "cancel", "gpu_unused": "cancel", Cause.NAN_LOSS: "cancel"}


def was_interrupted(problem: Diagnosis) -> bool:
    """Return whether Slurm stopped a task that was at work. One that had hung would only hang again."""
    return problem.cause in (Cause.TIME_LIMIT, Cause.PREEMPTED) and not problem.hang and problem.fix is not Fix.NONE


def remedy_for(task: Task, verdict: Verdict, reading: Reading) -> Remedy | None:
    own = (task.id,)
    trouble = verdict.trouble
    if not task.active:
        needs_a_rerun = verdict.outcome in (Outcome.FAILED, Outcome.DOUBTFUL) and (task.batch or task.step is not None)
        if not (needs_a_rerun and verdict.problem):
            return None
        if reading.has_checkpoint and was_interrupted(verdict.problem) and not verdict.failed_runs:
            return Remedy("requeue", own, "resume")
        fix = Fix.RERUN if verdict.problem.cause is Cause.CANCELLED else verdict.problem.fix
        return None if fix is Fix.NONE else Remedy("requeue", verdict.failed_runs or own, _CHANGES[fix])
    if trouble == "never_starts":
        return Remedy("requeue", tuple(parents)) if (parents := failed_parents(task)) else Remedy("cancel", own)
    if trouble in (Outlook.WILL_TIME_OUT, Outlook.AT_RISK):
        return Remedy("extend", own, "time")
    if trouble in _VERBS:
        return Remedy(_VERBS[trouble], own)
    if trouble in STALLS.values() and reading.silence and reading.silence.action:
        return Remedy(reading.silence.action, own)
    return Remedy("cancel", own) if verdict.problem and reading.outlook is Outlook.STALLED else None
