"""Which cluster a JOB is on: `a:812` says so, and among several a bare id is looked up on each."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

from svigil.backend.errors import InputError, SvigilError
from svigil.tui.cli.invocation import Invocation

if TYPE_CHECKING:
    from svigil.backend.cluster import Cluster

_PREFIXED = re.compile(r"([^\s/:\[]+):(.+)")


def by_cluster(invocation: Invocation, names: Sequence[str]) -> dict[str | None, list[str]]:
    """The names without their prefixes, under the host of each. None is the default cluster."""
    chosen = invocation.chosen
    pairs = [_split(invocation, name) for name in names]
    bare = [name for host, name in pairs if host is None]
    homes = _homes(invocation, bare) if chosen[1:] and bare else dict.fromkeys(bare, chosen[0])
    found: dict[str | None, list[str]] = {}
    for host, name in pairs:
        found.setdefault(host or homes[name], []).append(name)
    return found


def on_one_cluster(invocation: Invocation, names: Sequence[str]) -> list[str]:
    """The names without their prefixes. From here on, the invocation is for their cluster."""
    found = by_cluster(invocation, names)
    if len(found) > 1:
        where = " and ".join(host or "the default cluster" for host in found)
        raise InputError(f"These jobs are on {where}", "Run the command once for each cluster.")
    [(host, bare)] = found.items()
    invocation.choose([host])
    return bare


def _split(invocation: Invocation, name: str) -> tuple[str | None, str]:
    """A prefix is one of the clusters that were chosen, or without a choice one of the config's."""
    if not (found := _PREFIXED.fullmatch(name)):
        return None, name
    from svigil.backend.link.routes import cluster_names

    prefix, rest = found.groups()
    is_chosen = invocation.hosts or invocation.all_clusters
    known = invocation.chosen if is_chosen else cluster_names(invocation.config, invocation.ssh_config)
    for host in known:
        if invocation.label_of(host) == invocation.label_of(prefix):
            return host, rest
    if rest[0].isdigit():
        raise InputError(f"{name} is on a cluster that was not chosen", f"Add --host {prefix}.")
    return None, name  # a campaign may have a colon in its name


def _homes(invocation: Invocation, names: Sequence[str]) -> dict[str, str | None]:
    """Raises unless every cluster answers, since the one that is silent may have the same id."""
    from svigil.tui.cli.names import AmbiguousNameError, is_group, refs_of

    for name in names:
        is_group(name)  # a mistyped id is told as such

    async def present(cluster: Cluster) -> list[str]:
        found = []
        for name in names:
            try:
                await cluster.find(await refs_of(cluster, [name]))
            except InputError as error:
                if not isinstance(error, AmbiguousNameError):
                    continue
            found.append(name)
        return found

    having: dict[str, list[str | None]] = {name: [] for name in names}
    for host, answer in invocation.run_on_each(dict.fromkeys(invocation.chosen, present)).items():
        if isinstance(answer, SvigilError):
            answer.message = f"{host} cannot say whether it has {names[0]}: {answer.message}"
            answer.hint = f"Name the job's cluster, as in CLUSTER:{names[0]}."
            raise answer
        for name in answer:
            having[name].append(host)
    for name, hosts in having.items():
        if not hosts:
            raise InputError(f"You have no job {name} on any of these clusters", "`svigil jobs` lists yours.")
        if hosts[1:]:
            spelled = " or ".join(f"{host}:{name}" for host in hosts)
            raise InputError(f"{name} is on more than one cluster", f"Write {spelled}.")
    return {name: hosts[0] for name, hosts in having.items()}
