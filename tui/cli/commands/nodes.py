"""`svigil nodes`."""

import asyncio
import shlex

import click

from svigil.backend.cluster import Cluster
from svigil.backend.model.ids import folded
from svigil.backend.model.nodes import Nodes
from svigil.backend.model.scope import Scope
from svigil.backend.monitor.nodes import with_own_jobs
from svigil.backend.monitor.one_snapshot import one_snapshot
from svigil.backend.slurm.resources import capacity
from svigil.tui.cli.invocation import Invocation
from svigil.tui.cli.output import JSON, print_json
from svigil.tui.cli.printing import print_rows
from svigil.tui.view.nodes import node_rows

JUST_ASKED = 2  # seconds for which another svigil's answer will do


@click.command()
@click.option("--since", metavar="TIME", help="How far back your failures count, like 7d. Default: a day.")
@JSON
@click.pass_obj
def nodes(invocation: Invocation, since: str | None, as_json: bool) -> None:
    """Each node's state, free GPUs, CPUs and memory, and your jobs on it."""
    invocation.add(since=since)

    async def ask(cluster: Cluster) -> Nodes:
        scope = Scope.recent(cluster.config.since)
        both = capacity.nodes(cluster.slurm, JUST_ASKED), one_snapshot(cluster, scope, JUST_ASKED)
        return with_own_jobs(*await asyncio.gather(*both))

    found = invocation.run(ask)
    if as_json:
        print_json(found)
        return
    words = ["svigil", *invocation.cluster_flags, "requeue", *folded(found.rerun), f"--exclude={found.exclude}"]
    remedy = f"rerun those that failed there: {shlex.join(words)}"
    print_rows(lambda width: node_rows(found, remedy, width), invocation.config.glyphs)
