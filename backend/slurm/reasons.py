"""Why a job waits, in plain words."""

import re

from svigil.backend.model.jobs import Phase, Task
from svigil.backend.slurm.batch.dependencies import Dependency

_PLAIN = {
    "Priority": "behind jobs of higher priority",
    "Resources": "next in line, once nodes are free",
    "BeginTime": "not before its start time",
    "JobArrayTaskLimit": "held back by the array's throttle",
    "JobHeldUser": "held by you",
    "JobHeldAdmin": "held by an administrator",
    "JobHoldMaxRequeue": "held after too many requeues",
    "Licenses": "waiting for a licence",
    "Reservation": "waiting for its reservation",
    "PartitionDown": "its partition is down",
    "PartitionInactive": "its partition is inactive",
    "NodeDown": "a node that it needs is down",
    "MaxPoweredUpNodes": "the cluster is at its cap on nodes that are powered up",
    "Constraints": "no node meets its constraints for now",
    "MpiPortsBusy": "waiting for free MPI ports",
    "NvidiaImexChannels": "waiting for a free IMEX channel",
    "BurstBufferResources": "waiting for room in the burst buffer",
    "BurstBufferStageIn": "its files are being copied to the burst buffer",
    "FedJobLock": "waiting for the federation's clusters to agree",
    "ReservationInvalid": "held, since its reservation is not valid",
    "AccountingPolicy": "held back by a limit of its account or QOS",
    "AssociationJobLimit": "your account is at its job limit",
    "AssociationResourceLimit": "your account is at a resource limit",
    "AssociationTimeLimit": "your account is at its time limit",
    "QOSJobLimit": "its QOS is at its job limit",
    "QOSResourceLimit": "its QOS is at a resource limit",
    "QOSTimeLimit": "its QOS is at its time limit",
    "QOSUsageThreshold": "your fair share is below what its QOS requires",
    "Cleaning": "its last run is being cleaned up",
    "Prolog": "its nodes are being prepared",
    "job requeued in held state": "requeued and held",
    "job requeued in special exit state": "held by the site, for its exit code",
    "launch failed requeued held": "held after it failed to launch",
    "user env retrieval failed requeued held": "held: your login environment could not be loaded",
}
_NEVER = {
    "PartitionTimeLimit": "its time limit is above the partition's",
    "PartitionNodeLimit": "its node count is outside the partition's limits",
    "PartitionConfig": "its partition cannot provide what it asks for",
    "BadConstraints": "no node meets its constraints",
    "InvalidAccount": "its account is not valid",
    "InvalidQOS": "its QOS is not valid",
    "AccountNotAllowed": "its account may not use this partition",
    "QOSNotAllowed": "its QOS is not allowed in this partition",
    "MaxMemPerLimit": "it asks for more memory than the partition allows",
    "ReservationDeleted": "its reservation was deleted",
}
# Slurm puts these as sentences, and newer versions put underscores for their spaces.
_NEVER_IN_SENTENCES = {
    r"Job's.QOS.not.(permitted|known)": _NEVER["QOSNotAllowed"],
    r"Job's.account.not.(permitted|known)": _NEVER["AccountNotAllowed"],
    r"not.in.group.permitted": "you are in no group that may use this partition",
    r"Reservation.\S+.was.deleted": _NEVER["ReservationDeleted"],
}
_RESOURCES = {
    "gres": "GPU",
    "cpu": "CPU",
    "mem": "memory",
    "node": "node",
    "wall": "time",
    "billing": "billing",
    "submit": "queued job",
    "job": "running job",
    "energy": "energy",
    "license": "licence",
    "bb": "burst buffer",
}
# A limit with no owner in its name is a QOS's, for each user or account. MaxPoweredUpNodes is no such limit.
_LIMIT = re.compile(r"(Assoc|QOS|(?=\w+Per(?:User|Account)$))(Grp|Max|Min)(\w+)")
# No other partition or QOS can make up for these.
_WHEREVER = re.compile(r"InvalidAccount|Reservation")
# A requeued job keeps the reason for which its last run ended, until the scheduler next looks at it.
_OF_THE_LAST_RUN = ("NonZeroExitCode", "RaisedSignal", "TimeLimit", "OutOfMemory", "JobLaunchFailure")
_OF_A_COLLEAGUE = {"you are": "they are", "your": "their", "you": "its owner"}


def never_starts(task: Task) -> str | None:
    """What keeps a pending task from ever starting, unless someone steps in."""
    if task.phase is not Phase.PENDING:
        return None
    if task.reason == "DependencyNeverSatisfied":
        broken = (term for term in Dependency.printed(task.dependency).terms if term.failed)
        said = (f"{t.target} {'did not fail' if t.kind == 'afternotok' else 'did not succeed'}" for t in broken)
        return ", ".join(said) or "its dependency can never be met"
    is_final = not task.has_choices or task.refused_by_all or _WHEREVER.match(task.reason)
    return objection_in(task.reason) if is_final else None


