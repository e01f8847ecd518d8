"""Which rank the trouble began with, from the logs alone. Pure."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from msgspec import structs

from svigil.backend.logs.log import Log
from svigil.backend.logs.ranks import rank_of
from svigil.backend.model.findings import Cause, Culprit, Diagnosis, Finding
from svigil.backend.model.jobs import Phase, Task
from svigil.backend.slurm.values import hosts

AFTERMATH = 1 << 14  # bytes that the other ranks may write before they come to wait
_TASK_ENDED = re.compile(r"srun: error: (\S+): tasks? (\d{1,6})\S*: (?!Terminated|Force|Timed out)(.+)")
_TORCHRUN = re.compile(r"failed \(exitcode: -?\d+\) local_rank: \d+ \(pid: (\d{1,9})\)")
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
        return structs.replace(diagnosis, culprit=culprit, advice=advice)
    return structs.replace(diagnosis, culprit=culprit)


def _culprit(task: Task, diagnosis: Diagnosis, logs: Sequence[Log]) -> Culprit | None:
    """The first to complain of a collective is usually a victim, so for that it is the rank that does not."""
    if not diagnosis.finding or diagnosis.cause in _NOT_A_RANKS_DOING:
        return None
    if diagnosis.cause is not Cause.NCCL and (rank := _first_to_fail(task, diagnosis.finding, logs)) is not None:
        return Culprit(rank, _node_of(task, rank, logs), "failed first")
    return _behind(task, logs) or _absent(task, logs)


def never_joined(task: Task, logs: Sequence[Log]) -> Culprit | None:
    """By Lightning's `MEMBER: k/N`."""
    size = max((log.ranks.size or 0 for log in logs), default=0)
    missing = sorted(set(range(size)).difference(*(log.ranks.joined for log in logs)))
    if not missing:
        return None
    return Culprit(missing[0], _node_of(task, missing[0], logs), _with_others("never joined", missing))


def _first_to_fail(task: Task, finding: Finding, logs: Sequence[Log]) -> int | None:
    if (rank := rank_of(finding.line)) is not None:
        return rank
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


def _behind(task: Task, logs: Sequence[Log]) -> Culprit | None:
    enqueued = {rank: count for log in logs for rank, count in log.ranks.enqueued.items()}
    if len(set(enqueued.values())) < 2:
        return None
    least = min(enqueued.values())
    behind = sorted(rank for rank, count in enqueued.items() if count == least)
    [(usual, _)] = Counter(count for count in enqueued.values() if count > least).most_common(1)
    if 2 * len(behind) > len(enqueued):
        return None
    why = _with_others(f"is behind, at collective {least:,} of {usual:,}", behind)
    return Culprit(behind[0], _node_of(task, behind[0], logs), why)


def _absent(task: Task, logs: Sequence[Log]) -> Culprit | None:
    """A launcher ends the others at the first complaint, so many silent ranks tell nothing."""
    ranks = {log.path: log.rank for log in task.logs if log.rank is not None}
    waited = set[int]().union(*(log.ranks.waited for log in logs))
    complaints = (each for log in logs for each in log.marks.findings if each.cause is Cause.NCCL)
    waited.update(ranks[each.path] for each in complaints if each.path in ranks)
    if not waited:
        return None
    if culprit := never_joined(task, logs):
        return culprit
    highest = max(waited.union(*(log.ranks.reported for log in logs)))
    sizes = (task.setup.ranks, highest + 1, len(set(ranks.values())), *(log.ranks.size for log in logs))
    size = max(filter(None, sizes))
    absent = sorted(set(range(size)) - waited)
    if not 0 < len(absent) <= max(1, size // 8):
        return None
    return Culprit(absent[0], _node_of(task, absent[0], logs), _with_others("never reported", absent))


def _with_others(why: str, ranks: Sequence[int]) -> str:
    return f"{why} (one of {len(ranks):,})" if len(ranks) > 1 else why


def _node_of(task: Task, rank: int, logs: Sequence[Log]) -> str | None:
    """Only where that is on record: launchers do not number nodes in Slurm's order."""
    if len(nodes := hosts(task.nodes)) == 1:
        return nodes[0]
    lines = [finding.line for log in logs for finding in log.marks.findings]
    if not any(map(_TORCHRUN.search, lines)):  # whose ranks are not srun's
        for ended in filter(None, map(_TASK_ENDED.search, lines)):
            if int(ended[2]) == rank:
                return ended[1]
    return next((log.node for log in task.logs if log.rank == rank and log.node in nodes), None)
