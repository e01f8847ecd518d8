"""Which rank the trouble began with, from the logs alone. Pure."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from msgspec import structs

from svigil.backend.diagnosis.laggards import laggards
from svigil.backend.logs.log import Log
from svigil.backend.logs.prefixes import writer_of
from svigil.backend.logs.watchdog import shows_no_wait
from svigil.backend.model.findings import Cause, Culprit, Diagnosis, Finding, Fix
from svigil.backend.model.jobs import Phase, Task
from svigil.backend.slurm.values import hosts

AFTERMATH = 1 << 14  # bytes that the other ranks may write before they come to wait
_TASK_ENDED = re.compile(r"srun: error: (\S+): tasks? (\d{1,6})\S*: (?!Terminated|Force|Timed out)(.+)")
_TORCHRUN = re.compile(r"failed \(exitcode: -?\d+\) local_rank: \d+ \(pid: (\d{1,9})\)")
MOST_SILENT = 8  # ranks; where more say nothing, their lines may be among those that were not searched
_NO_TASK = Task(id="", job_id="")  # for a log that comes without its job
_NOT_A_RANKS_DOING = (Cause.TIME_LIMIT, Cause.CANCELLED, Cause.PREEMPTED, Cause.NODE_FAILURE, Cause.NAN_LOSS)


class DeadRank(NamedTuple):
    culprit: Culprit
    finding: Finding


def dead_rank(task: Task, steps: Sequence[Task], logs: Sequence[Log]) -> DeadRank | None:
    """A rank whose end srun has reported, of a step that went on without it. `steps` are the task's own."""
    waited = any(step.active or (task.ended and (step.ended or 0) >= task.ended) for step in steps)
    if not waited or any(step.phase is Phase.FAILED and (step.ended or 0) < (task.ended or 1e18) for step in steps):
        return None
    for log in logs:
        for finding in log.marks.findings:
            if "CANCELLED AT" in finding.line:
                break  # from here on, ranks end because Slurm ends them
            if (ended := _TASK_ENDED.search(finding.line)) and log.size - finding.offset < AFTERMATH:
                why = ended[3][:1].lower() + ended[3][1:] if ended[3].startswith("Exited") else f"died: {ended[3]}"
                return DeadRank(Culprit(int(ended[2]), ended[1], why), finding)
    return None


def with_culprit(diagnosis: Diagnosis, logs: Sequence[Log], task: Task = _NO_TASK) -> Diagnosis:
    if diagnosis.culprit or not (culprit := _culprit(task, diagnosis, logs)):
        return diagnosis
    if diagnosis.cause is Cause.NCCL:
        advice = f"The ranks that complain only waited: look at what rank {culprit.rank} was doing."
        fix = Fix.EDIT if diagnosis.fix is Fix.RERUN else diagnosis.fix
        return structs.replace(diagnosis, culprit=culprit, advice=advice, fix=fix, rerun_helps=None)
    return structs.replace(diagnosis, culprit=culprit)


def _culprit(task: Task, diagnosis: Diagnosis, logs: Sequence[Log]) -> Culprit | None:
    """The first to complain of a collective is usually a victim, so for that it is the rank that does not."""
    if not diagnosis.finding or diagnosis.cause in _NOT_A_RANKS_DOING:
        return None
    if diagnosis.cause is not Cause.NCCL and (rank := _first_to_fail(task, diagnosis.finding, logs)) is not None:
        return Culprit(rank, _node_of(task, rank, logs), "failed first")
    waited = _waited(task, logs)
    lagging = laggards([log.ranks for log in logs], waited)
    # A rank that says nothing is a likelier cause than one that is behind, but has waited too.
    if (not lagging or waited.issuperset(lagging.ranks)) and (absent := _absent(task, logs, waited)):
        return absent
    return _named(task, logs, lagging.ranks, lagging.why) if lagging else None


def never_joined(task: Task, logs: Sequence[Log]) -> Culprit | None:
    """By Lightning's `MEMBER: k/N`."""
    size = max((log.ranks.size or 0 for log in logs), default=0)
    missing = sorted(set(range(size)).difference(*(log.ranks.joined for log in logs)))
    return _named(task, logs, missing, "never joined") if missing else None


