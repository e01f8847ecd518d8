"""The limits on what many jobs may use together, each with how much of it is used. The controller keeps that count."""

import re
from collections.abc import Iterator, Sequence
from typing import Literal

from msgspec import Struct

from svigil.backend.slurm.client import Slurm

Per = Literal["user", "account", "group"]
_LIMIT = re.compile(r"\b(Grp|Max)(Jobs|Wall|TRES|TRESMins|TRESRunMins)(PU|PA|)=(\S+)")
_AMOUNT = re.compile(r"(?:([\w/:.-]+)=)?(\d+)\(([\d.]+)\)")
_MEASURES = {"TRESMins": "budget", "Wall": "budget", "TRESRunMins": "reserved"}


class Allowance(Struct, frozen=True, kw_only=True):
    qos: str = ""  # one of these two owns it
    account: str = ""
    per: Per
    resource: str  # Slurm's name for it, or `jobs` or `wall`
    measure: str = "at once"  # a `budget` counts minutes used, and `reserved` those that running jobs may yet use
    limit: float
    used: float


async def allowances(slurm: Slurm, user: str, accounts: Sequence[str], qos: Sequence[str]) -> list[Allowance]:
    """`accounts` begins with the job's own, and goes on with those above it."""
    words = ["flags=assoc,qos", f"accounts={','.join(accounts)}", f"qos={','.join(qos)}"]
    return [*parse(await slurm.ask(["scontrol", "show", "assoc_mgr", *words]), user, accounts[0])]


def parse(output: str, user: str, own_account: str) -> Iterator[Allowance]:
    qos = account = holder = ""  # the holder is the user or the account that the lines below it are about
    names = [user, *re.findall(rf" UserName={re.escape(user)}\((\d+)\)", output)]  # older versions give only the uid
    for line in output.splitlines():
        if found := re.match(r"ClusterName=\S+ Account=(\S+) UserName=([^\s(]*)", line):
            qos = ""
            account, holder = found.groups()
        elif found := re.match(r"QOS=([^\s(]+)", line):
            qos = found[1]
            account = holder = ""
        elif found := re.fullmatch(r" {6}([^\s=(]+)(?:\(\d+\))?", line):
            holder = found[1]
        for scope, name, suffix, amounts in _LIMIT.findall(line):
            per: Per = "account" if suffix == "PA" else "user" if holder else "group"
            if holder not in ("", *([own_account] if per == "account" else names)) or (scope == "Max" and not holder):
                continue
            for resource, limit, used in _AMOUNT.findall(amounts):
                yield Allowance(
                    qos=qos,
                    account=account,
                    per=per,
                    resource=resource or name.lower(),
                    measure=_MEASURES.get(name, "at once"),
                    limit=float(limit),
                    used=float(used),
                )
