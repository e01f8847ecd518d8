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
_LIMIT = re.compile(r"(Assoc|Association|QOS|)(Grp|Max|Min)(\w+)")
_OF_A_COLLEAGUE = {"you are": "they are", "your": "their", "you": "its owner"}


def never_starts(task: Task) -> str | None:
    """What keeps a pending task from ever starting, unless someone steps in."""
    if task.phase is not Phase.PENDING:
        return None
    if task.reason == "DependencyNeverSatisfied":
        broken = (term for term in Dependency.printed(task.dependency).terms if term.failed)
        said = (f"{t.target} {'did not fail' if t.kind == 'afternotok' else 'did not succeed'}" for t in broken)
        return ", ".join(said) or "its dependency can never be met"
    if (limit := _LIMIT.fullmatch(task.reason)) and (limit[2] == "Min" or re.search("Per(Job|Node)", limit[3])):
        return _limit_words(limit)
    sentences = (words for pattern, words in _NEVER_IN_SENTENCES.items() if re.search(pattern, task.reason))
    return _NEVER.get(task.reason) or next(sentences, None)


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
    if task.cron and task.reason == "BeginTime":
        return "scheduled by scrontab"
    # Slurm folds the pending tasks of an array into one row, and joins their reasons with commas.
    reasons = task.reason.split(",") if re.fullmatch(r"\w+(,\w+)+", task.reason) else [task.reason]
    return "; ".join(dict.fromkeys(_words(reason, task) for reason in reasons))


def _words(reason: str, task: Task) -> str:
    if reason.startswith("Dependency"):
        awaited = [term.target for term in Dependency.printed(task.dependency).terms if term.job_id]
        return f"waiting for {', '.join(awaited) or 'another job of the same name'}"
    if reason.startswith(("ReqNodeNotAvail", "Nodes required for job are DOWN")):
        return "its nodes are reserved for maintenance" if "maintenance" in reason else "its nodes are down or reserved"
    if limit := _LIMIT.fullmatch(reason):
        return _limit_words(limit)
    return _PLAIN.get(reason) or reason or "not yet seen by the scheduler"


def _limit_words(limit: re.Match[str]) -> str:
    owner = "its QOS" if limit[1] == "QOS" else "your account"
    bound = limit[2]
    rest = limit[3].lower()
    resource = next((word for code, word in _RESOURCES.items() if rest.startswith(code)), "resource")
    if bound == "Min":
        return f"it is below the {resource} minimum of {owner}"
    if "perjob" in rest or "pernode" in rest:
        return f"it is over the {resource} limit of {owner} for one job"
    if "min" in rest:
        return f"the {resource} budget of {owner} is used up or reserved"
    return f"you are at your {resource} limit" if "peruser" in rest else f"{owner} is at its {resource} limit"
