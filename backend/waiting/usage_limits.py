"""The limit that a job is at, and who is using it. Pure."""

import re
from collections import Counter

from svigil.backend.model.text import counted, listed
from svigil.backend.model.units import HOUR, MINUTE, format_size
from svigil.backend.slurm.resources.allowances import Allowance
from svigil.backend.slurm.resources.rivals import Rival
from svigil.backend.waiting.facts import Facts

# How a reason's name begins for each of Slurm's resources.
_CODES = {"gres": "gres/", "cpu": "cpu", "mem": "mem", "node": "node", "job": "jobs", "wall": "wall"}
_NOUNS = {"jobs": "running job", "cpu": "CPU", "node": "node", "gres/gpu": "GPU", "wall": "job"}


def binding(facts: Facts) -> list[Allowance]:
    """Those of the kind that Slurm's reason names, with too little left for the job."""
    owner, scope, rest = re.split("(Grp|Max)", facts.task.reason.partition(",")[0], maxsplit=1)
    rest = rest.lower()
    resource = next((name for code, name in _CODES.items() if rest.startswith(code)), rest[:4])
    measure = "reserved" if "runmin" in rest else "budget" if "min" in rest or "wall" in rest else "at once"
    is_of_qos = not owner.startswith("Assoc")
    per = "group" if scope == "Grp" else "account" if "peracc" in rest else "user"
    named = [
        each
        for each in facts.allowances
        if each.resource.startswith(resource) and each.measure == measure and bool(each.qos) == is_of_qos
        if each.per == per or not is_of_qos
    ]
    return [each for each in named if each.used + needed(each, facts) > each.limit] or named


def needed(allowance: Allowance, facts: Facts) -> float:
    task = facts.task
    amounts = {"cpu": task.cpus, "node": task.node_count, "mem": (task.memory or 0) >> 20, "jobs": 1, "wall": 1}
    amount = task.gpus if allowance.resource.startswith("gres/gpu") else amounts.get(allowance.resource, 0)
    return amount if allowance.measure == "at once" else amount * (task.time_limit or 0) / MINUTE


def limit_words(allowance: Allowance, facts: Facts) -> str:
    whom = {"user": "you", "account": f"account {facts.task.account}", "group": "in all"}[allowance.per]
    state = "used" if allowance.measure == "budget" else "in use"
    words = f"{owner_of(allowance)} allows {whom} {spelled(allowance.limit, allowance)}"
    words += f", with {spelled(allowance.used, allowance)} {state}"
    need = needed(allowance, facts)
    return f"{words}; this job needs {spelled(need, allowance)}" if need and allowance.resource != "jobs" else words


def holders(allowance: Allowance, facts: Facts) -> str:
    if allowance.measure == "budget":
        return ""
    running = [each for each in facts.rivals if each.is_running and _counts_against(each, allowance, facts)]
    if allowance.per == "user":
        return f"in use by your {listed([each.id for each in running], 6)}" if running else ""
    by_user = Counter(each.user for each in running)
    users = [f"{user} ({counted(count, 'job')})" for user, count in by_user.most_common()]
    return f"in use by {listed(users)}" if users else ""


def owner_of(allowance: Allowance) -> str:
    return f"QOS {allowance.qos}" if allowance.qos else f"account {allowance.account}"


def spelled(amount: float, allowance: Allowance) -> str:
    noun = _NOUNS.get(allowance.resource.partition(":")[0], allowance.resource)
    if allowance.measure != "at once":
        return f"{amount * MINUTE / HOUR:,.{0 if amount >= 600 else 1}f} {'MB' if noun == 'mem' else noun}-hours"
    return f"{format_size(amount * (1 << 20))} of memory" if noun == "mem" else counted(round(amount), noun)


def _counts_against(rival: Rival, allowance: Allowance, facts: Facts) -> bool:
    partitions = facts.limits.partitions
    if allowance.qos:
        is_under = allowance.qos in (
            rival.qos,
            *(partitions[name].qos for name in rival.partitions & partitions.keys()),
        )
    else:
        is_under = rival.account == facts.task.account  # of the accounts beside its own, Slurm does not say
    is_whose = {"user": rival.user == facts.user, "account": rival.account == facts.task.account, "group": True}
    return is_under and is_whose[allowance.per] and bool(rival.gpus or not allowance.resource.startswith("gres/gpu"))