def _first_to_fail(task: Task, finding: Finding, logs: Sequence[Log]) -> int | None:
    writer = writer_of(finding.line)
    if writer.rank is not None and not (writer.is_label and _has_torchrun(logs)):
        return writer.rank
    ranks = {log.path: log.rank for log in task.logs if log.rank is not None}
    is_launchers_line = _TASK_ENDED.search(finding.line) or _TORCHRUN.search(finding.line)
    if finding.path in ranks and not is_launchers_line:
        return ranks[finding.path]
    if any(log.ranks.waited for log in logs) and not is_launchers_line:
        return None  # the launcher may have noticed a victim first
    lines = [finding.line, *(each.line for log in logs for each in log.marks.findings)]
    if failed := next(filter(None, map(_TORCHRUN.search, lines)), None):  # then srun's tasks are not the ranks
        named = {rank for log in logs for rank, pid in log.ranks.reported.items() if pid == int(failed[1])}
        is_one_of_several = (task.setup.ranks or 0) > 1 or any(any(log.ranks.reported) for log in logs)
        return named.pop() if len(named) == 1 and is_one_of_several else None
    if ended := next(filter(None, map(_TASK_ENDED.search, lines)), None):
        is_one_of_several = ": task " in ended[0] and ((task.setup.ranks or 0) > 1 or int(ended[2]) > 0)
        return int(ended[2]) if is_one_of_several else None
    return None


def _waited(task: Task, logs: Sequence[Log]) -> set[int]:
    """Return the ranks that gave up on the others, by their lines' prefixes or by whose log it is."""
    ranks = {log.path: log.rank for log in task.logs if log.rank is not None}
    findings = (each for log in logs if not log.ranks.waited for each in log.marks.findings)
    complaints = (each for each in findings if each.cause is Cause.NCCL and not shows_no_wait(each.line))
    return {ranks[each.path] for each in complaints if each.path in ranks}.union(*(log.ranks.waited for log in logs))


def _absent(task: Task, logs: Sequence[Log], waited: set[int]) -> Culprit | None:
    """A launcher ends the others at the first complaint, so many silent ranks tell nothing."""
    if not waited:
        return None
    if culprit := never_joined(task, logs):
        return culprit
    highest = max(waited.union(*(log.ranks.reported.keys() | log.ranks.writers.keys() for log in logs)))
    with_logs = {log.rank for log in task.logs} - {None}
    size = max(filter(None, (task.setup.ranks, highest + 1, len(with_logs), *(log.ranks.size for log in logs))))
    absent = sorted(set(range(size)) - waited)
    are_few = 0 < len(absent) <= min(MOST_SILENT, max(1, size // 8))
    return _named(task, logs, absent, "never reported") if are_few else None


def _named(task: Task, logs: Sequence[Log], ranks: Sequence[int], why: str) -> Culprit:
    why = f"{why} (one of {len(ranks):,})" if len(ranks) > 1 else why
    return Culprit(ranks[0], _node_of(task, ranks[0], logs), why)


def _has_torchrun(logs: Sequence[Log]) -> bool:
    """Whether torchrun started the ranks, so that srun's tasks are not they."""
    return any(_TORCHRUN.search(finding.line) for log in logs for finding in log.marks.findings)


def _node_of(task: Task, rank: int, logs: Sequence[Log]) -> str | None:
    """Only where that is on record: launchers do not number nodes in Slurm's order."""
    if len(nodes := hosts(task.nodes)) == 1:
        return nodes[0]
    writers = {number: writer for log in logs for number, writer in log.ranks.writers.items()}
    writer = writers.get(rank)
    if writer and writer.host in nodes:
        return writer.host
    labels = [each.task for each in writers.values() if each.task is not None]
    is_nested = _has_torchrun(logs) or any(each.task not in (None, each.rank) for each in writers.values())
    number = (writer.task if writer else None) if is_nested else rank
    for ended in filter(None, (_TASK_ENDED.search(each.line) for log in logs for each in log.marks.findings)):
        if int(ended[2]) == number:
            return ended[1]
    if is_nested and number is not None and max(labels) < len(nodes):
        return nodes[number]  # srun has started one launcher on each node, in their order
    return next((log.node for log in task.logs if log.rank == rank and log.node in nodes), None)
