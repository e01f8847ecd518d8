"""Gives a task its verdict. This is the only place that decides whether a task failed. Pure and cheap.

It weighs, in this order: Slurm's record of the task, the record of its steps, and what its logs show.
"""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec import structs

from svigil.backend.diagnosis.endings import FAR_SHORT
from svigil.backend.diagnosis.environment import with_environment_advice
from svigil.backend.diagnosis.exit_zero import with_why_hidden
from svigil.backend.diagnosis.failed_steps import failed_steps, overlap
from svigil.backend.diagnosis.problems import diagnosis_of
from svigil.backend.diagnosis.remedies import remedy_for
from svigil.backend.diagnosis.root_cause import diagnose
from svigil.backend.diagnosis.troubles import trouble_of
from svigil.backend.diagnosis.workflow_members import as_a_child, as_a_head, continued
from svigil.backend.model.findings import Cause, Detail, Diagnosis, FillingDisk
from svigil.backend.model.jobs import NO_STEP, Phase, Task
from svigil.backend.model.lineage import Lineage
from svigil.backend.model.reading import UNREAD, Reading
from svigil.backend.model.roles import Role
from svigil.backend.model.silence import Reason
from svigil.backend.model.verdict import BY_RECORD, Outcome, Verdict
from svigil.backend.model.work import work_of
from svigil.backend.model.workflows import Child, Head
from svigil.backend.roles.casting import part_of

SUCCEEDED = Verdict(Outcome.SUCCEEDED)
NO_LINEAGE = Lineage()
LEFT_TO_ITS_MANAGER = "It is a worker, so make any change in the program that starts it. svigil does not rerun it."


class Circumstances(NamedTuple):
    """What other jobs and the cluster tell of a task."""

    place: Child | Head | None = None  # in a workflow
    later_success: str | None = None  # a job with the same work, which the user submitted after its end
    disk: FillingDisk | None = None


class Evidence(NamedTuple):
    reading: Reading = UNREAD
    steps: Sequence[tuple[Task, Reading]] = ()  # the task's own
    furthest_sibling: float = 0  # the largest share of its main loop that a task of its array has done
    circumstances: Circumstances | None = None


def judge(task: Task, evidence: Evidence, lineage: Lineage = NO_LINEAGE) -> Verdict:
    # A pilot that was cancelled while it waited has no reading, and is known by its name.
    is_unread = evidence.reading is UNREAD and task.phase in (Phase.CANCELLED, Phase.FAILED)
    role = part_of(task).role if is_unread else evidence.reading.role
    verdict = _standing_by(task, role, evidence, lineage) if role.stands_by else _as_a_run(task, evidence, lineage)
    if evidence.circumstances:
        verdict = _in_its_circumstances(task, verdict, evidence.circumstances, lineage)
    return verdict if role is Role.RUN else structs.replace(verdict, role=role)


def _in_its_circumstances(task: Task, verdict: Verdict, around: Circumstances, lineage: Lineage) -> Verdict:
    if isinstance(around.place, Head):
        verdict = as_a_head(task, verdict, around.place)
    elif around.place and (work := work_of(task)):
        verdict = as_a_child(task, work, verdict, around.place, lineage)
    if around.later_success and verdict.outcome in (Outcome.FAILED, Outcome.DOUBTFUL):
        advice = f"Job {around.later_success} has since run the same script, and succeeded."
        return structs.replace(verdict, trouble="", remedy=None, advice=advice, later_success=around.later_success)
    if around.disk and task.active:
        if verdict.trouble not in ("", "buffered"):
            return structs.replace(verdict, disk=around.disk)
        advice = f"{around.disk}. Free some space there, or the job may fail as it writes."
        return structs.replace(verdict, disk=around.disk, trouble="disk_filling", advice=advice)
    return verdict


