"""Says under which line of "Needs you" a task belongs, if any. Pure."""

from svigil.backend.model.findings import Cause, Detail, Diagnosis
from svigil.backend.model.jobs import Task
from svigil.backend.model.lineage import Lineage
from svigil.backend.model.progress import Outlook
from svigil.backend.model.reading import Reading
from svigil.backend.model.silence import Reason
from svigil.backend.model.units import MINUTE
from svigil.backend.model.verdict import Outcome, Verdict
from svigil.backend.slurm.reasons import never_starts

IDLE_AFTER = 15 * MINUTE
# Each reason has a line of its own in "Needs you". In the JSON, the kind of them all is "stalled".
STALLS = {
    Reason.DEAD_RANK: "dead_rank",
    Reason.STUCK: "stuck",
    Reason.STEP_WAITING: "step_waiting",
    Reason.FINISHED: "finished",
    Reason.NO_TOKENS: "no_tokens",
    Reason.UNKNOWN: "stalled",
}
# These have a line of their own, whatever their cause.
OWN_LINES = (Detail.ENDED_EARLY, Detail.LOST_WORKER, Detail.RANKS_ALONE, Detail.HUNG, Detail.HUNG_AFTER_FINISHING)
_HELD_BY_A_FAULT = ("launch failed requeued held", "user env retrieval failed requeued held", "JobHoldMaxRequeue")


def trouble_of(task: Task, verdict: Verdict, reading: Reading, lineage: Lineage) -> str:
    """Return the worst one. A task that was cancelled has had its user's attention."""
    if verdict.outcome is Outcome.PENDING:
        return "never_starts" if never_starts(task) else "held" if task.reason in _HELD_BY_A_FAULT else ""
    if verdict.outcome is Outcome.CANCELLED or (not task.batch and not task.active and task.step is None):
        return ""
    if verdict.failed_runs:
        return ""  # each of those steps has a line
    if verdict.problem:
        return _of_problem(verdict.problem, verdict.outcome)
    silence = reading.silence
    if silence and silence.reason is not Reason.BUFFERED:
        return "" if task.shares_log else STALLS[silence.reason]  # its job knows more
    if reading.is_ending:
        return "ending"
    if reading.outlook in (Outlook.WILL_TIME_OUT, Outlook.AT_RISK):
        return "" if lineage.follow_ons(task) else str(reading.outlook)
    if reading.gpu_unused and task.gpus and not task.shares_log:
        return "gpu_unused"
    if reading.run and reading.run.disagreement:
        return "disagreement"
    if silence and not task.shares_log:
        return "buffered"
    return "idle" if reading.idle_for >= IDLE_AFTER else ""


def _of_problem(problem: Diagnosis, outcome: Outcome) -> str:
    if problem.cause is None:
        return ""  # nothing can be done about a log that is gone
    if problem.cause is Cause.CANCELLED:
        return "failed" if outcome is Outcome.FAILED else ""
    if problem.kind in OWN_LINES:
        return str(problem.kind)
    has_no_error = problem.cause is Cause.EXCEPTION and not (problem.finding or problem.is_fatal)
    return "failed" if has_no_error or (problem.unusual and problem.cause is Cause.EXCEPTION) else str(problem.cause)
