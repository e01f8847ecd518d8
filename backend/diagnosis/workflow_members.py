"""What its workflow changes about the verdict of a head or a child. svigil reruns only the head."""

from msgspec import structs

from svigil.backend.model.findings import Cause, Diagnosis, Fix
from svigil.backend.model.jobs import Task
from svigil.backend.model.lineage import Lineage
from svigil.backend.model.text import counted, listed
from svigil.backend.model.verdict import Change, Outcome, Remedy, Verdict
from svigil.backend.model.work import Manager, Work
from svigil.backend.model.workflows import Child, Head

# What each manager calls the memory and the time of a job.
SETTINGS: dict[Manager, dict[Fix, str]] = {
    "Snakemake": {Fix.MEMORY: "`mem_mb` in the resources of rule", Fix.TIME: "`runtime` in the resources of rule"},
    "Nextflow": {Fix.MEMORY: "`memory` for the process", Fix.TIME: "`time` for the process"},
    "Cromwell": {Fix.MEMORY: "the memory in the runtime of", Fix.TIME: "the time in the runtime of"},
}


def as_a_child(task: Task, work: Work, verdict: Verdict, child: Child, lineage: Lineage) -> Verdict:
    if task.active or verdict.outcome is Outcome.CONTINUED:
        # A job that svigil submits in its place is unknown to the manager.
        is_rerun = verdict.remedy and verdict.remedy.verb == "requeue"
        return structs.replace(verdict, remedy=Remedy("cancel", (task.id,))) if is_rerun else verdict
    problem = verdict.problem
    if not problem or verdict.outcome is Outcome.SUCCEEDED:
        return verdict
    has_failed = verdict.outcome is Outcome.FAILED
    if successor := child.retried_as or (has_failed and child.head and lineage.continued_by(child.head)):
        return continued(problem, successor)
    if not has_failed:
        return structs.replace(verdict, remedy=None)
    if child.outcome is Outcome.SUCCEEDED:
        return structs.replace(verdict, trouble="", remedy=None, advice=f"{work.manager} went on without it.")
    setting = SETTINGS[work.manager].get(problem.fix)
    advice = f"Raise {setting} {work.rule}." if setting else verdict.advice
    if child.outcome is Outcome.RUNNING:
        return structs.replace(verdict, remedy=None, advice=f"{advice} {work.manager} still runs, and may retry it.")
    if not child.head or not child.head.batch:
        return structs.replace(verdict, remedy=None, advice=f"{advice} Then run {work.manager} again.")
    remedy = Remedy("requeue", (child.head.id,), _change(problem))
    return structs.replace(verdict, remedy=remedy, advice=f"{advice} Then rerun its head, job {child.head.id}.")


def as_a_head(task: Task, verdict: Verdict, head: Head) -> Verdict:
    """A head that fails by its children leaves the telling to them, and needs no more memory or time itself."""
    problem = verdict.problem
    is_by_children = head.failures and (task.exited_with_error or not task.has_failed_on_record)
    if not (problem and is_by_children and verdict.outcome in (Outcome.FAILED, Outcome.DOUBTFUL)):
        return verdict
    evidence = f"{counted(len(head.failures), 'job')} of its workflow failed: {listed(head.failures, 5)}"
    advice = "Mend those, and rerun this job."
    own = Diagnosis(Cause.EXCEPTION, evidence, "Workflow failed", advice, Fix.RERUN, is_fatal=True)
    # Programs read `cause` and `kind`, so those stay the first failure's.
    own = structs.replace(own, cause=problem.cause, kind=problem.kind, blame=problem.blame, finding=problem.finding)
    if head.mended_by:
        return continued(own, head.mended_by)
    remedy = verdict.remedy and Remedy("requeue", (task.id,), _change(problem))
    return Verdict(Outcome.FAILED, own, remedy, advice=advice)


def continued(problem: Diagnosis | None, successor: str) -> Verdict:
    advice = f"Job {successor} carries its work on: `svigil diagnose {successor}` tells how that fares."
    return Verdict(Outcome.CONTINUED, problem, None, problem.culprit if problem else None, advice, successor=successor)


def _change(problem: Diagnosis) -> Change | None:
    return None if problem.fix in (Fix.RERUN, Fix.NODES) else "edit"