def _standing_by(task: Task, role: Role, evidence: Evidence, lineage: Lineage) -> Verdict:
    """Judge a service or a pilot. Its reading has a diagnosis only of what has befallen it itself."""
    reading = evidence.reading
    is_pilot = role is Role.PILOT
    is_by_itself = task.phase is Phase.COMPLETED and not failed_steps(task, [step for step, _ in evidence.steps])
    was_read_as_sound = reading.is_final and not reading.lacks_log and (is_by_itself or task.exited_with_error)
    has_ended_well = task.timed_out or was_read_as_sound or (is_pilot and task.phase is Phase.CANCELLED)
    if has_ended_well and not reading.diagnosis:
        return Verdict(Outcome.CONTINUED if is_pilot else Outcome.SUCCEEDED)
    verdict = _as_a_run(task, evidence, lineage)
    if is_pilot and verdict.remedy and not task.active:
        return structs.replace(verdict, remedy=None, advice=f"{verdict.advice} {LEFT_TO_ITS_MANAGER}")
    return verdict


def _as_a_run(task: Task, evidence: Evidence, lineage: Lineage) -> Verdict:
    reading = evidence.reading
    verdict = _after_exit_zero(task, evidence) if task.phase is Phase.COMPLETED else _by_record(task, evidence)
    if verdict is SUCCEEDED and not reading.successor and not reading.gpu_unused and not reading.run:
        return verdict
    if verdict.outcome is Outcome.UNCHECKED:
        return verdict
    problem = verdict.problem
    if problem and (parent := lineage.guessed_environments.get(task.job_id)):
        problem = with_environment_advice(problem, task.job_id, parent)
    if successor := _successor(task, verdict, evidence, lineage):
        return continued(problem, successor)
    silence = reading.silence
    verdict = structs.replace(
        verdict,
        problem=problem,
        culprit=(problem and problem.culprit) or (silence and silence.culprit) or None,
        advice=problem.advice if problem else silence.advice if silence else "",
    )
    verdict = structs.replace(verdict, trouble=trouble_of(task, verdict, reading, lineage))
    return structs.replace(verdict, remedy=remedy_for(task, verdict, reading))


def beside_its_job(step: Task, verdict: Verdict, jobs: Verdict, around: Circumstances | None = None) -> Verdict:
    """Return a step's verdict without the call for the user's attention, where its job's verdict has settled that."""
    has_ended_well = jobs.role.stands_by and jobs.outcome in (Outcome.SUCCEEDED, Outcome.CONTINUED)
    if has_ended_well and verdict.outcome is Outcome.CANCELLED:
        return jobs
    if jobs.hang and step.shares_log and verdict.outcome is Outcome.CANCELLED:
        return Verdict(verdict.outcome, jobs.problem, advice=jobs.advice)
    if step.id in jobs.failed_runs or not (verdict.trouble or verdict.remedy):
        return verdict
    if jobs.outcome is Outcome.CONTINUED:
        return structs.replace(jobs, problem=verdict.problem)
    is_told = jobs.trouble and (jobs.trouble == verdict.trouble or step.shares_log)
    was_run_again = jobs.outcome is Outcome.SUCCEEDED and verdict.outcome is Outcome.FAILED
    if was_run_again or (around and (around.place or around.later_success)):
        return structs.replace(verdict, trouble="", remedy=None)
    return structs.replace(verdict, trouble="") if is_told else verdict


def as_it_ended(attempt: Task) -> Task:
    """Return an earlier attempt as failed if its exit code says so. Accounting rewrites its state to REQUEUED."""
    is_rewritten = attempt.exit_code and attempt.phase not in (Phase.FAILED, Phase.CANCELLED)
    return structs.replace(attempt, state="FAILED", phase=Phase.FAILED) if is_rewritten else attempt


def _by_record(task: Task, evidence: Evidence) -> Verdict:
    """Slurm's word stands for every state but COMPLETED. The logs only say why."""
    reading = evidence.reading
    outcome = BY_RECORD[task.phase].outcome
    problem = reading.diagnosis or (None if task.active else diagnose(task))
    if problem and problem.kind == Detail.KILLED and reading.silence and reading.silence.reason is Reason.DEAD_RANK:
        problem = None  # it says more that the other ranks now wait for the killed one
    if outcome is Outcome.CANCELLED and task.step is not None and problem and problem.is_fatal:
        outcome = Outcome.FAILED  # Slurm ended the step because one of its ranks had died
    if problem and problem.cause in (Cause.TIME_LIMIT, Cause.CANCELLED) and not problem.hang:
        problem = _hang_of_its_steps(evidence.steps) or problem
    return Verdict(outcome, problem)