def objection_in(reason: str) -> str | None:
    """What the last partition and QOS that Slurm tried have against a job, if waiting will not change that."""
    if (limit := _LIMIT.fullmatch(reason)) and (limit[2] == "Min" or re.search("Per(Job|Node)", limit[3])):
        return _limit_words(limit)
    sentences = (words for pattern, words in _NEVER_IN_SENTENCES.items() if re.search(pattern, reason))
    return _NEVER.get(reason) or next(sentences, None)


def is_at_limit(reason: str) -> bool:
    """Whether other jobs have used up a limit of the job's account or QOS."""
    return bool(_LIMIT.fullmatch(reason.partition(",")[0])) and not objection_in(reason)


def may_be_outranked(reason: str) -> bool:
    """Slurm has one sentence for nodes that are down, and for nodes that it keeps for another partition's jobs."""
    return bool(re.match(r"Nodes.required.for.job", reason))


def is_blocked(task: Task) -> bool:
    """Return whether it waits for a job that has ended in a way that it cannot start after."""
    return task.phase is Phase.PENDING and bool(Dependency.printed(task.dependency).blockers)


def failed_parents(task: Task) -> list[str]:
    """The jobs that have to be rerun, and succeed, before it can start."""
    dependency = Dependency.printed(task.dependency)
    failed = (term for term in dependency.terms if term.failed and term.kind in ("afterok", "aftercorr"))
    return [term.target for term in failed] if dependency.blockers else []


def whereabouts(task: Task) -> str:
    """Of a job that another cluster of the federation has."""
    verb = {Phase.PENDING: "waiting", Phase.RUNNING: "running"}.get(task.phase, "last seen")
    return f"{verb} on another cluster ({task.clusters})" if task.clusters else f"{verb} on another cluster"


def why_waiting(task: Task) -> str:
    words = _why_waiting(task)
    return re.sub(r"\b(you are|your|you)\b", lambda found: _OF_A_COLLEAGUE[found[0]], words) if task.owner else words


def _why_waiting(task: Task) -> str:
    if never := never_starts(task):
        return f"never starts: {never}"
    if task.elsewhere:
        return whereabouts(task)
    is_unseen = not task.reason or task.reason.startswith(_OF_THE_LAST_RUN)
    if task.cron and (is_unseen or task.reason == "BeginTime"):
        return "scheduled by scrontab"
    if is_unseen:
        return "not yet seen by the scheduler"
    # Slurm folds the pending tasks of an array into one row, and joins their reasons with commas.
    reasons = task.reason.split(",") if re.fullmatch(r"\w+(,\w+)+", task.reason) else [task.reason]
    return "; ".join(dict.fromkeys(_words(reason, task) for reason in reasons))


def _words(reason: str, task: Task) -> str:
    if reason.startswith("Dependency"):
        awaited = [term.target for term in Dependency.printed(task.dependency).terms if term.job_id]
        return f"waiting for {', '.join(awaited) or 'another job of the same name'}"
    if task.has_choices and objection_in(reason):
        return f"waiting for its turn in another of its {'partitions' if ',' in task.partition else 'QOS'}"
    if may_be_outranked(reason):
        return "its nodes are kept for jobs of higher priority, or are down"
    if reason.startswith("ReqNodeNotAvail"):
        return "its nodes are reserved for maintenance" if "maintenance" in reason else "its nodes are down or reserved"
    if limit := _LIMIT.fullmatch(reason):
        return _limit_words(limit)
    return _PLAIN.get(reason) or reason


def _limit_words(limit: re.Match[str]) -> str:
    owner = "its QOS" if limit[1] == "QOS" else "your account"
    bound = limit[2]
    rest = limit[3].lower()
    resource = next((word for code, word in _RESOURCES.items() if rest.startswith(code)), "resource")
    if bound == "Min":
        return f"it is below the {resource} minimum of {owner}"
    if "perjob" in rest or "pernode" in rest:
        return f"it is over the {resource} limit of {owner} for one job"
    is_own = "peruser" in rest or (limit[1], bound) == ("Assoc", "Max")  # an association's Max is for each user
    if "min" in rest or resource == "time":
        budget = f"your {resource} budget" if is_own else f"the {resource} budget of {owner}"
        return f"{budget} is used up or reserved"
    return f"you are at your {resource} limit" if is_own else f"{owner} is at its {resource} limit"