def _hang_of_its_steps(steps: Sequence[tuple[Task, Reading]]) -> Diagnosis | None:
    """Return the shortest hang, if every step that Slurm ended with the job had hung."""
    ended = [own.diagnosis for step, own in steps if step.phase is Phase.CANCELLED and not step.shares_log]
    hangs = [(each.hang.seconds, each) for each in ended if each and each.hang]
    return min(hangs, key=lambda pair: pair[0])[1] if hangs and len(hangs) == len(ended) else None


def _after_exit_zero(task: Task, evidence: Evidence) -> Verdict:
    reading = evidence.reading
    problem = reading.diagnosis if reading.is_final else None
    if by_step := _by_failed_steps(task, evidence.steps, problem):
        return by_step
    if task.shares_log or not task.started:
        return SUCCEEDED  # it has no log of its own to be checked
    if not reading.is_final:
        return BY_RECORD[task.phase]
    if problem:
        return Verdict(Outcome.FAILED if problem.is_fatal else Outcome.DOUBTFUL, problem)
    short = reading.shortfall
    if short and (not short.claims_done or short.share < FAR_SHORT * evidence.furthest_sibling):
        return Verdict(Outcome.DOUBTFUL, diagnosis_of(Cause.EXCEPTION, short.evidence, kind=Detail.ENDED_EARLY))
    # What is in doubt about a step with a log of its own is in doubt about its job.
    for step, own in evidence.steps:
        # A log that no step of Slurm's claims has a stand-in, whose end is unknown.
        is_open = step.phase is Phase.COMPLETED or step.step == NO_STEP
        verdict = _after_exit_zero(step, Evidence(own)) if is_open else SUCCEEDED
        if verdict.outcome is Outcome.UNCHECKED or (verdict.problem and verdict.problem.cause):
            return verdict
    if reading.lacks_log:
        return Verdict(Outcome.DOUBTFUL, diagnosis_of(None, reading.problem, kind=Detail.UNREAD_LOG))
    return SUCCEEDED


def _by_failed_steps(task: Task, steps: Sequence[tuple[Task, Reading]], own: Diagnosis | None) -> Verdict | None:
    """Return the verdict of a completed task of which a step failed."""
    if not steps or task.step is not None:
        return None
    records = [step for step, _ in steps]
    readings = {step.id: reading for step, reading in steps}
    hid_it = (step for step, own in steps if step.phase is not Phase.FAILED and _died(step, own))
    failed = failed_steps(task, records) or [*hid_it]
    if not failed:
        return None
    problem = readings[failed[0].id].diagnosis or diagnose(failed[0])
    assert problem
    if own and own.is_fatal and failed[0].shares_log:
        problem = own
    if problem.names_no_error:  # its output may be in a log that no step of Slurm's claims
        unclaimed = (reading.diagnosis for step, reading in steps if step.step == NO_STEP)
        problem = next(filter(None, unclaimed), problem)
    if task.setup.flow.proves_success:  # so its program started the step, and went on without it
        return Verdict(Outcome.DOUBTFUL, problem)
    sound = [step for step in records if step.phase is Phase.COMPLETED]
    is_packed = not failed[0].shares_log or any(overlap(failed[0], step) for step in sound)
    if not problem.is_fatal:
        problem = with_why_hidden(problem, task)
    return Verdict(Outcome.FAILED, problem, failed_steps=tuple(step.id for step in failed), is_packed=is_packed)


def _died(step: Task, reading: Reading) -> bool:
    return not step.shares_log and reading.is_final and bool(reading.diagnosis and reading.diagnosis.is_fatal)


def _successor(task: Task, verdict: Verdict, evidence: Evidence, lineage: Lineage) -> str | None:
    """A job that submits itself hands on only work that it had no time for, and not a crash."""
    if task.active:
        return None
    problem = verdict.problem
    is_a_leg = not problem or problem.cause is Cause.TIME_LIMIT or problem.kind == Detail.ENDED_EARLY
    if evidence.reading.successor and is_a_leg:
        return evidence.reading.successor
    if verdict.outcome is Outcome.SUCCEEDED:
        return None
    heirs = [lineage.continued_by(step) for step, _ in evidence.steps if step.id in verdict.failed_runs]
    return lineage.continued_by(task) or (heirs[-1] if heirs and all(heirs) else None)
